//! Surviving Ctrl-C, which also reaches the running command, for long enough to tidy up.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

static HAPPENED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn listen() -> std::io::Result<()> {
    signal_hook::flag::register(libc::SIGINT, HAPPENED.clone()).map(drop)
}

pub fn happened() -> bool {
    HAPPENED.load(Relaxed)
}
