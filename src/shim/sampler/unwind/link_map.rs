//! Finding libraries in the loader's list without taking the loader's lock.
//!
//! `dl_iterate_phdr` takes that lock, which another thread may hold while it waits for this one,
//! or may have held at a fork. `_dl_find_object` needs glibc 2.35, and tells nothing of unloading.
//!
//! The loader takes an entry off the list and then gives it to `free`, which is ours. So we watch
//! each entry before we read it: freeing a watched block waits for the sampler's lock, which the
//! reader holds, and then makes the unwinder forget what it knew.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::{Acquire, SeqCst};
use core::sync::atomic::{AtomicPtr, fence};

use super::image::Image;

/// The start of `struct r_debug` in link.h.
#[repr(C)]
pub struct List {
    version: c_int,
    first: AtomicPtr<Entry>,
}

/// The start of `struct link_map`.
#[repr(C)]
struct Entry {
    bias: usize,
    name: *const c_char,
    dynamic: usize,
    next: AtomicPtr<Entry>,
}

impl List {
    pub fn of(program: &Image) -> Option<&'static Self> {
        const DT_DEBUG: usize = 21;
        let [_, address] = program.object().dynamic().find(|&[tag, _]| tag == DT_DEBUG)?;
        // SAFETY: the loader stores the address of its list there, for debuggers.
        unsafe { (address as *const Self).as_ref() }
    }

    /// The library whose code holds `pc`, and its name.
    ///
    /// # Safety
    /// Once `watch` returns true for a block, freeing that block waits until the caller has
    /// finished with the result.
    pub unsafe fn library_at(
        &self,
        pc: usize,
        mut watch: impl FnMut(usize) -> bool,
    ) -> Option<(Image, &[u8])> {
        let mut nearest: Option<&Entry> = None;
        let mut link = &self.first;
        while let Some(pointer) = core::ptr::NonNull::new(link.load(Acquire)) {
            watch(pointer.addr().get()).then_some(())?;
            fence(SeqCst);
            if link.load(Acquire) != pointer.as_ptr() {
                continue;
            }
            // SAFETY: it was still on the list after the watch began, so it has not been freed.
            let entry = unsafe { pointer.as_ref() };
            if entry.bias <= pc && nearest.is_none_or(|nearest| nearest.bias < entry.bias) {
                nearest = Some(entry);
            }
            link = &entry.next;
        }
        let entry = nearest?;
        let image = Image::of_library(entry.bias, entry.dynamic)?;
        image.code_around(pc)?;
        // SAFETY: a library that has a frame on this stack is not being unloaded, so it has a name.
        Some((image, unsafe { CStr::from_ptr(entry.name.as_ref()?) }.to_bytes()))
    }
}
