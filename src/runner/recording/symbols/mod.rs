//! Giving names to addresses.

use super::code::Interner;
use super::{Code, Function, Place};

/// Keep one to name many profiles: it remembers what it has looked up.
#[derive(Default)]
pub struct Symbolizer {}

impl Symbolizer {
    pub fn name_frames(&mut self, code: &mut Code) {
        let mut functions = Interner::default();
        for frame in &mut code.frames {
            let path = frame.module.map_or("", |id| &code.modules[id as usize].path);
            let name = format!("{}+{:#x}", path.rsplit('/').next().unwrap_or(path), frame.address);
            let function = functions.intern(Function { name, ..Function::default() });
            frame.places = vec![Place { function, line: 0 }];
        }
        code.functions = functions.into_values();
    }
}
