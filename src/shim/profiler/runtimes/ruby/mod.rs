//! CRuby, read through the functions that it exports for profilers.
//!
//! None of them allocates or takes a lock. They are called only in a thread that holds the GVL and is outside the
//! collector, so nothing that they return can move before the walk has copied it.

mod frames;

use core::ffi::{c_char, c_int};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{Found, Role, Runtime, export, extent_of};
use crate::protocol::profile::script::Gap;
use crate::shim::loader::elf::Object;
use crate::shim::os::thread;
use crate::shim::profiler::unwind::Image;

pub use frames::while_making_object;

pub static FOUND: Found<Ruby> = Found::none();

pub struct Ruby {
    code: Range<usize>,
    /// The size and alignment of the pages that hold its objects.
    pub page_bytes: usize,
    /// A class that is defined once the main thread can be asked about its frames.
    late_class: &'static AtomicUsize,
    has_gvl: extern "C" fn() -> c_int,
    during_gc: unsafe extern "C" fn() -> c_int,
    source_file: unsafe extern "C" fn() -> *const c_char,
    api: frames::Api,
}

impl Runtime for Ruby {
    type Frames<'a> = frames::Frames<'a>;

    fn landmark(object: &Object) -> Option<Range<usize>> {
        extent_of(object, c"rb_eval_string")
    }

    fn read(image: &Image, landmark: Range<usize>) -> Result<Self, Gap> {
        let read = || {
            let symbols = image.object().symbols()?;
            // SAFETY: each has this type in the versions that are accepted, and the first in all.
            unsafe {
                let page_bytes = match export::<&[c_int; 3]>(&symbols, c"ruby_api_version")? {
                    [3, 1, _] => 16 << 10,
                    [3, 2..=4, _] | [4, 0, _] => 64 << 10,
                    _ => return None,
                };
                Some(Self {
                    code: image.code_around(landmark.start)?,
                    page_bytes,
                    late_class: export(&symbols, c"rb_cComplex")?,
                    has_gvl: export(&symbols, c"ruby_thread_has_gvl_p")?,
                    during_gc: export(&symbols, c"rb_during_gc")?,
                    source_file: export(&symbols, c"rb_sourcefile")?,
                    api: frames::Api::of(&symbols)?,
                })
            }
        };
        read().ok_or(Gap::UnknownRuby)
    }

    /// Its own functions have no names in most builds, so they would add little.
    fn role_of(&self, pc: usize) -> Option<Role> {
        self.code.contains(&pc).then_some(Role::Rest)
    }

    /// Ruby's functions use thread-local variables, which the loader may be in the middle of growing.
    unsafe fn frames(&self, is_unsure: bool) -> Option<Self::Frames<'_>> {
        let has_gvl = !is_unsure && self.late_class.load(Relaxed) != 0 && (self.has_gvl)() != 0;
        // SAFETY: a thread with the GVL has a context. Only the second function copes with one that
        // has no stack, as when a thread or fiber ends, and it finds no file there.
        unsafe {
            let is_running = has_gvl && (self.during_gc)() == 0 && !(self.source_file)().is_null();
            thread::state().sampler.survives_overflow.update(|known| known || is_running);
            is_running.then(|| frames::Frames::of_this_thread(&self.api))
        }
    }
}
