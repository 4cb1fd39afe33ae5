//! The parts of `mishim self-test` that only a Mac can run.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::hint::black_box;

use anyhow::{Result, ensure};

use super::Check;
use crate::protocol::settings::{Key, MacosMode};

/// The setting whose values are tried in turn.
pub const VARIANTS: (Key, &[&str]) = (Key::MacosMode, MacosMode::NAMES);

pub const CHECKS: &[Check] = &[
    ("zone-calls", zone_calls),
    ("foreign-blocks", foreign_blocks),
    ("typed-calls", typed_calls),
    ("objective-c", objective_c),
];

type Address = *mut c_void;

unsafe extern "C" {
    safe fn malloc_default_zone() -> Address;
    safe fn malloc_create_zone(start_size: usize, flags: c_uint) -> Address;
    safe fn malloc_zone_from_ptr(address: Address) -> Address;
    fn malloc_get_zone_name(zone: Address) -> *const c_char;
    fn malloc_zone_malloc(zone: Address, size: usize) -> Address;
    fn malloc_zone_realloc(zone: Address, block: Address, size: usize) -> Address;
    fn malloc_zone_free(zone: Address, block: Address);
    fn malloc_zone_pressure_relief(zone: Address, goal: usize) -> usize;
}

/// Whether libmalloc's own look-up finds the block in our zone.
pub fn is_ours(block: Address) -> bool {
    let zone = malloc_zone_from_ptr(block);
    // SAFETY: libmalloc gave the zone, whose name is null or a C string.
    unsafe {
        let name = if zone.is_null() { std::ptr::null() } else { malloc_get_zone_name(zone) };
        !name.is_null() && CStr::from_ptr(name) == c"mishim"
    }
}

fn zone_calls() -> Result<()> {
    // SAFETY: each block is live when it is passed, and is given up once.
    unsafe {
        let block = black_box(libc::malloc(100));
        ensure!(is_ours(block), "libmalloc does not find our block in our zone");
        ensure!(libc::malloc_size(block) >= 100, "malloc_size does not know our block");
        let grown = malloc_zone_realloc(malloc_default_zone(), block, 5000);
        ensure!(is_ours(grown), "the default zone's realloc took our block elsewhere");
        malloc_zone_free(malloc_default_zone(), grown);
        ensure!(libc::malloc_size(CHECKS.as_ptr().cast()) == 0, "static data was claimed");
        malloc_zone_pressure_relief(std::ptr::null_mut(), 0);
    }
    Ok(())
}

fn foreign_blocks() -> Result<()> {
    // SAFETY: each block is live and long enough when it is used, and is given up once.
    unsafe {
        let block = malloc_zone_malloc(malloc_create_zone(0, 0), 100);
        ensure!(!is_ours(block) && libc::malloc_size(block) >= 100, "another zone lost its block");
        block.cast::<u64>().write(0x1234);
        let grown = black_box(libc::realloc(block, 5000));
        ensure!(!is_ours(grown), "realloc took another zone's block");
        ensure!(grown.cast::<u64>().read() == 0x1234, "realloc lost the contents");
        libc::free(grown);
    }
    Ok(())
}

/// # Safety
/// `F` is a pointer to a function with the signature that `name` has.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// Before macOS 14 there are none, and that the library loaded is the check.
fn typed_calls() -> Result<()> {
    // SAFETY: these are the signatures in <malloc/_malloc_type.h>.
    unsafe {
        let allocate = function::<extern "C" fn(usize, u64) -> Address>(c"malloc_type_malloc");
        let free = function::<extern "C" fn(Address, u64)>(c"malloc_type_free");
        if let Some((allocate, free)) = allocate.zip(free) {
            let block = allocate(100, 0x1234);
            ensure!(is_ours(block), "malloc_type_malloc went past the library");
            free(block, 0x1234);
        }
    }
    Ok(())
}

fn objective_c() -> Result<()> {
    type Lookup = extern "C" fn(*const c_char) -> Address;
    let foundation = c"/System/Library/Frameworks/Foundation.framework/Foundation";
    // SAFETY: these are the runtime's signatures, and each message takes at most one object.
    unsafe {
        ensure!(!libc::dlopen(foundation.as_ptr(), libc::RTLD_NOW).is_null(), "no Foundation");
        let (Some(class), Some(selector), Some(send)) = (
            function::<Lookup>(c"objc_getClass"),
            function::<Lookup>(c"sel_registerName"),
            function::<extern "C" fn(Address, Address, Address) -> Address>(c"objc_msgSend"),
        ) else {
            anyhow::bail!("no Objective-C runtime");
        };
        let nil = std::ptr::null_mut();
        let tell = |object, name: &CStr, argument| send(object, selector(name.as_ptr()), argument);
        let list = tell(class(c"NSMutableArray".as_ptr()), c"new", nil);
        for _ in 0..10_000 {
            let object = tell(class(c"NSObject".as_ptr()), c"new", nil);
            tell(list, c"addObject:", object);
            tell(object, c"release", nil);
        }
        ensure!(tell(list, c"count", nil).addr() == 10_000, "the array lost objects");
        tell(list, c"release", nil);
    }
    Ok(())
}
