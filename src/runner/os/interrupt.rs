//! Noticing Ctrl-C and its like, so that the work can end in good order.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

static SIGNAL: AtomicI32 = AtomicI32::new(0);
static PENDING: AtomicBool = AtomicBool::new(false);

#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

pub fn listen() {
    extern "C" fn note(signal: libc::c_int) {
        SIGNAL.store(signal, Relaxed);
        PENDING.store(true, Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: the handler only stores to atomics.
        unsafe {
            // What nohup and the like have set to be ignored stays so.
            if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub fn check() -> Result<(), Interrupted> {
    if PENDING.load(Relaxed) { Err(Interrupted) } else { Ok(()) }
}

/// Lets the tidying up run, until the next signal.
pub fn acknowledge() {
    PENDING.store(false, Relaxed);
}

/// The exit status that tells of the interruption, if there was one.
pub fn exit_status() -> Option<i32> {
    Some(SIGNAL.load(Relaxed)).filter(|&signal| signal != 0).map(|signal| 128 + signal)
}
