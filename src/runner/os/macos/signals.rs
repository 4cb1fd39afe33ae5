//! Receiving signals by waiting for them. macOS has no `sigtimedwait`, so a handler notes each
//! while `pselect` lets them through.

use std::mem::{MaybeUninit, zeroed};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use libc::c_int;

const FAULTS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT];
const FROM_TERMINAL: [c_int; 4] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGWINCH];

/// For each signal that has come, one more than its sender's PID.
static PENDING: [AtomicU32; 32] = [const { AtomicU32::new(0) }; _];

/// While this lives, signals queue up for [`Blocked::next`].
pub struct Blocked {
    before: libc::sigset_t,
}

pub struct Received {
    pub signal: c_int,
    /// `None` if the kernel or the terminal sent it.
    pub sender: Option<u32>,
}

impl Blocked {
    pub fn all() -> Self {
        let mut before = MaybeUninit::zeroed();
        // SAFETY: `before` is writable, and a set is a plain bit mask here.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &libc::sigset_t::MAX, before.as_mut_ptr());
            Self { before: before.assume_init() }
        }
    }

    /// Start the program before the first call, so that it inherits no change made here.
    pub fn next(&self, timeout: Duration) -> Option<Received> {
        take_pending().or_else(|| {
            let limit = libc::timespec {
                tv_sec: timeout.as_secs() as _,
                tv_nsec: timeout.subsec_nanos().into(),
            };
            install_handlers();
            // SAFETY: with no descriptors, this only waits with every signal let through.
            unsafe { libc::pselect(0, null_mut(), null_mut(), null_mut(), &limit, &0) };
            take_pending()
        })
    }
}

/// Done before each wait, since the runner resets a signal in order to re-raise it.
fn install_handlers() {
    extern "C" fn note(signal: c_int, info: &libc::siginfo_t, _context: usize) {
        if let Some(pending) = PENDING.get(signal as usize) {
            pending.store(info.si_pid as u32 + 1, SeqCst);
        }
    }
    // SAFETY: zeros are a valid `sigaction`, and the handler only stores to an atomic.
    unsafe {
        let action = libc::sigaction {
            sa_sigaction: note as *const () as usize,
            sa_flags: libc::SA_SIGINFO,
            ..zeroed()
        };
        for signal in (1..PENDING.len() as c_int).filter(|signal| !FAULTS.contains(signal)) {
            libc::sigaction(signal, &action, null_mut());
        }
    }
}

fn take_pending() -> Option<Received> {
    let mut all = (0..).zip(&PENDING);
    let (signal, sender) =
        all.find_map(|(signal, pending)| Some((signal, pending.swap(0, SeqCst).checked_sub(1)?)))?;
    // macOS can name the terminal program as the sender of a key's signal.
    let is_typed = FROM_TERMINAL.contains(&signal) && is_in_foreground();
    Some(Received { signal, sender: Some(sender).filter(|&sender| sender != 0 && !is_typed) })
}

fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty").ok();
    terminal.and_then(|terminal| rustix::termios::tcgetpgrp(terminal).ok())
        == Some(rustix::process::getpgrp())
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: this restores the thread's earlier mask.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, null_mut()) };
    }
}
