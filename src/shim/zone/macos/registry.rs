//! libmalloc's table of zones.

use core::ffi::{c_int, c_uint};
use core::ptr::{null, null_mut};

use crate::shim::zone::Zone;
use crate::shim::zone::promotion::Registry;

unsafe extern "C" {
    safe static mach_task_self_: c_uint;
    safe fn malloc_default_purgeable_zone() -> *mut Zone;
    fn malloc_get_all_zones(
        task: c_uint,
        reader: usize,
        zones: &mut *const *mut Zone,
        count: &mut c_uint,
    ) -> c_int;
    fn malloc_zone_register(zone: *mut Zone);
    fn malloc_zone_unregister(zone: *mut Zone);
}

pub struct Zones;

impl Registry for Zones {
    /// `malloc_default_zone` would return a proxy for it.
    fn first(&self) -> *mut Zone {
        let (mut zones, mut count) = (null(), 0);
        // SAFETY: for its own task, and with no reader, libmalloc gives its table of `count` zones.
        unsafe {
            let failure = malloc_get_all_zones(mach_task_self_, 0, &mut zones, &mut count);
            if failure == 0 && count > 0 { *zones } else { null_mut() }
        }
    }

    fn purgeable(&mut self) -> *mut Zone {
        malloc_default_purgeable_zone()
    }

    unsafe fn register(&mut self, zone: *mut Zone) {
        // SAFETY: passed on to the caller.
        unsafe { malloc_zone_register(zone) }
    }

    unsafe fn unregister(&mut self, zone: *mut Zone) {
        // SAFETY: passed on to the caller.
        unsafe { malloc_zone_unregister(zone) }
    }
}
