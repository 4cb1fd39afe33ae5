//! The command line, and one module for each command. None imports another.

mod compare;
mod doctor;
mod lib;
#[cfg(target_os = "linux")]
mod profile;
mod report;
mod run;
mod self_test;
#[cfg(target_os = "linux")]
mod setup;
#[cfg(target_os = "linux")]
mod snapshot;
#[cfg(target_os = "linux")]
mod top;
#[cfg(target_os = "linux")]
mod tune;
#[cfg(target_os = "macos")]
mod unsupported;

use anyhow::Result;
use clap::{CommandFactory, Parser};
#[cfg(target_os = "macos")]
use unsupported::{profile, setup, snapshot, top, tune};

use crate::runner::base::output;
use crate::runner::measure::warming;

/// Speeds up programs without rebuilding them, shows how they allocate, and proves whether it helped
#[derive(Parser)]
// Deferred, so that `run` does not wait while the arguments of every other command are declared.
#[command(name = "mishim", version, max_term_width = 100, defer = true)]
enum Command {
    /// Run a program with the shim
    Run(run::Args),
    /// Find out which allocator or command is faster, and whether the difference is real
    Compare(Box<compare::Args>),
    /// Search for the settings that make a command fastest, or smallest in memory
    Tune(Box<tune::Args>),
    /// Record where a program allocates
    Profile(profile::Args),
    /// Save the profile of a running process, as it stands
    Snapshot(snapshot::Args),
    /// Show or convert a saved profile
    Report(report::Args),
    /// Watch processes that run with counters or the profiler
    Top(top::Args),
    /// Check the machine, a command or a running process
    Doctor(doctor::Args),
    /// Check that the library works on this machine
    SelfTest(self_test::Args),
    /// Make a choice of settings permanent
    Setup(setup::Args),
    /// Print the library's path, or install it
    Lib(lib::Args),
    /// Print a script that completes mishim's arguments in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, as roff
    Manual,
}

/// Runs the command that the arguments name and returns the exit status.
pub fn execute() -> Result<i32> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    // Declaring every other command would delay the program. Help and errors come from below.
    if arguments.get(1).is_some_and(|command| command == "run")
        && let Ok(args) = run::Args::try_parse_from(&arguments[1..])
    {
        return run::execute(args);
    }
    if arguments.get(1).is_some_and(|command| command == "compare" || command == "tune") {
        warming::join_size(&mut arguments);
    }
    match Command::parse_from(arguments) {
        Command::Run(args) => run::execute(args),
        Command::Compare(args) => compare::execute(*args),
        Command::Tune(args) => tune::execute(*args),
        Command::Profile(args) => profile::execute(args),
        Command::Snapshot(args) => snapshot::execute(args),
        Command::Report(args) => report::execute(args),
        Command::Top(args) => top::execute(args),
        Command::Doctor(args) => doctor::execute(args),
        Command::SelfTest(args) => self_test::execute(args),
        Command::Setup(args) => setup::execute(args),
        Command::Lib(args) => lib::execute(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "mishim", &mut script);
            output::print(script).map(|()| 0)
        }
        Command::Manual => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Command::command()).render(&mut page)?;
            output::print(page).map(|()| 0)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_arguments_clash() {
        Command::command().debug_assert();
    }
}
