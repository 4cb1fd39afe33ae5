//! Making pages resident in one call, which is cheaper than a fault for each.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::sandbox;
use super::sys::{self, Advice};

/// As it is before Linux 5.14.
static IS_REFUSED: AtomicBool = AtomicBool::new(false);

/// The pages are private and anonymous, and about to be written to. Returns whether they are resident.
pub fn for_writing(pages: Range<usize>) -> bool {
    let call = || sandbox::unless_filtered(|| sys::advise(pages, Advice::Populate));
    let result = (!IS_REFUSED.load(Relaxed)).then(call).flatten();
    if matches!(result, Some(Err(libc::EINVAL | libc::EPERM | libc::ENOSYS))) {
        IS_REFUSED.store(true, Relaxed);
    }
    result == Some(Ok(()))
}
