//! Interpreters whose frames take the place of their own C frames in a stack.

pub mod python;
pub mod ruby;

use core::ops::{ControlFlow, Range};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use super::tables::memory;
use super::unwind::Image;
use crate::protocol::profile::script::Gap;
use crate::shim::loader::elf::{self, Object, Symbols};

static GAPS: AtomicU64 = AtomicU64::new(0);

pub trait Runtime: Sized + Sync + 'static {
    type Frames<'a>: Frames;

    /// A function that every version of it has.
    fn landmark(object: &Object) -> Option<Range<usize>>;

    fn read(image: &Image, landmark: Range<usize>) -> Result<Self, Gap>;

    /// None for code outside it.
    fn role_of(&self, pc: usize) -> Option<Role>;

    /// None if the calling thread is running no script, or its frames cannot be read now.
    ///
    /// # Safety
    /// The result is dropped before the thread goes back to the interpreter. Unless `is_unsure`, the
    /// interpreter has called the current code, and neither a signal nor the loader has come between.
    unsafe fn frames(&self, is_unsure: bool) -> Option<Self::Frames<'_>>;
}

/// What a native frame of the interpreter's stands for in a stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Itself,
    Nothing,
    NextGroup,
    /// All the script's frames, after which the stack ends.
    Rest,
}

/// The calling thread's frames.
pub trait Frames {
    fn is_done(&self) -> bool;

    /// Visits those that the next call of the evaluator runs, innermost first, for as long as `visit`
    /// returns true.
    fn visit_next_group(&mut self, visit: impl FnMut(&Call) -> bool);
}

/// A function that is running, and how far it has come.
pub struct Call<'a> {
    pub name: Text<'a>,
    pub file: Text<'a>,
    /// Together these decide the line, which may be slow to work out.
    pub position: (&'a [u8], [u64; 2]),
    pub line: &'a dyn Fn() -> u32,
}

#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub bytes: &'a [u8],
    /// Bytes to a character: 1, 2 or 4, or else [`crate::protocol::profile::script::UTF_8`].
    pub width: usize,
    /// The interpreter's own, if it has one at hand.
    pub hash: Option<u64>,
}

/// The process's interpreter of one language.
pub struct Found<R> {
    latest: AtomicPtr<R>,
    landmark: AtomicUsize,
    /// Whether it has been seen since a library was last unloaded.
    is_loaded: AtomicBool,
}

impl<R: Runtime> Found<R> {
    const fn none() -> Self {
        let latest = AtomicPtr::new(core::ptr::null_mut());
        Self { latest, landmark: AtomicUsize::new(0), is_loaded: AtomicBool::new(false) }
    }

    #[inline(always)]
    pub fn loaded(&self) -> Option<&'static R> {
        if self.is_loaded.load(Acquire) { self.latest() } else { None }
    }

    /// For code that the interpreter itself has called, which shows that it is still loaded.
    pub fn latest(&self) -> Option<&'static R> {
        // SAFETY: the pointer is null or came from `memory::keep`, and a runtime never changes.
        unsafe { self.latest.load(Acquire).as_ref() }
    }

    fn look_in(&self, image: &Image) {
        let Some(landmark) = R::landmark(&image.object()).filter(|_| self.loaded().is_none())
        else {
            return;
        };
        let start = landmark.start;
        if self.landmark.load(Relaxed) != start {
            match R::read(image, landmark).map(memory::keep) {
                Ok(Some(found)) => {
                    self.latest.store(core::ptr::from_ref(found).cast_mut(), Release)
                }
                Ok(None) => return,
                Err(gap) => return note(gap),
            }
            self.landmark.store(start, Relaxed);
        }
        self.is_loaded.store(true, Release);
    }
}

/// An address in the first interpreter among the modules. Call this only at load.
pub fn first_landmark() -> Option<usize> {
    let mut found = None;
    elf::each_object(|object| {
        found = python::Interpreter::landmark(&object).or_else(|| ruby::Ruby::landmark(&object));
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found.map(|landmark| landmark.start)
}

/// Looks for an interpreter in a module. Only the holder of the sampler's lock may call this.
///
/// # Safety
/// [`forget`] is called when the module is unloaded.
#[inline(never)]
pub unsafe fn look_in(image: &Image) {
    python::FOUND.look_in(image);
    ruby::FOUND.look_in(image);
}

#[inline(always)]
pub fn is_any_loaded() -> bool {
    python::FOUND.is_loaded.load(Acquire) | ruby::FOUND.is_loaded.load(Acquire)
}

pub fn forget() {
    python::FOUND.is_loaded.store(false, Release);
    ruby::FOUND.is_loaded.store(false, Release);
}

pub fn note(gap: Gap) {
    GAPS.fetch_or(gap as u64, Relaxed);
}

pub fn forget_gaps() {
    GAPS.store(0, Relaxed);
}

/// All that has been [noted](note) for this profile.
pub fn gaps() -> u64 {
    GAPS.load(Relaxed)
}

/// Where the code of an exported function lies.
fn extent_of(object: &Object, name: &core::ffi::CStr) -> Option<Range<usize>> {
    // SAFETY: `find` gives an entry of the table.
    let symbol = unsafe { object.symbols()?.find(name)?.read() };
    let start = object.bias.wrapping_add(symbol.st_value as usize);
    Some(start..start.saturating_add(symbol.st_size as usize))
}

/// # Safety
/// `F` is a pointer to a function with that symbol's signature, or to a variable of its type.
unsafe fn export<F>(symbols: &Symbols, name: &core::ffi::CStr) -> Option<F> {
    let address = symbols.function(name)?;
    // SAFETY: the caller vouches for the type.
    Some(unsafe { core::mem::transmute_copy(&address) })
}
