//! Walking the calling thread's stack by `.eh_frame`, which stripped binaries keep.
//!
//! The tables are read once for each return address. After that a frame costs one look into a
//! cache and one or two words of the stack.

mod cache;
mod cold_part;
mod eh_frame;
mod image;
mod link_map;
mod module_files;
mod modules;
mod recent;
mod registers;
mod row;
mod rule;
mod stack;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub use cache::{Cache, Known};
pub use cold_part::cold_part;
pub use image::Image;
use modules::Modules;
pub use recent::{RecentStacks, Summary};
pub use registers::{Registers, capture};
use rule::Rule;
use stack::Stack;

use crate::protocol::profile::{Frame, MAX_DEPTH};
use crate::shim::os::thread_state::StackBounds;
use crate::shim::os::{futex, sys};
use crate::shim::profiler::tables::shared::Shared;

/// Marks the shim's own frames, which no stack shows.
const OWN: Frame = Frame(u64::MAX);
/// Frames that are left out take steps too.
const MAX_STEPS: usize = 16 * MAX_DEPTH;

/// A frame as a walk meets it.
#[derive(Clone, Copy)]
pub struct Step {
    pub frame: Frame,
    pub pc: usize,
    /// Whether a signal interrupted the next frame.
    pub is_signal: bool,
}

/// The address of the main thread's bounds.
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
static LOADER: AtomicUsize = AtomicUsize::new(0);

/// Call this at load, with the main thread's `bounds`.
pub fn note_start_up(bounds: &StackBounds) {
    MAIN_THREAD.store(address(bounds), Relaxed);
    LOADER.store(sys::auxiliary(libc::AT_BASE), Relaxed);
    link_map::note_start_up();
}

/// It may take a little more for the loader, but never less.
#[inline(always)]
pub fn is_in_loader(pc: usize) -> bool {
    const MOST_BYTES: usize = 256 << 10;
    pc.wrapping_sub(LOADER.load(Relaxed)) < MOST_BYTES
}

/// The half that needs no lock.
pub struct Walker {
    cache: Cache,
    main_thread: usize,
    main_stack_top: usize,
}

/// The half that the sampler's lock guards.
pub struct CfiResolver {
    modules: Modules,
}

impl Walker {
    pub fn new(cache_bits: u32) -> Option<Self> {
        // These bytes lie above the first frame.
        let main_stack_top = sys::auxiliary(libc::AT_RANDOM);
        Some(Self {
            cache: Cache::new(cache_bits)?,
            main_thread: MAIN_THREAD.load(Relaxed),
            main_stack_top,
        })
    }

    /// Visits the frames from `start` outwards, for as long as `visit` returns true. That frame
    /// must not have returned. Returns whether the walk reached the thread's first frame.
    #[inline(always)]
    pub fn walk<C>(
        &self,
        start: Registers,
        bounds: &StackBounds,
        context: &mut C,
        mut resolve: impl FnMut(&mut C, usize) -> Known,
        mut visit: impl FnMut(&mut C, Step) -> bool,
    ) -> bool {
        let mut stack = self.stack(start, bounds);
        let (mut registers, mut previous, mut follows_go) = (start, OWN, false);
        for _ in 0..MAX_STEPS {
            let pc = registers.pc;
            let Known { frame, rule } = self.cache.get(pc).unwrap_or_else(|| resolve(context, pc));
            // Generated code never calls Go, so the frame pointer was stale.
            if follows_go && frame.module().is_none() {
                return false;
            }
            follows_go = rule.flags & Rule::ANY_STACK != 0;
            if frame != OWN && (frame != Frame::UNKNOWN || previous != Frame::UNKNOWN) {
                if !visit(context, Step { frame, pc, is_signal: rule.flags & Rule::SIGNAL != 0 }) {
                    return false;
                }
                previous = frame;
            }
            match rule.step(registers, &mut stack) {
                Some(caller) => registers = caller,
                None => return rule.flags & Rule::OUTERMOST != 0,
            }
        }
        false
    }

    /// What `walk` gives for this stack, which it may have given before.
    #[inline(always)]
    pub fn recall_or(
        &self,
        recent: &RecentStacks,
        start: Registers,
        bounds: &StackBounds,
        walk: impl FnOnce() -> Summary,
    ) -> Summary {
        recent.find(&self.cache, start, &self.stack(start, bounds)).unwrap_or_else(|| {
            let summary = walk();
            recent.offer(&self.cache, start, self.stack(start, bounds), summary);
            summary
        })
    }

    #[inline(always)]
    fn stack(&self, start: Registers, bounds: &StackBounds) -> Stack {
        // glibc puts a new thread's local storage at the top of its stack.
        let thread = address(bounds);
        let top = if thread == self.main_thread { self.main_stack_top } else { thread };
        Stack::new(start.sp, top, bounds)
    }
}

fn address(bounds: &StackBounds) -> usize {
    core::ptr::from_ref(bounds).addr()
}

impl CfiResolver {
    pub fn new(shared: &'static Shared) -> Option<Self> {
        Some(Self { modules: Modules::new(shared)? })
    }

    /// Shows `examine` the module, if its unloading will be noticed.
    ///
    /// # Safety
    /// Once `watch` returns true for a block, it is not released before [`CfiResolver::forget`] has run.
    /// `pc` comes from this thread's stack, whose frames keep their libraries loaded.
    pub unsafe fn resolve(
        &mut self,
        walker: &Walker,
        pc: usize,
        watch: impl FnMut(usize) -> bool,
        examine: impl FnOnce(&Image),
    ) -> Known {
        // SAFETY: the caller vouches for `watch`, and `forget` cannot run while we hold `self`.
        let module = unsafe { self.modules.at(pc, watch) };
        let listed = module.as_ref().and_then(|m| eh_frame::rule_at(pc, &m.image));
        let is_go = || module.as_ref().is_some_and(|m| m.image.object().has_go_code());
        let rule = listed.unwrap_or_else(|| if is_go() { Rule::GO } else { unlisted_rule(pc) });
        let can_remember = module.as_ref().is_none_or(|module| module.can_remember);
        module.as_ref().filter(|_| can_remember).inspect(|module| examine(&module.image));
        let frame = match module {
            Some(module) if module.code.contains(&(address as *const ()).addr()) => OWN,
            Some(module) => module.frame(pc),
            None => Frame::generated(pc as u64),
        };
        if can_remember {
            walker.cache.put(pc, Known { frame, rule });
        }
        Known { frame, rule }
    }

    /// For when a library has gone, and another may take its addresses.
    pub fn forget(&mut self, walker: &Walker) {
        self.modules.forget();
        walker.cache.clear();
    }
}

/// The address may be a guess, in memory that another thread is unmapping, so the kernel reads it.
fn unlisted_rule(pc: usize) -> Rule {
    let mut words = registers::SIGRETURN.as_chunks().0.iter().zip([1, 5]);
    let returns_from_signal = words
        .all(|(&word, offset)| futex::holds(pc.wrapping_add(offset), u32::from_ne_bytes(word)));
    if returns_from_signal { Rule::only(Rule::SIGNAL) } else { Rule::GUESS }
}
