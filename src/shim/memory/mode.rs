//! The `huge-pages` setting.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::settings::HugePages;

static MODE: AtomicU8 = AtomicU8::new(HugePages::Auto as u8);

pub fn choose(mode: HugePages) {
    MODE.store(mode as u8, Relaxed);
}

pub fn mode() -> HugePages {
    HugePages::from_code(MODE.load(Relaxed)).unwrap_or(HugePages::Auto)
}

/// Whether advice follows what the ranges hold, as it does unless all are to be huge.
pub fn is_automatic() -> bool {
    matches!(mode(), HugePages::Auto | HugePages::Never)
}
