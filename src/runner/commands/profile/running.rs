//! `mishim profile --pid`.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::{Args, prepare_tables};
use crate::protocol::profile::extension_bytes;
use crate::runner::base::files::OutputFile;
use crate::runner::base::{output, units};
use crate::runner::os::signals::Blocked;
use crate::runner::os::{descendants, inherited, memory};
use crate::runner::profile::capture::Capture;
use crate::runner::profile::publish::{publish, unused_name};
use crate::runner::profile::recording::{self, Ending, Profile};
use crate::runner::profile::{background, tables};
use crate::runner::session::attach::Target;

const RENEWAL: Duration = Duration::from_millis(100);
/// After this long without an answer, the user hears why nothing is happening.
const PATIENCE: Duration = Duration::from_secs(2);
const ENDING_SIGNALS: [libc::c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const LAPSED: &str = "the runner was held up for too long, so sampling ended early.";

/// The time for which the user wants samples.
struct Period {
    began: Instant,
    length: Duration,
    signals: Blocked,
}

impl Period {
    /// Returns whether to go on.
    fn pause(&self, time: Duration) -> bool {
        let left = self.length.saturating_sub(self.began.elapsed());
        let signal = self.signals.next(time.min(left)).map(|received| received.signal);
        let ends = |signal| ENDING_SIGNALS.contains(&signal) && !inherited::is_ignored(signal);
        !signal.is_some_and(ends) && !left.is_zero()
    }
}

pub fn profile(args: &Args, pid: u32) -> Result<()> {
    let (plan, path) =
        (args.plan(), args.output.clone().unwrap_or_else(|| unused_name(pid).into()));
    let (file, series) = (OutputFile::check(&path)?, args.series(&path)?);
    let target = Target::open(pid, tables::measure_tick(), !args.ignore_seccomp)?;
    let (command, length) = (target.command(), args.duration.unwrap_or(Duration::MAX));
    let period = Period { began: Instant::now(), length, signals: Blocked::all() };

    let mut has_explained = false;
    let wait = |time| {
        if period.began.elapsed() > PATIENCE && !std::mem::replace(&mut has_explained, true) {
            output::warn(format!("waiting for process {pid} to allocate"));
        }
        period.pause(time)
    };
    let bytes = extension_bytes(plan.table_bytes as usize);
    let Some(session) = target.attach(bytes, |it| prepare_tables(it, &plan), wait)? else {
        let idle = without_samples(pid, command, period.began.elapsed(), plan.sample_bytes);
        idle.notes.iter().for_each(output::warn);
        return recording::file::save(&idle, &file);
    };
    let until = args.duration.map(|it| format!("for {}", units::duration(it.as_secs_f64())));
    output::warn(format!("sampling process {pid} {}", until.as_deref().unwrap_or("until Ctrl-C")));
    let earlier_children = note_on_children(pid).inspect(|note| output::warn(note));

    let mut capture = Capture::new(&session, command)?;
    capture.attached_pid = Some(pid);
    let has_lapsed = background::during(&mut capture, series, || {
        while period.pause(RENEWAL) && target.is_running() {
            if !target.renew(&session) {
                return true;
            }
        }
        false
    });
    let mut profile = capture.now_and_then(|| Target::release(&session));
    for process in profile.processes.iter_mut().filter(|process| process.skipped_exit) {
        // One that has left the session and lives on was not killed.
        if memory::peak_resident_bytes(process.pid).is_some() {
            let is_same = if process.pid == pid { target.is_running() } else { has_lapsed };
            process.ending = if is_same { Ending::Running } else { Ending::Replaced };
            process.skipped_exit = false;
        }
    }
    profile.notes.extend(earlier_children.into_iter().chain(has_lapsed.then(|| LAPSED.into())));
    publish(profile, &file, &path)
}

/// The master of a forking server allocates little itself.
fn note_on_children(pid: u32) -> Option<String> {
    let children = descendants::children_of(pid);
    let listed: Vec<_> = children.iter().take(8).map(u32::to_string).collect();
    let (listed, more) = (listed.join(", "), if children.len() > 8 { " and more" } else { "" });
    (!children.is_empty()).then(|| {
        format!(
            "children that were running already are not sampled; give --pid one of {listed}{more}."
        )
    })
}

fn without_samples(
    pid: u32,
    command: Vec<String>,
    time: Duration,
    sample_bytes: Option<u64>,
) -> Profile {
    let idle = format!(
        "process {pid} made no call to the shim's malloc in {}, so the profile is empty.",
        units::duration(time.as_secs_f64())
    );
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(time);
    Profile {
        command,
        started_unix_ns: started.as_nanos() as u64,
        duration_ns: time.as_nanos() as u64,
        sample_bytes,
        attached: true,
        notes: [idle].into_iter().chain(note_on_children(pid)).collect(),
        ..Profile::default()
    }
}
