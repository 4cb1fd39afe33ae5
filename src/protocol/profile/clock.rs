//! The profiler's time, from the processor's counter.
//!
//! `clock_gettime` is slower, can be a system call, and can be replaced by the program with one
//! that allocates.

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub first_tick: u64,
    /// In units of 2^-32 ns, as the runner measured it.
    pub tick_length: u64,
}

impl Clock {
    /// Nanoseconds since the first tick.
    #[inline]
    pub fn now(self) -> u64 {
        let elapsed = ticks().saturating_sub(self.first_tick);
        ((u128::from(elapsed) * u128::from(self.tick_length)) >> 32) as u64
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
#[inline]
pub fn ticks() -> u64 {
    let ticks;
    // SAFETY: programs may read this register, and reading it has no effect.
    unsafe { core::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks
}
