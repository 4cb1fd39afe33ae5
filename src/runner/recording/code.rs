//! The call stacks of a profile, and the code that they run through.

use std::collections::HashMap;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use super::Symbolizer;

pub type ModuleId = u32;
pub type FunctionId = u32;
pub type FrameId = u32;
pub type StackId = u32;

/// Tables that all processes share. Each ID is an index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub modules: Vec<Module>,
    pub functions: Vec<Function>,
    pub frames: Vec<Frame>,
    /// Innermost frame first, starting with the caller of `malloc`.
    pub stacks: Vec<Vec<FrameId>>,
}

/// An executable or a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    /// In lower-case hexadecimal; empty if it has none.
    pub build_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// Demangled and without parameters, or `module+0xSTART` if it has no name.
    pub name: String,
    /// The mangled name; empty unless it differs.
    pub symbol: String,
    /// The source file; empty if unknown.
    pub file: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub module: Option<ModuleId>,
    /// An address inside the call, less the module's load bias.
    pub address: u64,
    /// Innermost first: all but the last were inlined. Never empty.
    pub places: Vec<Place>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub function: FunctionId,
    /// Zero if unknown.
    pub line: u32,
}

/// Gathers raw stacks, keeping one copy of each.
#[derive(Default)]
pub struct CodeBuilder {
    modules: Interner<Module>,
    frames: Interner<(Option<ModuleId>, u64)>,
    stacks: Interner<Vec<FrameId>>,
}

impl CodeBuilder {
    /// `build_id` is that of the loaded image. A file that has another one gives no names.
    pub fn module(&mut self, path: &str, build_id: &[u8]) -> ModuleId {
        self.modules.intern(Module { path: path.to_owned(), build_id: hexadecimal(build_id) })
    }

    /// Takes frames innermost first, each as its module and [`Frame::address`]: that is, the
    /// return address less one, less the load bias.
    pub fn stack(&mut self, frames: impl IntoIterator<Item = (Option<ModuleId>, u64)>) -> StackId {
        let stack = frames.into_iter().map(|frame| self.frames.intern(frame)).collect();
        self.stacks.intern(stack)
    }

    pub fn symbolize(self, symbolizer: &mut Symbolizer) -> Code {
        let mut code = Code {
            modules: self.modules.into_values(),
            functions: Vec::new(),
            frames: (self.frames.into_values().into_iter())
                .map(|(module, address)| Frame { module, address, places: Vec::new() })
                .collect(),
            stacks: self.stacks.into_values(),
        };
        symbolizer.name_frames(&mut code);
        code
    }
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Numbers distinct values in the order in which they first come.
pub struct Interner<T>(HashMap<T, u32>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Eq + Hash> Interner<T> {
    pub fn intern(&mut self, value: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(value).or_insert(next)
    }

    pub fn into_values(self) -> Vec<T> {
        let mut numbered: Vec<_> = self.0.into_iter().collect();
        numbered.sort_unstable_by_key(|&(_, id)| id);
        numbered.into_iter().map(|(value, _)| value).collect()
    }
}
