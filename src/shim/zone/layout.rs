//! The structures of Apple's `<malloc/malloc.h>`, up to zone version 10.
//!
//! When it builds for macOS, the build script asserts every field's place against that header.

use core::ffi::{c_char, c_int, c_uint, c_void};

/// Later versions add only what is reserved for Apple's own zones.
pub const VERSION: c_uint = 10;

/// Mach's `boolean_t`.
pub type Boolean = c_int;

/// A field's structure and name in C, its offset and its size.
pub type Field = (&'static str, &'static str, usize, usize);

/// Declares structures whose fields have the names that they have in C.
macro_rules! structures {
    ($($name:ident = $in_c:literal { $($field:ident: $kind:ty,)* } $($rest:ident: $padding:ty)?;)*) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $name { $(pub $field: $kind,)* $(pub $rest: $padding,)? }
        )*

        #[allow(dead_code, reason = "read by the build script")]
        pub const FIELDS: &[Field] = &[$($(
            ($in_c, stringify!($field), core::mem::offset_of!($name, $field), size_of::<$kind>()),
        )*)*];
    };
}

structures! {
    Zone = "malloc_zone_t" {
        reserved1: usize,
        reserved2: usize,
        size: unsafe extern "C" fn(*mut Zone, *mut u8) -> usize,
        malloc: unsafe extern "C" fn(*mut Zone, usize) -> *mut u8,
        calloc: unsafe extern "C" fn(*mut Zone, usize, usize) -> *mut u8,
        valloc: unsafe extern "C" fn(*mut Zone, usize) -> *mut u8,
        free: unsafe extern "C" fn(*mut Zone, *mut u8),
        realloc: unsafe extern "C" fn(*mut Zone, *mut u8, usize) -> *mut u8,
        destroy: unsafe extern "C" fn(*mut Zone),
        zone_name: *const c_char,
        batch_malloc: unsafe extern "C" fn(*mut Zone, usize, *mut *mut u8, c_uint) -> c_uint,
        batch_free: unsafe extern "C" fn(*mut Zone, *mut *mut u8, c_uint),
        introspect: *const Introspection,
        version: c_uint,
        memalign: unsafe extern "C" fn(*mut Zone, usize, usize) -> *mut u8,
        free_definite_size: unsafe extern "C" fn(*mut Zone, *mut u8, usize),
        pressure_relief: unsafe extern "C" fn(*mut Zone, usize) -> usize,
        claimed_address: unsafe extern "C" fn(*mut Zone, *mut u8) -> Boolean,
    }
    // Null, for programs that copy or wrap a zone without looking at its version.
    later_versions: [usize; 8];

    Introspection = "malloc_introspection_t" {
        enumerator: unsafe extern "C" fn(c_uint, *mut c_void, c_uint, usize, usize, usize) -> c_int,
        good_size: unsafe extern "C" fn(*mut Zone, usize) -> usize,
        check: unsafe extern "C" fn(*mut Zone) -> Boolean,
        print: unsafe extern "C" fn(*mut Zone, Boolean),
        log: unsafe extern "C" fn(*mut Zone, *mut u8),
        force_lock: unsafe extern "C" fn(*mut Zone),
        force_unlock: unsafe extern "C" fn(*mut Zone),
        statistics: unsafe extern "C" fn(*mut Zone, *mut Statistics),
        zone_locked: unsafe extern "C" fn(*mut Zone) -> Boolean,
        enable_discharge_checking: usize,
        disable_discharge_checking: usize,
        discharge: usize,
        enumerate_discharged_pointers: usize,
        reinit_lock: unsafe extern "C" fn(*mut Zone),
    }
    later_versions: [usize; 4];

    Statistics = "malloc_statistics_t" {
        blocks_in_use: c_uint,
        size_in_use: usize,
        max_size_in_use: usize,
        size_allocated: usize,
    };
}
