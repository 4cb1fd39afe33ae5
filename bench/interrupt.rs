//! Surviving Ctrl-C, which also reaches the running command, for long enough to tidy up.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAPPENED: AtomicBool = AtomicBool::new(false);

pub fn listen() {
    extern "C" fn note(_signal: libc::c_int) {
        HAPPENED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which is safe at any moment.
    unsafe { libc::signal(libc::SIGINT, note as *const () as libc::sighandler_t) };
}

pub fn happened() -> bool {
    HAPPENED.load(Relaxed)
}
