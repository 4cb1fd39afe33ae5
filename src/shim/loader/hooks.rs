//! Hooks on `madvise`, by which MPI and RDMA libraries learn that pages which they have pinned are gone.
//!
//! Open MPI, libfabric and by default UCX overwrite the start of the function that `dlsym` finds.
//! UCX can instead change each object's reference to it. Either may happen at any time.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::function::functions;
use crate::shim::os::thread;

pub type Madvise = unsafe extern "C" fn(*mut c_void, usize, c_int) -> c_int;

functions! {
    MADVISE = c"madvise"(*mut c_void, usize, c_int) -> c_int;
}

/// This library's only reference. It is not called unless it changes, since a wrapper of the
/// program's may be in front, which glibc's `free` would not reach.
#[used]
static REFERENCE: AtomicPtr<()> = AtomicPtr::new(libc::madvise as _);

/// In its second mode UCX replaces the allocator too. Calls that were made direct still come to the
/// shim then, with UCX's blocks.
#[used]
static RELEASERS: [AtomicPtr<()>; 2] =
    [AtomicPtr::new(libc::free as _), AtomicPtr::new(libc::realloc as _)];

/// The address of a word, and what it held at load.
struct Watch([AtomicUsize; 2]);

static CHANGED_REFERENCE: Watch = Watch::new();
static CHANGED_FREE: Watch = Watch::new();
static GLIBCS_CODE: Watch = Watch::new();
static STAND_INS_CODE: Watch = Watch::new();

impl Watch {
    const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; _])
    }

    /// # Safety
    /// The word stays readable.
    unsafe fn begin(&self, address: usize) {
        // SAFETY: passed on to the caller.
        self.0[1].store(unsafe { read(address) }, Relaxed);
        self.0[0].store(address, Relaxed);
    }

    /// The word's address, if it has changed.
    #[inline(always)]
    fn changed(&self) -> Option<usize> {
        let address = self.0[0].load(Relaxed);
        // SAFETY: `begin` was promised that.
        (address != 0 && unsafe { read(address) } != self.0[1].load(Relaxed)).then_some(address)
    }
}

#[inline(always)]
unsafe fn read(address: usize) -> usize {
    // SAFETY: passed on to the caller.
    usize::from_ne_bytes(unsafe { (address as *const [u8; 8]).read_volatile() })
}

/// Call this at load, before libc's symbols change.
pub fn watch() {
    // SAFETY: neither this library nor glibc is ever unloaded.
    unsafe {
        CHANGED_REFERENCE.begin(REFERENCE.as_ptr().addr());
        MADVISE.glibc().inspect(|&madvise| GLIBCS_CODE.begin(madvise as usize));
    }
}

/// Call this at load, once references to glibc's function lead to `stand_in`.
pub fn watch_stand_in(stand_in: Madvise) {
    // SAFETY: this library is never unloaded.
    unsafe {
        CHANGED_REFERENCE.begin(REFERENCE.as_ptr().addr());
        STAND_INS_CODE.begin(stand_in as usize);
    }
}

/// What to call so that the hook hears, if there is one.
pub fn on_madvise() -> Option<Madvise> {
    let referred = || CHANGED_REFERENCE.changed().map(|_| REFERENCE.load(Relaxed).addr());
    let address = STAND_INS_CODE.changed().or_else(|| GLIBCS_CODE.changed()).or_else(referred)?;
    // SAFETY: each is `madvise`, or has taken its place.
    Some(unsafe { transmute::<usize, Madvise>(address) })
}

/// Whether the hooks are on the shim's stand-ins, which glibc's own heap does not call.
#[inline(always)]
pub fn miss_glibc() -> bool {
    STAND_INS_CODE.changed().is_some()
}

/// Call this at load, if calls have been made to skip a reference to `free`.
pub fn watch_free() {
    // SAFETY: this library is never unloaded.
    unsafe { CHANGED_FREE.begin(RELEASERS[0].as_ptr().addr()) }
}

#[inline(always)]
pub fn have_replaced_free() -> bool {
    CHANGED_FREE.changed().is_some()
}

/// Passes a block that is not the shim's to the new `realloc`, or with no size to the new `free`.
/// None if there are none, or if the block has just come back from them.
///
/// # Safety
/// As for those functions.
pub unsafe fn release_elsewhere(block: *mut u8, size: Option<usize>) -> Option<*mut u8> {
    let is_passing = &thread::state().memory.is_passing_block;
    (have_replaced_free() && !is_passing.replace(true)).then_some(())?;
    let [free, realloc] = RELEASERS.each_ref().map(|it| it.load(Relaxed));
    // SAFETY: passed on to the caller. Each has taken the place of that function.
    let result = unsafe {
        match size {
            Some(size) => {
                transmute::<*mut (), extern "C" fn(*mut u8, usize) -> *mut u8>(realloc)(block, size)
            }
            None => {
                transmute::<*mut (), extern "C" fn(*mut u8)>(free)(block);
                block
            }
        }
    };
    is_passing.set(false);
    Some(result)
}
