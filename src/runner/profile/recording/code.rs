//! The call stacks of a profile, and the code that they run through.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use serde::{Deserialize, Serialize};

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
    /// Innermost frame first, starting with the caller of `malloc`. Never empty.
    pub stacks: Vec<Vec<FrameId>>,
    /// Whether the reader wants installed packages to count as their own code.
    #[serde(skip)]
    pub shows_packages: bool,
}

impl Code {
    /// Every call of a stack, inlined ones included, innermost first.
    pub fn places_of(&self, stack: StackId) -> impl DoubleEndedIterator<Item = &Place> + Clone {
        self.stacks[stack as usize].iter().flat_map(|&frame| &self.frames[frame as usize].places)
    }

    /// The names of the modules that have frames but could not be read.
    pub fn unread_modules(&self) -> Vec<&str> {
        let used: BTreeSet<_> = self.frames.iter().filter_map(|frame| frame.module).collect();
        let modules = used.into_iter().map(|id| &self.modules[id as usize]);
        // The kernel's own module has no path.
        let unread = modules.filter(|it| it.naming == Naming::Nothing && it.path.contains('/'));
        unread.map(Module::file_name).collect()
    }
}

/// An executable or a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    /// In lower-case hexadecimal; empty if it has none.
    pub build_id: String,
    pub naming: Naming,
}

impl Module {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it stands for the code that a runtime generated, and is that runtime's list of it.
    pub fn is_perf_map(&self) -> bool {
        self.file_name().starts_with("perf-") && self.path.ends_with(".map")
    }
}

/// Where a module's names came from, poorest first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Naming {
    /// The file had gone, or had another build ID.
    #[default]
    Nothing,
    Exports,
    Symbols,
    DebugInfo,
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

impl Function {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub module: Option<ModuleId>,
    /// An address inside the call, less the module's load bias.
    pub address: u64,
    /// Innermost first: all but the last were inlined. Never empty.
    pub places: Vec<Place>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub function: FunctionId,
    /// Zero if unknown.
    pub line: u32,
}

/// A frame as the recorder gives it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum RawFrame {
    /// Its module and [`Frame::address`]: the return address less one, less the load bias.
    Native(Option<ModuleId>, u64),
    /// An interpreter's, which comes with its name.
    Interpreted { function: FunctionId, line: u32 },
}

impl From<(Option<ModuleId>, u64)> for RawFrame {
    fn from((module, address): (Option<ModuleId>, u64)) -> Self {
        Self::Native(module, address)
    }
}

/// Gathers raw stacks, keeping one copy of each.
#[derive(Default)]
pub struct CodeBuilder {
    modules: Interner<Module>,
    functions: Interner<Function>,
    frames: Interner<RawFrame>,
    stacks: Interner<Vec<FrameId>>,
}

impl CodeBuilder {
    /// `build_id` is that of the loaded image. A file that has another one gives no names.
    pub fn module(&mut self, path: &str, build_id: &[u8]) -> ModuleId {
        let (path, build_id) = (path.to_owned(), hexadecimal(build_id));
        self.modules.intern(Module { path, build_id, naming: Naming::Nothing })
    }

    pub fn function(&mut self, function: Function) -> FunctionId {
        self.functions.intern(function)
    }

    /// Takes frames innermost first.
    pub fn stack(&mut self, frames: impl IntoIterator<Item = impl Into<RawFrame>>) -> StackId {
        let mut stack: Vec<_> =
            frames.into_iter().map(|it| self.frames.intern(it.into())).collect();
        if stack.is_empty() {
            stack.push(self.frames.intern(RawFrame::Native(None, 0)));
        }
        self.stacks.intern(stack)
    }

    /// Its native frames have no names yet.
    pub(super) fn finish(self) -> Code {
        let frame = |raw| match raw {
            RawFrame::Native(module, address) => Frame { module, address, places: Vec::new() },
            RawFrame::Interpreted { function, line } => {
                Frame { places: vec![Place { function, line }], ..Frame::default() }
            }
        };
        Code {
            modules: self.modules.into_values(),
            functions: self.functions.into_values(),
            frames: self.frames.into_values().into_iter().map(frame).collect(),
            stacks: self.stacks.into_values(),
            shows_packages: false,
        }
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
