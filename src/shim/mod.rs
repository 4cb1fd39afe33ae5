//! Everything that runs inside the user's process.

#[panic_handler]
fn abort(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort has no preconditions.
    unsafe { libc::abort() }
}

#[link(name = "c")]
unsafe extern "C" {}
