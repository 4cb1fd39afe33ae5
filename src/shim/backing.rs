//! The functions behind the shim's own: those that the program would have called without it.

use core::ffi::{CStr, c_int, c_void};
use core::marker::PhantomData;
use core::ops::ControlFlow;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use super::elf::{self, Object};
use super::search_order;

/// A function of type `F` that is looked up by name on first use.
pub struct Function<F> {
    name: &'static CStr,
    /// The first definition after ours, which may be a second interposer's.
    next: AtomicUsize,
    glibc: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Function<F> {
    /// # Safety
    /// `F` is a pointer to what `name` is in glibc: a function with its signature, as a rule.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Self { name, next: AtomicUsize::new(0), glibc: AtomicUsize::new(0), signature: PhantomData }
    }

    #[inline]
    pub fn next(&self) -> Option<F> {
        self.get(&self.next)
    }

    pub fn glibc(&self) -> Option<F> {
        self.get(&self.glibc)
    }

    #[inline]
    fn get(&self, slot: &AtomicUsize) -> Option<F> {
        if slot.load(Relaxed) == 0 {
            look_up(self.name, &self.next, &self.glibc);
        }
        let address = slot.load(Relaxed);
        // SAFETY: `new` was promised that this is the function's type.
        (address != 0).then(|| unsafe { core::mem::transmute_copy(&address) })
    }

    fn is_interposed(&self) -> bool {
        self.next().and(self.glibc()).is_some()
            && self.next.load(Relaxed) != self.glibc.load(Relaxed)
    }
}

#[cold]
#[inline(never)]
fn look_up(name: &CStr, next: &AtomicUsize, glibc: &AtomicUsize) {
    // The first answer stands, since `repoint` later changes what libc's table says.
    let offer =
        |slot: &AtomicUsize, address| _ = slot.compare_exchange(0, address, Relaxed, Relaxed);
    let define = |object: Object| object.symbols()?.function(name);
    let in_glibc = search_order::glibc().and_then(define);
    let mut others = search_order::behind_shim();
    others.next_back();
    others.find_map(define).or(in_glibc).inspect(|&address| offer(next, address));
    in_glibc.inspect(|&address| offer(glibc, address));
}

/// Declares statics for functions behind ours.
macro_rules! functions {
    ($($visibility:vis $item:ident = $name:literal ($($argument:tt)*) $(-> $result:ty)?;)*) => {$(
        $visibility static $item: $crate::shim::backing::Function<unsafe extern "C" fn($($argument)*) $(-> $result)?> =
            // SAFETY: each use of this macro gives glibc's signature.
            unsafe { $crate::shim::backing::Function::new($name) };
    )*};
}
pub(super) use functions;

pub type Handler = Option<unsafe extern "C" fn()>;

functions! {
pub MALLOC = c"malloc"(usize) -> *mut u8;
pub CALLOC = c"calloc"(usize, usize) -> *mut u8;
pub REALLOC = c"realloc"(*mut u8, usize) -> *mut u8;
pub FREE = c"free"(*mut u8);
pub USABLE_SIZE = c"malloc_usable_size"(*mut u8) -> usize;
pub MEMALIGN = c"memalign"(usize, usize) -> *mut u8;
pub ALIGNED_ALLOC = c"aligned_alloc"(usize, usize) -> *mut u8;
pub POSIX_MEMALIGN = c"posix_memalign"(*mut *mut u8, usize, usize) -> c_int;
CLOCK_GETTIME = c"clock_gettime"(libc::clockid_t, *mut libc::timespec) -> c_int;
    pub REGISTER_ATFORK = c"__register_atfork"(Handler, Handler, Handler, *mut c_void) -> c_int;
}

/// A clock that the vDSO serves without a system call, read past any wrapper of the program's.
pub fn coarse_time() -> libc::timespec {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    if let Some(clock_gettime) = CLOCK_GETTIME.glibc() {
        // SAFETY: `now` is writable, and the clock exists, so errno stays as it is.
        unsafe { clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
    }
    now
}

/// Whether glibc has never started a second thread. It has said so since version 2.32.
pub fn is_single_threaded() -> bool {
    // SAFETY: the look-up only yields an address, and this variable is one byte.
    static FLAG: Function<&AtomicU8> = unsafe { Function::new(c"__libc_single_threaded") };
    FLAG.glibc().is_some_and(|flag| flag.load(Relaxed) != 0)
}

static RESOLVED: AtomicBool = AtomicBool::new(false);
static INTERPOSED: AtomicBool = AtomicBool::new(false);
static MEASURABLE: AtomicBool = AtomicBool::new(false);

/// Looks up what allocation needs, before `repoint` changes what libc's table says.
pub fn resolve() {
    if RESOLVED.load(Acquire) {
        return;
    }
    let interposed = MALLOC.is_interposed()
        | CALLOC.is_interposed()
        | REALLOC.is_interposed()
        | FREE.is_interposed()
        | MEMALIGN.is_interposed()
        | ALIGNED_ALLOC.is_interposed()
        | POSIX_MEMALIGN.is_interposed();
    let sizes_interposed = USABLE_SIZE.is_interposed();

    INTERPOSED.store(interposed, Relaxed);
    MEASURABLE.store(sizes_interposed || !interposed, Relaxed);
    RESOLVED.store(true, Release);
}

/// Whether another allocator, or a wrapper of one, stands between the shim and glibc.
pub fn is_interposed() -> bool {
    resolve();
    INTERPOSED.load(Relaxed)
}

/// Whether `malloc_usable_size` can be trusted with the blocks that `malloc` returns.
pub fn is_measurable() -> bool {
    MEASURABLE.load(Relaxed)
}

/// Whether blocks from `malloc` can reach the next allocator by a way that bypasses the shim.
pub fn has_side_door() -> bool {
    const OWN_FUNCTIONS: [&CStr; 12] = [
        c"dallocx",
        c"sdallocx",
        c"rallocx",
        c"xallocx",
        c"sallocx",
        c"tc_free",
        c"tc_free_sized",
        c"tc_realloc",
        c"tc_malloc_size",
        c"mi_free",
        c"mi_realloc",
        c"mi_usable_size",
    ];
    if !is_interposed() {
        return false;
    }
    let mut tables = search_order::behind_shim()
        .filter(|object| !search_order::is_glibc(object))
        .filter_map(|object| object.symbols());
    let Some(allocator) = tables.find(|symbols| symbols.find(c"free").is_some()) else {
        return false;
    };
    // glibc builds this on `realloc`, but an allocator's own version need not.
    let mut found = allocator.find(c"reallocarray").is_some();
    elf::each_object(|object| {
        let is_own = |name: &CStr| OWN_FUNCTIONS.contains(&name) && allocator.find(name).is_some();
        found = found || object.symbols().is_some_and(|symbols| symbols.imports().any(is_own));
        ControlFlow::Continue(())
    });
    found
}

/// Whether the program or an earlier library defines `malloc`, so that calls need not reach ours.
pub fn is_shadowed() -> bool {
    let mut shadowed = false;
    elf::each_object(|object| {
        if object.symbols().is_some_and(|symbols| symbols.find(c"malloc").is_some()) {
            shadowed = !object.is_shim();
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    shadowed
}
