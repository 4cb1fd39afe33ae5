//! glibc's functions for thread keys, wherever it keeps them.
//!
//! Before version 2.34 that is libpthread. Importing from it would load it into every program, and
//! its constructor would take the shim's place as the first.

use core::mem::transmute;
use core::ops::ControlFlow;

use super::elf::{self, Object};
use super::search_order;
use crate::shim::os::thread::{CreateKey, KeyFunctions, SetKey};

/// Nothing if the process cannot start a thread yet.
pub fn find() -> Option<KeyFunctions> {
    search_order::glibc().and_then(defined_by).or_else(in_libpthread)
}

/// Once loaded, it stays.
fn in_libpthread() -> Option<KeyFunctions> {
    let mut found = None;
    elf::each_object(|object| {
        if object.symbols().is_some_and(|it| it.library_name() == Some(c"libpthread.so.0")) {
            found = defined_by(object);
        }
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}

fn defined_by(object: Object) -> Option<KeyFunctions> {
    let symbols = object.symbols()?;
    let create = symbols.function(c"pthread_key_create")?;
    let set = symbols.function(c"pthread_setspecific")?;
    // SAFETY: these are the two functions' types in glibc.
    Some(unsafe { (transmute::<usize, CreateKey>(create), transmute::<usize, SetKey>(set)) })
}
