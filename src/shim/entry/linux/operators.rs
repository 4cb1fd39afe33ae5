//! A shorter way from C++'s `new` and `delete` to the heap.
//!
//! The runtime's operators only call `malloc` and `free`, through one or two more tables. Exporting
//! our own would hide those of a library that replaces them, so references are redirected at load.

use core::ffi::CStr;
use core::mem::transmute;
use core::ops::ControlFlow;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::shim::heap::gate::{self, FastPath};
use crate::shim::heap::small;
use crate::shim::loader::elf::{self, Symbols};
use crate::shim::loader::{bindings, hooks, repoint};

const RUNTIMES: [&CStr; 3] = [c"libstdc++.so.6", c"libc++.so.1", c"libc++abi.so.1"];

/// `new` and `new[]`, then `delete` and `delete[]` without and with a size.
const OPERATORS: [&CStr; 6] = [c"_Znwm", c"_Znam", c"_ZdlPv", c"_ZdaPv", c"_ZdlPvm", c"_ZdaPvm"];

static RUNTIMES_NEW: AtomicUsize = AtomicUsize::new(0);

/// Call this only at load. It does nothing if any of the operators, `malloc` or `free` is replaced.
pub fn redirect() {
    let (mut free, mut has_redirected) = (None, false);
    elf::each_object(|object| {
        let Some(symbols) = object.symbols() else { return ControlFlow::Continue(()) };
        let defines = |names: &[&CStr]| names.iter().any(|name| symbols.find(name).is_some());
        if object.is_shim() {
            free = symbols.function(c"free");
        } else if defines(&OPERATORS) {
            has_redirected = free.and_then(|free| redirect_runtime(&symbols, free)).is_some();
            return ControlFlow::Break(());
        } else if free.is_none() && defines(&[c"malloc", c"free"]) {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    if has_redirected {
        hooks::watch_free();
    }
}

fn redirect_runtime(runtime: &Symbols, free: usize) -> Option<()> {
    RUNTIMES.contains(&runtime.library_name()?).then_some(())?;
    let new = new as *const () as usize;
    let targets = [new, new, free, free, free, free];
    let mut pairs = [(0, 0); 6];
    for ((pair, name), target) in pairs.iter_mut().zip(OPERATORS).zip(targets) {
        *pair = (runtime.function(name)?, target);
    }
    RUNTIMES_NEW.store(pairs[0].0, Relaxed);
    let names: [_; 6] = core::array::from_fn(|index| (OPERATORS[index], targets[index]));
    repoint::symbols_of(&runtime.object, names)?;
    // SAFETY: constructors run after relocation. Each target does what the operator does, and `free`
    // ignores a size in the second register.
    unsafe { bindings::replace(&pairs) };
    Some(())
}

/// All but the fast path is the runtime's: the new-handler, `bad_alloc` and a frame for the profiler.
#[unsafe(link_section = ".text.mishim.new")]
extern "C" fn new(size: usize) -> *mut u8 {
    if gate::admits_size(FastPath::Plain, size)
        // SAFETY: the gate admits only small sizes.
        && let Some((block, _)) = unsafe { small::take_admitted(size) }
    {
        return block;
    }
    // SAFETY: it was stored before anything could call this. The call is a jump, so an exception meets
    // no frame of ours.
    unsafe { transmute::<usize, extern "C" fn(usize) -> *mut u8>(RUNTIMES_NEW.load(Relaxed))(size) }
}
