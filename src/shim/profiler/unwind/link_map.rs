//! Finding libraries without taking the loader's lock.
//!
//! `dl_iterate_phdr` takes that lock, which another thread may hold while it waits for this one,
//! or may have held at a fork. `_dl_find_object` needs glibc 2.35, and tells nothing of unloading.
//!
//! The loader unmaps a library, takes its entry off the list and then gives that to `free`. If that
//! is ours, we watch each entry before we read it: freeing a watched block waits for the sampler's
//! lock, which the reader holds, and then makes the unwinder forget what it knew. A watch protects
//! only the entry. The library's own memory is safe to read because this stack has a frame in it.

use core::ffi::{CStr, c_char, c_int};
use core::ops::ControlFlow;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, fence};

use super::image::Image;
use crate::shim::loader::elf;
use crate::shim::loader::function::functions;

functions! {
    FIND_OBJECT = c"_dl_find_object"(usize, *mut Found) -> c_int;
}

type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

/// `struct dl_find_object` in dlfcn.h.
#[derive(Default)]
#[repr(C)]
struct Found {
    flags_and_range: [usize; 3],
    entry: Option<NonNull<Entry>>,
    rest: [usize; 8],
}

/// The start of `struct r_debug` in link.h.
#[repr(C)]
struct List {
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

pub struct Library<'a> {
    pub image: Image,
    pub name: &'a [u8],
    /// It is never unloaded, or its entry is watched.
    pub can_remember: bool,
}

pub struct Libraries {
    list: &'static List,
    /// So many entries, the first in the list, were loaded at start-up and never go away.
    permanent: usize,
    can_watch: bool,
    find_object: Option<FindObject>,
}

static PERMANENT: AtomicUsize = AtomicUsize::new(0);
static FREE_IS_OURS: AtomicBool = AtomicBool::new(false);

/// Call this before the program can load any library.
pub fn note_start_up() {
    // A wrapper in front of the shim may change an address or keep it from us. One behind the
    // shim does no harm, since we see what the loader passes.
    let (mut permanent, mut free_is_ours) = (0, None);
    elf::each_object(|object| {
        permanent += 1;
        if free_is_ours.is_none()
            && object.symbols().is_some_and(|symbols| symbols.find(c"free").is_some())
        {
            free_is_ours = Some(object.is_shim());
        }
        ControlFlow::Continue(())
    });
    PERMANENT.store(permanent, Relaxed);
    FREE_IS_OURS.store(free_is_ours == Some(true), Relaxed);
}

impl Libraries {
    pub fn of(program: &Image) -> Option<Self> {
        const DT_DEBUG: usize = 21;
        let [_, address] = program.object().dynamic().find(|&[tag, _]| tag == DT_DEBUG)?;
        // SAFETY: the loader stores the address of its list there, for debuggers.
        let list = unsafe { (address as *const List).as_ref() }?;
        let (permanent, can_watch) = (PERMANENT.load(Relaxed), FREE_IS_OURS.load(Relaxed));
        Some(Self { list, permanent, can_watch, find_object: FIND_OBJECT.glibc() })
    }

    /// The library whose code holds `pc`.
    ///
    /// # Safety
    /// Once `watch` returns true for a block, freeing that block waits until the caller has
    /// finished with the result. If `pc` lies in a library, that stays loaded for as long.
    pub unsafe fn at(
        &self,
        pc: usize,
        mut watch: impl FnMut(usize) -> bool,
    ) -> Option<Library<'_>> {
        let mut watch = |entry: NonNull<Entry>| watch(entry.addr().get()).then(|| fence(SeqCst));
        let entry = match self.find_object {
            Some(find) => {
                let entry = entry_at(find, pc)?;
                if self.can_watch {
                    watch(entry)?;
                    (entry_at(find, pc)? == entry).then_some(())?;
                }
                // SAFETY: `pc` lies in this library, so it stays loaded.
                unsafe { entry.as_ref() }
            }
            // SAFETY: the caller vouches for `watch`, and only permanent entries go without it.
            None => unsafe {
                match self.can_watch {
                    true => self.search(usize::MAX, watch, |entry| entry.surely_holds(pc))?,
                    false => self.search_permanent(|entry| entry.surely_holds(pc))?,
                }
            },
        };
        // SAFETY: `pc` lies in this library, so it stays loaded.
        let image = unsafe { Image::of_library(entry.bias, entry.dynamic) }?;
        image.code_around(pc)?;
        // SAFETY: a library keeps its name while it is loaded.
        let name = unsafe { CStr::from_ptr(entry.name.as_ref()?) }.to_bytes();
        let is_this = |other: &Entry| core::ptr::eq(other, entry);
        let can_remember = self.can_watch || self.search_permanent(is_this).is_some();
        Some(Library { image, name, can_remember })
    }

    fn search_permanent(&self, wanted: impl Fn(&Entry) -> bool) -> Option<&Entry> {
        // SAFETY: these entries are never freed.
        unsafe { self.search(self.permanent, |_| Some(()), wanted) }
    }

    /// Looks among the first `count` entries.
    ///
    /// # Safety
    /// An entry that is on the list after `hold` has accepted it is not freed while it is in use.
    unsafe fn search(
        &self,
        count: usize,
        mut hold: impl FnMut(NonNull<Entry>) -> Option<()>,
        wanted: impl Fn(&Entry) -> bool,
    ) -> Option<&Entry> {
        let mut link = &self.list.first;
        for _ in 0..count {
            let pointer = NonNull::new(link.load(Acquire))?;
            hold(pointer)?;
            if link.load(Acquire) != pointer.as_ptr() {
                continue;
            }
            // SAFETY: it was still on the list after the hold began, so it has not been freed.
            let entry = unsafe { pointer.as_ref() };
            if wanted(entry) {
                return Some(entry);
            }
            link = &entry.next;
        }
        None
    }
}

impl Entry {
    /// Linkers put a library's code below its dynamic section. A fixed executable has no bias.
    fn surely_holds(&self, pc: usize) -> bool {
        self.bias != 0 && (self.bias..self.dynamic).contains(&pc)
    }
}

fn entry_at(find: FindObject, pc: usize) -> Option<NonNull<Entry>> {
    let mut found = Found::default();
    // SAFETY: it takes any address, takes no lock and writes only the result.
    (unsafe { find(pc, &mut found) } == 0).then_some(found.entry)?
}
