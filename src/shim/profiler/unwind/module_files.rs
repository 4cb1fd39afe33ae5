//! Which file a module came from, and giving the runner time to open it.

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};

use crate::protocol::profile::{Header, Module};
use crate::shim::os::{futex, sandbox, sys};

/// A runner answers in well under a millisecond, unless it has been stopped or killed.
const LONGEST_WAIT_NS: i64 = 250_000_000;

pub fn own_pid() -> u32 {
    sandbox::unless_filtered(sys::process_id).unwrap_or(0)
}

/// Without the wait, a short program could end and be deleted before the runner looks.
pub fn let_runner_open(header: &Header, module: &Module) {
    header.modules_published.fetch_add(1, Release);
    if header.modules_watched.load(Relaxed) == 0 {
        return;
    }
    sandbox::unless_filtered(|| {
        futex::wake_one_on_shared(&header.modules_published);
        if !futex::sleep_on_shared(&module.opened, 0, LONGEST_WAIT_NS) {
            header.modules_watched.store(0, Relaxed);
        }
    });
}

/// The loader keeps the name that it was given. If that counts from a working folder or a
/// descriptor, either of which may have changed since, only the kernel knows the file.
pub fn library_path<'a>(name: &'a [u8], code: &Range<usize>, buffer: &'a mut [u8]) -> &'a [u8] {
    let is_lasting =
        name.starts_with(b"/") && !name.starts_with(b"/proc/") && !name.starts_with(b"/dev/fd/");
    if is_lasting {
        return name;
    }
    match sandbox::unless_filtered(|| mapped_path_length(code, buffer)).flatten() {
        Some(length) => without_mark(buffer.get(..length).unwrap_or_default()),
        None => absolute(name, buffer),
    }
}

#[inline(never)]
fn mapped_path_length(code: &Range<usize>, buffer: &mut [u8]) -> Option<usize> {
    let digits = |address: usize| {
        let count = (usize::BITS - address.leading_zeros()).div_ceil(4);
        (0..count).rev().map(move |place| b"0123456789abcdef"[(address >> (4 * place)) & 15])
    };
    let in_page = sys::page_size() - 1;
    let (start, end) = (code.start & !in_page, code.end.wrapping_add(in_page) & !in_page);
    let text = b"/proc/self/map_files/".iter().copied();
    let text = text.chain(digits(start)).chain(*b"-").chain(digits(end));
    let mut link = [0; 64];
    link.iter_mut().zip(text).for_each(|(to, from)| *to = from);
    sys::read_link(CStr::from_bytes_until_nul(&link).ok()?, buffer).ok().map(<[u8]>::len)
}

fn without_mark(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

pub fn program_path(buffer: &mut [u8]) -> &[u8] {
    let length = sys::read_link(c"/proc/self/exe", buffer).ok().map(<[u8]>::len);
    // When the loader itself was run, with the program as its argument, the kernel knows only it.
    if let Some(length) = length.filter(|_| sys::auxiliary(libc::AT_BASE) != 0) {
        return without_mark(buffer.get(..length).unwrap_or_default());
    }
    let name = sys::auxiliary(libc::AT_EXECFN);
    // SAFETY: the name is a string at the top of the main thread's stack.
    let name = unsafe { (name as *const c_char).as_ref().map(|name| CStr::from_ptr(name)) };
    absolute(name.unwrap_or(c"?").to_bytes(), buffer)
}

/// A name without a slash, as the vDSO has, is no file's.
fn absolute<'a>(name: &'a [u8], buffer: &'a mut [u8]) -> &'a [u8] {
    let is_relative = !name.starts_with(b"/") && name.contains(&b'/');
    is_relative.then(|| in_working_folder(name, buffer)).flatten().unwrap_or(name)
}

fn in_working_folder<'a>(name: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let (folder, name) = (
        sandbox::unless_filtered(|| sys::working_folder(buffer))??,
        name.strip_prefix(b"./").unwrap_or(name),
    );
    let path = buffer.get_mut(..folder + 1 + name.len())?;
    path.iter_mut().skip(folder).zip(b"/".iter().chain(name)).for_each(|(to, from)| *to = *from);
    Some(path)
}
