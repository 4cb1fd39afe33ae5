//! Calls that change a thread's credentials or namespaces. They pass through unchanged, once
//! the background thread, if there is one, has ended.

use core::ffi::{c_char, c_int, c_long, c_void};

use libc::{gid_t, uid_t};

use super::missing::missing;
use crate::shim::loader::function::Function;
use crate::shim::memory::background;
use crate::shim::os::vfork;

/// A vfork child's privileges are its own, and the thread is its parent's.
#[inline(always)]
pub fn without_thread<T>(call: impl FnOnce() -> T) -> T {
    if vfork::is_child() {
        return call();
    }
    background::hold_off();
    let result = call();
    background::allow();
    result
}

macro_rules! guarded {
    ($($name:ident = $symbol:literal ($($argument:ident: $kind:ty),*), $($number:ident)?;)*) => {
        #[allow(non_upper_case_globals, reason = "each is named after its function")]
        mod behind {
            use super::*;
            // SAFETY: the list below gives glibc's signatures.
            $(pub static $name: Function<unsafe extern "C" fn($($kind),*) -> c_int> = unsafe { Function::new($symbol) };)*
        }

        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $kind),*) -> c_int {
                let Some(next) = behind::$name.next() else { return missing() as c_int };
                // SAFETY: passed on to the caller.
                without_thread(|| unsafe { next($($argument),*) })
            }
        )*

        /// Whether a raw system call does the same.
        #[inline(always)]
        pub fn changes_privileges(number: c_long) -> bool {
            matches!(number, $($(libc::$number |)?)* libc::SYS_landlock_restrict_self)
        }
    };
}

guarded! {
    setuid = c"setuid"(user: uid_t), SYS_setuid;
    setgid = c"setgid"(group: gid_t), SYS_setgid;
    seteuid = c"seteuid"(user: uid_t), ;
    setegid = c"setegid"(group: gid_t), ;
    setreuid = c"setreuid"(real: uid_t, effective: uid_t), SYS_setreuid;
    setregid = c"setregid"(real: gid_t, effective: gid_t), SYS_setregid;
    setresuid = c"setresuid"(real: uid_t, effective: uid_t, saved: uid_t), SYS_setresuid;
    setresgid = c"setresgid"(real: gid_t, effective: gid_t, saved: gid_t), SYS_setresgid;
    setfsuid = c"setfsuid"(user: uid_t), SYS_setfsuid;
    setfsgid = c"setfsgid"(group: gid_t), SYS_setfsgid;
    setgroups = c"setgroups"(count: usize, groups: *const gid_t), SYS_setgroups;
    initgroups = c"initgroups"(user: *const c_char, group: gid_t), ;
    capset = c"capset"(header: *mut c_void, data: *const c_void), SYS_capset;
    unshare = c"unshare"(flags: c_int), SYS_unshare;
    setns = c"setns"(descriptor: c_int, kind: c_int), SYS_setns;
}
