//! The process state that the runner was started with, which its program must get unchanged.

use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

struct Signals {
    blocked: libc::sigset_t,
    ignored: Vec<libc::c_int>,
}

static SIGNALS: OnceLock<Signals> = OnceLock::new();

/// The signals whose disposition the runner itself changes.
const CHANGED: [libc::c_int; 2] = [libc::SIGPIPE, libc::SIGCHLD];

/// Notes the state, then sets what the runner needs for itself. Call this first.
pub fn capture() {
    let mut blocked = MaybeUninit::zeroed();
    // SAFETY: these calls only read and set this process's signal state, and a zeroed set is valid.
    let signals = unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, std::ptr::null(), blocked.as_mut_ptr());
        // With SIGCHLD ignored, the kernel would discard our children's exit statuses.
        let previous = [
            libc::signal(libc::SIGPIPE, libc::SIG_IGN),
            libc::signal(libc::SIGCHLD, libc::SIG_DFL),
        ];
        let ignored = CHANGED.into_iter().zip(previous).filter(|&(_, was)| was == libc::SIG_IGN);
        Signals {
            blocked: blocked.assume_init(),
            ignored: ignored.map(|(signal, _)| signal).collect(),
        }
    };
    let _ = SIGNALS.set(signals);
    occupy_closed_streams();
}

/// Keeps our own files off descriptors 0 to 2. They close again when a program is executed.
fn occupy_closed_streams() {
    for descriptor in 0..3 {
        // SAFETY: the path is a C string, and the descriptor is deliberately never closed.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) < 0 {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
            }
        }
    }
}

/// Makes `command` start with the signal mask and dispositions that the runner started with.
pub fn pass_on(command: &mut Command) {
    let Some(signals) = SIGNALS.get() else { return };
    let restore = || {
        // SAFETY: both calls are async-signal-safe and get valid arguments.
        unsafe {
            for &signal in &signals.ignored {
                libc::signal(signal, libc::SIG_IGN);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &signals.blocked, std::ptr::null_mut());
        }
        Ok(())
    };
    // SAFETY: the closure neither allocates nor takes a lock.
    unsafe { command.pre_exec(restore) };
}

pub fn is_ignored(signal: libc::c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only reads the present one, and zeros are a valid `sigaction`.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
