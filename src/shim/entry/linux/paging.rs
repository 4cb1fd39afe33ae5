//! What stands in for glibc's `mprotect` and `ioctl` under `runtime-heaps`, redirected as the
//! functions in [`super::mappings`] are.

use core::ffi::c_int;

use crate::protocol::boost::Outcome;
use crate::shim::boost::runtime_heaps;
use crate::shim::loader::function::functions;
use crate::shim::loader::{bindings, repoint};
use crate::shim::memory::density;
use crate::shim::os::sys;

const USERFAULTFD_REQUESTS: u8 = 0xaa;

functions! {
    MPROTECT = c"mprotect"(usize, usize, c_int) -> c_int;
    IOCTL = c"ioctl"(c_int, usize, ...) -> c_int;
}

/// Call this only at load.
pub fn redirect() {
    let found = runtime_heaps::is_enabled().then(|| MPROTECT.glibc().zip(IOCTL.glibc())).flatten();
    let Some((old_protect, old_control)) = found else { return };
    let [protect, control] = [protect as *const (), control as _].map(|it| it as usize);
    // SAFETY: constructors run after relocation, and each of ours passes its call on.
    unsafe {
        bindings::replace(&[(old_protect as usize, protect), (old_control as usize, control)])
    };
    repoint::libc_symbols([(c"mprotect", protect), (c"ioctl", control)]);
}

unsafe extern "C" fn protect(address: usize, length: usize, protection: c_int) -> c_int {
    // SAFETY: passed on to the caller.
    let result = MPROTECT.glibc().map_or(-1, |it| unsafe { it(address, length, protection) });
    if result == 0 && protection == sys::READ_WRITE {
        runtime_heaps::after_opening(address, length);
    }
    result
}

/// However a `userfaultfd` was opened, it is set up through here. The last argument is variadic,
/// which both architectures pass like a named one.
unsafe extern "C" fn control(file: c_int, request: usize, argument: usize) -> c_int {
    if (request >> 8) as u8 == USERFAULTFD_REQUESTS {
        density::note_own_paging();
        runtime_heaps::stop(Outcome::OwnPaging);
    }
    // SAFETY: passed on to the caller.
    IOCTL.glibc().map_or(-1, |control| unsafe { control(file, request, argument) })
}
