//! Receiving signals by waiting for them, with no handler.

use std::mem::MaybeUninit;
use std::time::Duration;

/// While this lives, signals queue up for [`Blocked::next`].
pub struct Blocked {
    all: libc::sigset_t,
    before: libc::sigset_t,
}

pub struct Received {
    pub signal: libc::c_int,
    /// `None` if the kernel sent it, as it does for the terminal.
    pub sender: Option<u32>,
}

impl Blocked {
    pub fn all() -> Self {
        let (mut all, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
        // SAFETY: both sets are writable, and zeros are a valid set.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
            Self { all: all.assume_init(), before: before.assume_init() }
        }
    }

    pub fn next(&self, timeout: Duration) -> Option<Received> {
        let limit = libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos().into(),
        };
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: zeros are a valid `siginfo_t`, whose sender is set for a signal from a process.
        unsafe {
            let signal = libc::sigtimedwait(&self.all, info.as_mut_ptr(), &limit);
            let info = info.assume_init();
            (signal > 0).then(|| Received {
                signal,
                sender: (info.si_code <= 0).then(|| info.si_pid() as u32),
            })
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: this restores the thread's earlier mask.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }
}
