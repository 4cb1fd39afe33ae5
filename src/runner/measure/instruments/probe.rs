//! A library that is preloaded in untimed runs, to tell the runner whose `malloc` a program got.
//!
//! Each program sends one datagram, `EXECUTABLE\0PROVIDER`, to the abstract socket that
//! `MISHIM_WITNESS` names. The provider is empty if the program defines `malloc` itself. A socket
//! needs no writable path, so it serves programs that run as another user.
#![cfg_attr(not(clippy), no_std)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{null, null_mut};

const RTLD_DEFAULT: *mut c_void = null_mut();
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
const RTLD_DL_SYMENT: c_int = 1;
const AT_PHDR: usize = 3;
const AF_UNIX: c_int = 1;
const SOCK_DGRAM: c_int = 2;
const SHN_UNDEF: u16 = 0;

#[repr(C)]
struct Place {
    file: *const c_char,
    base: *const c_void,
    nearest_symbol: [usize; 2],
}

/// The start of an `Elf64_Sym`.
#[repr(C)]
struct Symbol {
    name: u32,
    kind: u16,
    section: u16,
}

unsafe extern "C" {
    safe fn close(descriptor: c_int) -> c_int;
    safe fn getauxval(kind: usize) -> *const c_void;
    safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    fn __errno_location() -> *mut c_int;
    fn dladdr1(
        at: *const c_void,
        place: &mut Place,
        more: &mut *const Symbol,
        what: c_int,
    ) -> c_int;
    fn dlsym(scope: *mut c_void, name: *const c_char) -> *const c_void;
    fn getenv(name: *const c_char) -> *const c_char;
    fn readlink(path: *const c_char, buffer: *mut u8, length: usize) -> isize;
    fn sendto(
        socket: c_int,
        message: *const u8,
        length: usize,
        flags: c_int,
        address: *const u8,
        address_length: u32,
    ) -> isize;
}

#[used]
#[cfg_attr(not(clippy), unsafe(link_section = ".init_array"))]
static AT_LOAD: extern "C" fn() = announce;

extern "C" fn announce() {
    // SAFETY: libc is initialised before constructors run, and `getenv` returns a C string or null.
    unsafe {
        let name = getenv(c"MISHIM_WITNESS".as_ptr());
        if name.is_null() {
            return;
        }
        let errno = *__errno_location();
        let mut message = [0; 8192];
        let length = readlink(c"/proc/self/exe".as_ptr(), message.as_mut_ptr(), 4095).max(0);
        let length = append(&mut message, length as usize + 1, malloc_provider());
        send(CStr::from_ptr(name), message.get(..length).unwrap_or_default());
        *__errno_location() = errno;
    }
}

fn malloc_provider() -> &'static CStr {
    // SAFETY: the loader's names and symbols stay valid while their objects are loaded.
    unsafe {
        let (mut place, symbol) = locate(dlsym(RTLD_DEFAULT, c"malloc".as_ptr()));
        // In a program at a fixed address, the address of `malloc` can be that of a stub for it.
        if symbol.as_ref().is_some_and(|symbol| symbol.section == SHN_UNDEF) {
            place = locate(dlsym(RTLD_NEXT, c"malloc".as_ptr())).0;
        }
        let is_own = place.base == locate(getauxval(AT_PHDR)).0.base;
        if is_own || place.file.is_null() { c"" } else { CStr::from_ptr(place.file) }
    }
}

fn locate(address: *const c_void) -> (Place, *const Symbol) {
    let mut place = Place { file: null(), base: null(), nearest_symbol: [0; 2] };
    let mut symbol = null();
    // SAFETY: `Place` is a `Dl_info`, and any address may be asked about.
    unsafe { dladdr1(address, &mut place, &mut symbol, RTLD_DL_SYMENT) };
    (place, symbol)
}

fn send(name: &CStr, message: &[u8]) {
    let mut address = [0; 110];
    address[..2].copy_from_slice(&(AF_UNIX as u16).to_ne_bytes());
    let address_length = append(&mut address, 3, name) as u32;
    let socket = socket(AF_UNIX, SOCK_DGRAM, 0);
    // SAFETY: each buffer is passed with a length that lies inside it.
    unsafe { sendto(socket, message.as_ptr(), message.len(), 0, address.as_ptr(), address_length) };
    close(socket);
}

/// Copies as much of `text` as fits, and returns where it ends.
fn append(buffer: &mut [u8], start: usize, text: &CStr) -> usize {
    let places = buffer.iter_mut().skip(start).zip(text.to_bytes());
    places.fold(start, |end, (place, byte)| {
        *place = *byte;
        end + 1
    })
}

#[cfg(not(clippy))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
