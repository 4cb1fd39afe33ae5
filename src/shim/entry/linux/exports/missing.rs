//! What a function answers if libc has none to pass the call on to.

use core::ffi::c_long;

use crate::shim::os::sys;

pub fn missing() -> c_long {
    sys::errno().set(libc::ENOSYS);
    -1
}
