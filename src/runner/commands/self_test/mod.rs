//! `mishim self-test`: the runner starts itself under the library, once for each check.

mod checks;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;

use crate::protocol::settings::Key;
use crate::runner::base::failure::{self, usage};
use crate::runner::base::output::{self, printable};
use crate::runner::config::Choices;
use crate::runner::launch::Launch;
use crate::runner::session::Session;
use system::{CHECKS, VARIANTS};

/// A name, and what runs inside the process under test.
pub type Check = (&'static str, fn() -> Result<()>);

/// A check that takes longer has hung.
const TIMEOUT_SECONDS: u32 = 60;

#[derive(clap::Args)]
pub struct Args {
    /// Run this one check in this process
    #[arg(long, hide = true)]
    inside: Option<String>,
}

fn all_checks() -> impl Iterator<Item = &'static Check> {
    checks::COMMON.iter().chain(CHECKS)
}

pub fn execute(args: Args) -> Result<i32> {
    if let Some(name) = args.inside {
        return run_inside(&name).map(|()| 0);
    }
    let (key, values) = VARIANTS;
    let mut failures = 0;
    for value in values {
        let mut choices = Choices::default();
        choices.set(Key::StartAfter, "0")?;
        choices.set(key, value)?;
        output::print(format!("{}={value}\n", key.name()))?;
        for (name, _) in all_checks() {
            let result = try_outside(&choices, name);
            failures += usize::from(result.is_err());
            let verdict = result.map_or_else(|why| format!("FAILED: {why:#}"), |()| "ok".into());
            output::print(format!("  {name:<20}{}\n", printable(&verdict)))?;
        }
    }
    let total = values.len() * all_checks().count();
    output::print(format!("{} of {total} checks passed\n", total - failures))?;
    Ok((failures > 0).into())
}

fn run_inside(name: &str) -> Result<()> {
    let (_, check) = all_checks()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| usage(format!("there is no check '{}'", printable(name))))?;
    // SAFETY: alarm has no preconditions.
    unsafe { libc::alarm(TIMEOUT_SECONDS) };
    checks::malloc_is_ours()?;
    check()
}

/// Runs a check without counters and then with them, since each takes its own path in the library.
fn try_outside(choices: &Choices, name: &str) -> Result<()> {
    let program = std::env::current_exe().context("cannot find mishim's own file")?;
    let arguments = vec![program.into(), "self-test".into(), "--inside".into(), name.into()];
    let mut launch = Launch::prepare(choices, arguments)?;
    run_to_end(&launch)?;
    let session = Session::create(0, &mut launch.environment)?;
    run_to_end(&launch).context("with counters")?;
    let counters = session.snapshot().total();
    ensure!(
        counters.allocations.min(counters.frees) >= checks::LEAST_BLOCKS as u64,
        "the counters saw only {} allocations and {} frees",
        counters.allocations,
        counters.frees
    );
    Ok(())
}

fn run_to_end(launch: &Launch) -> Result<()> {
    let ran = launch.command().stdin(Stdio::null()).output();
    let ran = ran.map_err(|error| failure::cannot_run(launch.program(), &error))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    let reason = said.lines().next().map(|line| format!("{line}; ")).unwrap_or_default();
    ensure!(ran.status.success(), "{}{}", reason.trim_start_matches("mishim: "), ran.status);
    Ok(())
}
