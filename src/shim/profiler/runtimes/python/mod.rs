//! CPython, if the process holds one: finding it, and reading the calling thread's frames.

mod frames;
mod interpreter;
mod layout;
mod lines;

pub use interpreter::{Allocator, ArenaAllocator, Interpreter};

use core::ops::Range;

use super::{Found, Role, Runtime, extent_of};
use crate::protocol::profile::script::Gap;
use crate::shim::loader::elf::Object;
use crate::shim::profiler::unwind::Image;

pub static FOUND: Found<Interpreter> = Found::none();

/// Call this before memory of the interpreter's may be unmapped.
#[inline(always)]
pub fn wait_for_readers() {
    frames::wait_for_readers(|| FOUND.loaded());
}

impl Runtime for Interpreter {
    type Frames<'a> = frames::Frames<'a>;

    /// The function that runs bytecode.
    fn landmark(object: &Object) -> Option<Range<usize>> {
        extent_of(object, c"_PyEval_EvalFrameDefault")
            .or_else(|| extent_of(object, c"PyEval_EvalFrameEx"))
    }

    fn read(image: &Image, evaluator: Range<usize>) -> Result<Self, Gap> {
        Self::in_image(image, evaluator)
    }

    fn role_of(&self, pc: usize) -> Option<Role> {
        self.contains(pc).then(|| match self.is_whole_module {
            _ if self.evaluates_at(pc) => Role::NextGroup,
            true => Role::Nothing,
            false => Role::Itself,
        })
    }

    unsafe fn frames(&self, is_unsure: bool) -> Option<Self::Frames<'_>> {
        // SAFETY: passed on to the caller.
        unsafe { frames::Frames::of_this_thread(self, is_unsure) }
    }
}
