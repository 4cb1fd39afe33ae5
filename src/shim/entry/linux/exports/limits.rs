//! Calls that lock or limit memory. They pass through unchanged, and the heap adapts to them.

use core::ffi::{c_int, c_void};

use super::missing::missing;
use crate::shim::heap::limits::{around_limit, around_mlockall};
use crate::shim::loader::function::functions;

/// Exports each function as a call of the one behind ours, made through `$around`.
macro_rules! passed_on {
    ($($name:ident = $symbol:literal ($($argument:ident: $kind:ty),*) in $around:ident($($key:expr),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> c_int {
            functions! { BEHIND = $symbol($($kind),*) -> c_int; }
            let Some(next) = BEHIND.next() else { return missing() as c_int };
            // SAFETY: passed on to the caller.
            $around($($key,)* || unsafe { next($($argument),*) }.into()) as c_int
        }
    )*};
}

passed_on! {
    mlockall = c"mlockall"(flags: c_int) in around_mlockall(flags);
    setrlimit = c"setrlimit"(resource: u32, new: *const c_void) in around_limit(0, resource, new);
    setrlimit64 = c"setrlimit64"(resource: u32, new: *const c_void) in around_limit(0, resource, new);
    prlimit = c"prlimit"(pid: c_int, resource: u32, new: *const c_void, old: *mut c_void) in around_limit(pid, resource, new);
    prlimit64 = c"prlimit64"(pid: c_int, resource: u32, new: *const c_void, old: *mut c_void) in around_limit(pid, resource, new);
}
