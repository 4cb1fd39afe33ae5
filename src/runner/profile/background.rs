//! What the runner does beside a profiled program: reading its memory map, saving the series and
//! answering `mishim snapshot`. It has a thread, so that signals are passed on meanwhile.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags, Timespec};

use super::capture::Capture;
use super::module_files;
use super::series::Series;
use super::snapshot_socket::Server;
use crate::runner::base::output;
use crate::runner::os::signals::Blocked;

/// How soon a request for a snapshot is noticed.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

pub fn during<T>(capture: &mut Capture, series: Option<Series>, work: impl FnOnce() -> T) -> T {
    let (session, is_done) = (capture.session, &AtomicBool::new(false));
    let (header, server) = (session.view().header, Server::bind(session.id()));
    let (tables, attached_pid) = (capture.tables, capture.attached_pid);
    thread::scope(|scope| {
        let started = {
            // A new thread inherits the mask, and this one must never take the program's signals.
            let _blocked = Blocked::all();
            thread::Builder::new().spawn_scoped(scope, || run(capture, series, server, is_done))
        };
        match started {
            Ok(_) => header.is_watched.store(1, SeqCst),
            Err(error) => output::warn(format!("no snapshots or resident figures: {error}")),
        }
        let result = module_files::keep_during(tables, attached_pid, work);
        header.is_watched.store(0, SeqCst);
        is_done.store(true, SeqCst);
        header.wakeups.fetch_add(1, SeqCst);
        let _ = futex::wake(&header.wakeups, Flags::empty(), 1);
        result
    })
}

fn run(capture: &mut Capture, mut series: Option<Series>, server: Server, is_done: &AtomicBool) {
    let session = capture.session;
    let (wakeups, mut next_reading) = (&session.view().header.wakeups, Instant::now());
    loop {
        let seen = wakeups.load(SeqCst);
        capture.watch.read_exiting();
        if is_done.load(SeqCst) {
            return;
        }
        if Instant::now() >= next_reading {
            let pause = capture.watch.read_all();
            next_reading = Instant::now() + pause;
        }
        if let Some(series) = series.as_mut().filter(|series| Instant::now() >= series.due()) {
            series.save(&capture.now());
        }
        server.answer(|| capture.now());
        let next = series.as_ref().map_or(next_reading, |series| next_reading.min(series.due()));
        let wait = next.saturating_duration_since(Instant::now()).min(LONGEST_WAIT);
        let _ = futex::wait(wakeups, Flags::empty(), seen, Timespec::try_from(wait).ok().as_ref());
    }
}
