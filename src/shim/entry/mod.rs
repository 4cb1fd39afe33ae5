//! Where the program, the loader and mimalloc call in: thin adapters with no policy.

#[cfg(all(preload, target_os = "linux"))]
mod linux;
#[cfg(any(test, target_os = "macos"))]
mod macos;

#[cfg(not(test))]
#[panic_handler]
fn abort(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort has no preconditions.
    unsafe { libc::abort() }
}
