//! Python's small objects, which pymalloc carves from arenas of its own without calling `malloc`.
//!
//! Hooks around pymalloc sample them. It still gets every call, so the hooks can come and go while
//! it runs. They change only under the GIL.
//!
//! A hook on `free` would cost as much as all the rest. So where samples are rare, each sampled object
//! moves to a block of `malloc`'s, whose end the shim sees anyway.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use once_cell::race::OnceRef;

use super::recursion_guard::unless_busy;
use super::{
    can_pass_over, carved, growth, if_sampled, ignores, local, mappings, pass_over, recorder,
};
use crate::protocol::profile::script::Gap;
use crate::shim::profiler::counters;
use crate::shim::profiler::runtimes;
use crate::shim::profiler::runtimes::python::{self, Allocator, ArenaAllocator, Interpreter};
use crate::shim::session::attached;

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`, which have the same functions.
const DOMAINS: [c_int; 2] = [1, 2];
/// The interpreter maps its stacks of frames through the arenas' allocator too, in smaller pieces.
const SMALLEST_ARENA: usize = 256 << 10;

const LARGEST_BLOCK: usize = 512;
/// Closer samples would move enough objects to show in the counters and in resident memory.
const LEAST_INTERVAL_FOR_MOVING: u64 = 256 << 10;

const UNSEEN: u8 = 0;
const HOOKED: u8 = 1;
/// `PYTHONMALLOC=malloc` leaves nothing to do.
const SERVED_BY_MALLOC: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(UNSEEN);
static HAS_TRIED_TO_LEAVE: AtomicBool = AtomicBool::new(false);
static MOVES_SAMPLES: AtomicBool = AtomicBool::new(false);
/// Ends sampling if the runner that attached has gone. Call it outside the recursion guard.
pub static POLL: OnceRef<fn()> = OnceRef::new();

/// Pymalloc passes anything larger to `malloc`, and empty requests too.
static LARGEST: AtomicUsize = AtomicUsize::new(0);
/// What the hooks wrap, in the order of [`Allocator::functions`]. Each is set before its hook is.
static WRAPPED: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
static WRAPPED_ARENA: AtomicUsize = AtomicUsize::new(0);
static WRAPPED_ARENA_FREE: AtomicUsize = AtomicUsize::new(0);

type Malloc = unsafe extern "C" fn(usize, usize) -> *mut u8;
type Calloc = unsafe extern "C" fn(usize, usize, usize) -> *mut u8;
type Realloc = unsafe extern "C" fn(usize, *mut u8, usize) -> *mut u8;
type Free = unsafe extern "C" fn(usize, *mut u8);
type FreeArena = unsafe extern "C" fn(usize, *mut u8, usize);

/// An interpreter chooses its allocators as it starts, which would drop the hooks. So they wait for
/// its first arena.
///
/// # Safety
/// The interpreter has not started, or the calling thread holds the GIL.
pub unsafe fn watch_arenas(interpreter: &Interpreter) {
    let mut arenas = ArenaAllocator::default();
    (interpreter.get_arena_allocator)(&mut arenas);
    // A second hook could wrap one that wraps the first.
    if WRAPPED_ARENA.compare_exchange(0, arenas.allocate, Release, Relaxed).is_ok() {
        arenas.allocate = allocate_arena as Malloc as usize;
        WRAPPED_ARENA_FREE.store(arenas.free, Release);
        arenas.free = free_arena as FreeArena as usize;
        // SAFETY: the hooks pass every call on.
        unsafe { (interpreter.set_arena_allocator)(&arenas) };
    }
}

/// For an interpreter that was found while it was running.
#[inline(always)]
pub fn hook_if_safe() {
    #[cold]
    #[inline(never)]
    fn under_gil(interpreter: &Interpreter) {
        if interpreter.is_running_here() {
            // SAFETY: this thread holds the GIL.
            unsafe {
                watch_arenas(interpreter);
                hook(interpreter);
            }
        }
    }
    python::FOUND.loaded().filter(|_| STATE.load(Relaxed) == UNSEEN).inspect(|it| under_gil(it));
}

/// # Safety
/// The calling thread may allocate Python objects.
unsafe fn hook(interpreter: &Interpreter) {
    const DEBUG_BYTES: usize = 24;
    let largest = match interpreter.allocator_name() {
        Some(b"pymalloc") => LARGEST_BLOCK,
        Some(b"pymalloc_debug") => LARGEST_BLOCK - DEBUG_BYTES,
        Some(b"malloc" | b"malloc_debug") => return STATE.store(SERVED_BY_MALLOC, Relaxed),
        _ => return runtimes::note(Gap::OwnAllocator),
    };
    // Interpreters with a GIL each may get here together.
    if STATE.compare_exchange(UNSEEN, HOOKED, Acquire, Relaxed).is_err() {
        return;
    }
    LARGEST.store(largest, Relaxed);
    MOVES_SAMPLES.store(should_move_samples() == Some(true), Relaxed);
    for domain in DOMAINS {
        let mut allocator = Allocator::default();
        (interpreter.get_allocator)(domain, &mut allocator);
        WRAPPED.iter().zip(allocator.functions).for_each(|(to, from)| to.store(from, Release));
        // SAFETY: the hooks pass every call on, with its context.
        unsafe {
            (interpreter.set_allocator)(domain, &Allocator { functions: hooks(), ..allocator })
        };
    }
    HAS_TRIED_TO_LEAVE.store(false, Release);
}

pub fn moves_samples() -> bool {
    MOVES_SAMPLES.load(Relaxed)
}

fn should_move_samples() -> Option<bool> {
    // The debug allocator frees another address than the object's, and another `malloc` frees unseen.
    let sees_frees = LARGEST.load(Relaxed) == LARGEST_BLOCK
        && attached::profiled_record().is_some_and(|it| it.shadowed.load(Relaxed) == 0);
    recorder().map(|recorder| sees_frees && recorder.interval >= LEAST_INTERVAL_FOR_MOVING)
}

/// Removes hooks that suit no recording, unless something has wrapped them in turn, as `tracemalloc` does.
///
/// # Safety
/// The calling thread may allocate Python objects.
unsafe fn unhook_if_outdated() {
    let is_outdated = should_move_samples() != Some(moves_samples());
    let Some(interpreter) = python::FOUND.latest().filter(|_| is_outdated) else { return };
    if HAS_TRIED_TO_LEAVE.load(Relaxed) || HAS_TRIED_TO_LEAVE.swap(true, Acquire) {
        return;
    }
    let current = DOMAINS.map(|domain| {
        let mut allocator = Allocator::default();
        (interpreter.get_allocator)(domain, &mut allocator);
        (domain, allocator)
    });
    if current.iter().all(|(_, allocator)| allocator.functions == hooks()) {
        let functions = WRAPPED.each_ref().map(|function| function.load(Relaxed));
        for (domain, allocator) in current {
            // SAFETY: these are the functions that served every block.
            unsafe { (interpreter.set_allocator)(domain, &Allocator { functions, ..allocator }) };
        }
        STATE.store(UNSEEN, Release);
        if recorder().is_some() {
            // SAFETY: passed on to the caller.
            unsafe { hook(interpreter) };
        }
    }
}

/// Call this when recording has ended. What had wrapped the hooks the last time may have gone.
pub fn leave_soon() {
    HAS_TRIED_TO_LEAVE.store(false, Relaxed);
}

fn hooks() -> [usize; 4] {
    [
        malloc as Malloc as usize,
        calloc as Calloc as usize,
        realloc as Realloc as usize,
        if moves_samples() { WRAPPED[3].load(Relaxed) } else { free as Free as usize },
    ]
}

/// # Safety
/// `F` is the type of the function that has been stored there.
#[inline(always)]
unsafe fn wrapped<F>(place: &AtomicUsize) -> F {
    // SAFETY: the caller vouches for the type.
    unsafe { core::mem::transmute_copy(&place.load(Relaxed)) }
}

unsafe extern "C" fn allocate_arena(context: usize, size: usize) -> *mut u8 {
    // SAFETY: the interpreter is allocating, and its arguments are passed on.
    let allocate = || unsafe { wrapped::<Malloc>(&WRAPPED_ARENA)(context, size) };
    if recorder().is_none() {
        return allocate();
    }
    if let Some(interpreter) = python::FOUND.latest().filter(|_| STATE.load(Relaxed) == UNSEEN) {
        // SAFETY: as above.
        unsafe { hook(interpreter) };
    }
    // The objects in it will count, so the mapping itself must not.
    let is_hidden = size >= SMALLEST_ARENA && STATE.load(Relaxed) == HOOKED;
    let Some(arena) = is_hidden.then(|| unless_busy(|_| allocate())).flatten() else {
        return allocate();
    };
    if !arena.is_null() {
        mappings::allocator_arena(arena.addr()..arena.addr() + size);
    }
    arena
}

/// After a late start, `munmap` does not pass through the sampler.
unsafe extern "C" fn free_arena(context: usize, arena: *mut u8, size: usize) {
    python::wait_for_readers();
    if size >= SMALLEST_ARENA {
        mappings::unmapping(arena.addr()..arena.addr() + size);
    }
    // SAFETY: the interpreter's arguments are passed on.
    unsafe { wrapped::<FreeArena>(&WRAPPED_ARENA_FREE)(context, arena, size) }
}

unsafe extern "C" fn malloc(context: usize, size: usize) -> *mut u8 {
    #[inline(never)]
    unsafe extern "C" fn slowly(context: usize, size: usize) -> *mut u8 {
        if growth::is_posted() {
            growth::take();
        }
        // SAFETY: the interpreter's arguments are passed on.
        unsafe { sampling(context, size, || wrapped::<Malloc>(&WRAPPED[0])(context, size)) }
    }
    // SAFETY: as above.
    unsafe {
        if !can_pass_over(size) || growth::is_posted() {
            return slowly(context, size);
        }
        pass_over(size);
        wrapped::<Malloc>(&WRAPPED[0])(context, size)
    }
}

unsafe extern "C" fn calloc(context: usize, count: usize, size: usize) -> *mut u8 {
    // SAFETY: the interpreter's arguments are passed on.
    unsafe {
        let calloc = || wrapped::<Calloc>(&WRAPPED[1])(context, count, size);
        sampling(context, count.saturating_mul(size).min(isize::MAX as usize), calloc)
    }
}

unsafe extern "C" fn realloc(context: usize, old: *mut u8, size: usize) -> *mut u8 {
    #[inline(never)]
    unsafe extern "C" fn slowly(context: usize, old: *mut u8, size: usize) -> *mut u8 {
        // Afterwards another thread might have the address.
        recorder().inspect(|recorder| carved::freeing(recorder, old.addr()));
        // SAFETY: the interpreter's arguments are passed on.
        unsafe { sampling(context, size, || wrapped::<Realloc>(&WRAPPED[2])(context, old, size)) }
    }
    // SAFETY: as above.
    unsafe {
        // A sample that has moved meets the shim's own `realloc`.
        if !can_pass_over(size) || !(moves_samples() || ignores(old)) {
            return slowly(context, old, size);
        }
        pass_over(size);
        wrapped::<Realloc>(&WRAPPED[2])(context, old, size)
    }
}

unsafe extern "C" fn free(context: usize, object: *mut u8) {
    #[inline(never)]
    unsafe extern "C" fn slowly(context: usize, object: *mut u8) {
        // SAFETY: the interpreter is freeing an object, and its arguments are passed on.
        unsafe {
            match recorder() {
                Some(recorder) => carved::freeing(recorder, object.addr()),
                None => unhook_if_outdated(),
            }
            wrapped::<Free>(&WRAPPED[3])(context, object)
        }
    }
    // SAFETY: as above.
    unsafe {
        if recorder().is_some_and(|recorder| recorder.blocks.bucket_is_empty(object as u64)) {
            wrapped::<Free>(&WRAPPED[3])(context, object)
        } else {
            slowly(context, object)
        }
    }
}

fn reallocations() -> Option<u64> {
    counters::held_slot().map(|slot| slot.reallocations.load(Relaxed))
}

/// A block that pymalloc passes on meets the countdown here and again in `malloc`. Sample points are
/// independent, so wasting those that fall here biases nothing, and it saves a test on the fast path.
///
/// # Safety
/// This is a hook, and `allocate` passes its call on with that context and size.
#[inline(always)]
unsafe fn sampling(context: usize, size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if can_pass_over(size) {
        pass_over(size);
        return allocate();
    }
    // A script can run for long without a call of `malloc`, which would notice the runner's end.
    POLL.get().inspect(|poll| poll());
    // SAFETY: the interpreter is allocating.
    unsafe { unhook_if_outdated() };
    let mut is_picked = false;
    if_sampled(size as u64, |_, _| is_picked = true);
    let before = reallocations();
    let mut object = allocate();
    // A block from `malloc` stays there, however small it becomes.
    let is_pymallocs = (1..=LARGEST.load(Relaxed)).contains(&size) && reallocations() == before;
    let is_sample = is_picked && is_pymallocs && !object.is_null();
    // SAFETY: pymalloc has just returned it.
    if is_sample && (!moves_samples() || unsafe { move_to_malloc(context, &mut object, size) }) {
        carved::record(object.addr(), size as u64);
    }
    object
}

/// Returns whether `malloc` has the object now. Pymalloc moves it, and so keeps its own
/// count of blocks right.
///
/// # Safety
/// Pymalloc has just returned it for this context, to a hook.
unsafe fn move_to_malloc(context: usize, object: &mut *mut u8, size: usize) -> bool {
    // It must not be sampled a second time there.
    let countdown = local().countdown.replace(u64::MAX);
    let is_moved = [LARGEST.load(Relaxed) + 1, size].into_iter().all(|size| {
        // SAFETY: passed on to the caller. A failure leaves the object as it was.
        let moved = unsafe { wrapped::<Realloc>(&WRAPPED[2])(context, *object, size) };
        *object = if moved.is_null() { *object } else { moved };
        !moved.is_null()
    });
    local().countdown.set(countdown);
    is_moved
}
