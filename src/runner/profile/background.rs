//! What the runner does beside a profiled program: reading its memory map, and answering requests
//! for a snapshot. It has a thread, so that signals are passed on meanwhile.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags, Timespec};

use super::capture::Capture;
use super::guard::Requests;
use super::module_files;
use super::snapshot_socket::Server;
use crate::runner::base::output;
use crate::runner::os::signals::Blocked;

/// A JVM forgets the names of code that it has replaced, so it is asked often at first.
const FIRST_TENDING: Duration = Duration::from_millis(500);
const MOST_BETWEEN_TENDINGS: Duration = Duration::from_secs(60);
/// The sessions share the time that reading may take.
static SESSIONS: AtomicU32 = AtomicU32::new(0);

pub fn during<T>(capture: &mut Capture, requests: Requests, work: impl FnOnce() -> T) -> T {
    let (session, is_done) = (capture.session, &AtomicBool::new(false));
    let (header, server) = (session.view().header, Server::bind(session.id()));
    let (tables, attached_pid) = (capture.tables, capture.attached_pid);
    thread::scope(|scope| {
        let started = {
            // A new thread inherits the mask, and this one must never take the program's signals.
            let _blocked = Blocked::all();
            thread::Builder::new().spawn_scoped(scope, || run(capture, requests, server, is_done))
        };
        match started {
            Ok(_) => header.is_watched.store(1, SeqCst),
            Err(error) => output::warn(format!("no snapshots or resident figures: {error}")),
        }
        SESSIONS.fetch_add(1, SeqCst);
        let result = module_files::keep_during(tables, attached_pid, work);
        SESSIONS.fetch_sub(1, SeqCst);
        header.is_watched.store(0, SeqCst);
        is_done.store(true, SeqCst);
        header.wakeups.fetch_add(1, SeqCst);
        let _ = futex::wake(&header.wakeups, Flags::empty(), 1);
        result
    })
}

fn run(capture: &mut Capture, requests: Requests, server: Server, is_done: &AtomicBool) {
    let session = capture.session;
    let (wakeups, mut next_reading) = (&session.view().header.wakeups, Instant::now());
    let (began, mut next_tending) = (Instant::now(), FIRST_TENDING);
    loop {
        let seen = wakeups.load(SeqCst);
        capture.watch.read_exiting();
        if is_done.load(SeqCst) {
            return;
        }
        if Instant::now() >= next_reading {
            let pause = capture.watch.read_changed(SESSIONS.load(SeqCst).max(1));
            next_reading = Instant::now() + pause;
        }
        if began.elapsed() >= next_tending {
            capture.tend_runtimes();
            next_tending = began.elapsed() + began.elapsed().min(MOST_BETWEEN_TENDINGS);
        }
        for answer in requests.try_iter() {
            let _ = answer.send(capture.now());
        }
        server.answer(|| capture.now());
        let pause = capture.watch.post_unexplained(SESSIONS.load(SeqCst).max(1));
        let wait = next_reading.saturating_duration_since(Instant::now()).min(pause);
        let _ = futex::wait(wakeups, Flags::empty(), seen, Timespec::try_from(wait).ok().as_ref());
    }
}
