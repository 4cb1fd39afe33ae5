//! An interpreter, as its exported symbols describe it.

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;

use super::layout::{self, Layout};
use crate::protocol::profile::script::Gap;
use crate::shim::loader::elf::Symbols;
use crate::shim::os::{sandbox, sys};
use crate::shim::profiler::runtimes::export;
use crate::shim::profiler::unwind::{self, Image};

/// `PyMemAllocatorEx`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Allocator {
    pub context: usize,
    /// `malloc`, `calloc`, `realloc` and `free`.
    pub functions: [usize; 4],
}

/// `PyObjectArenaAllocator`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ArenaAllocator {
    pub context: usize,
    pub allocate: usize,
    pub free: usize,
}

/// None of its functions takes the GIL, and each may be called before the interpreter starts.
pub struct Interpreter {
    pub(super) layout: Layout,
    code: Range<usize>,
    /// The function that runs bytecode, and the part of it that the compiler may have moved away.
    evaluator: [Range<usize>; 2],
    /// False if it is linked into a program with code of its own.
    pub is_whole_module: bool,
    pub(super) thread_state: extern "C" fn() -> usize,
    pub(super) is_finalizing: extern "C" fn() -> c_int,
    holds_gil: extern "C" fn() -> c_int,
    allocator_name: extern "C" fn() -> *const c_char,
    pub get_allocator: extern "C" fn(c_int, &mut Allocator),
    pub set_allocator: unsafe extern "C" fn(c_int, &Allocator),
    pub get_arena_allocator: extern "C" fn(&mut ArenaAllocator),
    pub set_arena_allocator: unsafe extern "C" fn(&ArenaAllocator),
}

impl Interpreter {
    pub fn in_image(image: &Image, evaluator: Range<usize>) -> Result<Self, Gap> {
        let symbols = image.object().symbols().ok_or(Gap::UnknownVersion)?;
        if symbols.find(c"_Py_MergeZeroLocalRefcount").is_some() {
            return Err(Gap::FreeThreaded);
        }
        if symbols.find(c"_Py_NegativeRefcount").is_some() {
            return Err(Gap::DebugBuild);
        }
        Self::of_release(image, &symbols, evaluator).ok_or(Gap::UnknownVersion)
    }

    fn of_release(image: &Image, symbols: &Symbols, evaluator: Range<usize>) -> Option<Self> {
        let layout = layout::of(minor_version(symbols)?)?;
        // SAFETY: each field has its function's signature in all the versions that have a layout.
        unsafe {
            Some(Self {
                layout,
                code: image.code_around(evaluator.start)?,
                evaluator: [unwind::cold_part(&evaluator, image).unwrap_or(0..0), evaluator],
                is_whole_module: is_only_python(symbols),
                thread_state: export(symbols, c"PyGILState_GetThisThreadState")?,
                is_finalizing: export(symbols, c"Py_IsFinalizing")
                    .or_else(|| export(symbols, c"_Py_IsFinalizing"))?,
                holds_gil: export(symbols, c"PyGILState_Check")?,
                allocator_name: export(symbols, c"_PyMem_GetCurrentAllocatorName")?,
                get_allocator: export(symbols, c"PyMem_GetAllocator")?,
                set_allocator: export(symbols, c"PyMem_SetAllocator")?,
                get_arena_allocator: export(symbols, c"PyObject_GetArenaAllocator")?,
                set_arena_allocator: export(symbols, c"PyObject_SetArenaAllocator")?,
            })
        }
    }

    pub fn contains(&self, pc: usize) -> bool {
        self.code.contains(&pc)
    }

    pub fn evaluates_at(&self, pc: usize) -> bool {
        self.evaluator.iter().any(|part| part.contains(&pc))
    }

    /// Whether the interpreter is running, and the calling thread holds the GIL.
    pub fn is_running_here(&self) -> bool {
        (self.is_finalizing)() == 0 && (self.thread_state)() != 0 && (self.holds_gil)() != 0
    }

    /// As `PYTHONMALLOC` spells it. None if anything has replaced or wrapped an allocator.
    pub fn allocator_name(&self) -> Option<&'static [u8]> {
        // SAFETY: the result is null or a string constant.
        unsafe { (self.allocator_name)().as_ref().map(|name| CStr::from_ptr(name).to_bytes()) }
    }
}

/// The X of Python 3.X. None for an alpha or beta, whose layout may not be final.
fn minor_version(symbols: &Symbols) -> Option<usize> {
    const RELEASE_CANDIDATE: u8 = 0xc0;
    if let Some(address) = symbols.function(c"Py_Version") {
        // SAFETY: this constant is an `unsigned long`.
        let [.., major, minor, _, level] = unsafe { *(address as *const u64) }.to_be_bytes();
        return (major == 3 && level >= RELEASE_CANDIDATE).then_some(minor.into());
    }
    // Before 3.11 only a function tells, and that needs a libc that has started.
    let first_exports = [(c"Py_NewRef", 10), (c"PyCMethod_New", 9)];
    first_exports.into_iter().find_map(|(name, minor)| symbols.find(name).and(Some(minor)))
}

#[inline(never)]
fn is_only_python(symbols: &Symbols) -> bool {
    if let Some(name) = symbols.library_name() {
        return name.to_bytes().starts_with(b"libpython");
    }
    let mut buffer = [0; 512];
    let path = sandbox::unless_filtered(|| sys::resolved_path(&mut buffer)).unwrap_or_default();
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    name.is_empty() || name.starts_with(b"python")
}
