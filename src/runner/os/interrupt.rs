//! Noticing Ctrl-C and its like, so that the work can end in good order.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::flag;

use super::inherited;

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static PENDING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// What nohup and the like have set to be ignored stays so.
pub fn listen() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        if !inherited::is_ignored(signal) {
            flag::register_usize(signal, SIGNAL.clone(), signal as usize)?;
            flag::register(signal, PENDING.clone())?;
        }
    }
    Ok(())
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
    Some(SIGNAL.load(Relaxed)).filter(|&signal| signal != 0).map(|signal| 128 + signal as i32)
}
