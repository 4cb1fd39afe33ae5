//! Redirects a PostgreSQL server's `escape_json` to ours. Forked backends inherit the patch.

mod escape;

use core::ffi::c_char;
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use escape::{Append, Enlarge, Server, StringInfo};

use super::code::{SingleThreaded, Unlocked};
use super::{Attempt, Patched};
use crate::protocol::boost::Outcome;
use crate::protocol::plan::server::{self, APPEND, ENLARGE, ESCAPE};
use crate::protocol::plan::{PAGE_BYTES, x86};
use crate::shim::loader::elf::{self, Object};
use crate::shim::os::environment::Environment;

static ENLARGE_ADDRESS: AtomicUsize = AtomicUsize::new(0);
static APPEND_ADDRESS: AtomicUsize = AtomicUsize::new(0);

pub fn apply(environment: Environment) -> Attempt {
    let recognised = environment.file_variable(server::VARIABLE);
    elf::with_program(|program| redirect(program, recognised)).ok_or(Outcome::NotPostgres)?
}

fn redirect(program: &Object, recognised: Option<&[u8]>) -> Attempt {
    let symbols = program.symbols().ok_or(Outcome::NotPostgres)?;
    let [Some(function), Some(enlarge), Some(append)] =
        [ESCAPE, ENLARGE, APPEND].map(|name| symbols.function(name))
    else {
        return Err(Outcome::NotPostgres);
    };
    let entry = recognised_entry(program, function, recognised).ok_or(Outcome::OtherServer)?;
    ENLARGE_ADDRESS.store(enlarge, Relaxed);
    APPEND_ADDRESS.store(append, Relaxed);
    let ours = if escape::has_avx2() { escape_with_avx2 } else { escape_with_sse2 };
    // SAFETY: the program has not started, and nothing is called until its code is locked again.
    let mut code = unsafe { Unlocked::new(program, SingleThreaded::check()?) }?;
    let offset = (entry - program.bias).wrapping_sub(code.address());
    let replaced = code.bytes().get_mut(offset..).and_then(<[u8]>::first_chunk_mut);
    *replaced.ok_or(Outcome::OtherServer)? = x86::far_jump(ours as usize as u64);
    let pages = (entry % PAGE_BYTES + x86::FAR_JUMP_BYTES).next_multiple_of(PAGE_BYTES);
    Ok(Patched { places: 1, private_bytes: pages as u64 })
}

/// Where the jump goes, if the program and the bytes there are those that the runner saw.
fn recognised_entry(program: &Object, function: usize, recognised: Option<&[u8]>) -> Option<usize> {
    const LOOKED_AT: usize = x86::ENDBR64.len() + x86::FAR_JUMP_BYTES;
    program.segment_at(function + LOOKED_AT - 1).filter(|it| it.p_flags & libc::PF_R != 0)?;
    // SAFETY: the bytes lie in a readable segment.
    let start = unsafe { (function as *const [u8; LOOKED_AT]).read() };
    let offset = x86::entry_offset(&start);
    let replaced = start.get(offset..offset + x86::FAR_JUMP_BYTES)?;
    let signature = server::signature(program.build_id()?, replaced);
    signature.eq(recognised?.iter().copied()).then_some(function + offset)
}

/// # Safety
/// [`redirect`] has stored both addresses.
unsafe fn server() -> Server {
    // SAFETY: these are the functions' types in every version that the runner accepts.
    unsafe {
        Server {
            enlarge: transmute::<usize, Enlarge>(ENLARGE_ADDRESS.load(Relaxed)),
            append: transmute::<usize, Append>(APPEND_ADDRESS.load(Relaxed)),
        }
    }
}

unsafe extern "C" fn escape_with_sse2(buffer: *mut StringInfo, text: *const c_char) {
    // SAFETY: the server passes a valid buffer and a separate C string.
    unsafe { escape::c_string(buffer, text, server(), escape::with_sse2) }
}

unsafe extern "C" fn escape_with_avx2(buffer: *mut StringInfo, text: *const c_char) {
    // SAFETY: as above, and this one is chosen only where there is AVX2.
    unsafe { escape::c_string(buffer, text, server(), escape::with_avx2) }
}
