//! Making pages resident in one call, which is cheaper than a fault for each.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::sandbox;
use super::sys::{self, Advice};

/// As it is before Linux 5.14.
static IS_REFUSED: AtomicBool = AtomicBool::new(false);

/// The pages are private and anonymous. Returns whether they are resident.
pub fn for_writing(pages: Range<usize>) -> bool {
    let call = |pages| sandbox::unless_filtered(|| sys::advise(pages, Advice::Populate));
    let result = (!IS_REFUSED.load(Relaxed)).then(|| call(pages.clone())).flatten();
    // Read-only pages get the same error as unknown advice, but an empty range does not.
    if matches!(result, Some(Err(_))) && call(pages.start..pages.start) != Some(Ok(())) {
        IS_REFUSED.store(true, Relaxed);
    }
    result == Some(Ok(()))
}
