//! The calls of a stack that its reader wrote, without the libraries and runtimes between them.

use super::{Code, Frame, Function, StackId, wrappers};

/// The C and C++ runtimes, by the start of their files' names.
const RUNTIMES: [&str; 9] = [
    "libc.so",
    "libc-2.",
    "libpthread",
    "libdl.so",
    "ld-linux",
    "ld-2.",
    "libstdc++",
    "libc++",
    "libgcc_s",
];

/// A function, and the line from which it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Call<'a> {
    pub name: &'a str,
    pub file: &'a str,
    /// Zero if unknown.
    pub line: u32,
}

impl<'a> Call<'a> {
    pub fn file_name(&self) -> &'a str {
        self.file.rsplit('/').next().unwrap_or_default()
    }

    /// Such as `orders.c:12`; empty if unknown.
    pub fn location(&self) -> String {
        match (self.file_name(), self.line) {
            (file, 0) | (file @ "", _) => file.to_owned(),
            (file, line) => format!("{file}:{line}"),
        }
    }

    /// What another build of the program has in common with this one.
    pub fn without_line(self) -> Self {
        Self { name: self.name, file: self.file_name(), line: 0 }
    }

    pub fn is_nameless(&self) -> bool {
        self.name.contains("+0x")
    }
}

pub struct Trace<'a> {
    /// Innermost first, and never empty.
    pub calls: Vec<Call<'a>>,
    /// What the first of them calls, if it is a script's and calls a library.
    pub callee: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Runtime,
    Native,
    ScriptLibrary,
    Script,
}

pub struct Tracer<'a> {
    code: &'a Code,
    /// For each place of each frame.
    origins: Vec<Vec<Origin>>,
}

impl<'a> Tracer<'a> {
    pub fn new(code: &'a Code) -> Self {
        let origins = |frame: &Frame| {
            let functions = frame.places.iter().map(|it| &code.functions[it.function as usize]);
            functions.map(|function| origin(code, frame, function)).collect()
        };
        Self { code, origins: code.frames.iter().map(origins).collect() }
    }

    /// A stack with any of a script's frames is told by those.
    pub fn trace(&self, stack: StackId) -> Trace<'a> {
        let frames = self.code.stacks[stack as usize].iter();
        let origins = frames.flat_map(|&frame| &self.origins[frame as usize]).copied();
        let mut all: Vec<_> = self.code.calls_of(stack).zip(origins).collect();
        let highest = all.iter().map(|&(_, origin)| origin).max().unwrap_or(Origin::Runtime);
        if highest >= Origin::ScriptLibrary {
            let first = all.iter().position(|&(_, origin)| origin == highest).unwrap_or(0);
            let callee = all[..first]
                .iter()
                .rfind(|(call, origin)| *origin != Origin::Runtime && !call.is_nameless());
            let callee = callee.map(|(call, _)| call.name);
            all.retain(|&(_, origin)| origin == highest);
            return Trace { calls: all.into_iter().map(|(call, _)| call).collect(), callee };
        }
        let names: Vec<_> = all.iter().map(|(call, _)| call.name).collect();
        all.truncate(before_startup(&names));
        if all.iter().any(|&(_, origin)| origin == Origin::Native) {
            all.retain(|&(_, origin)| origin == Origin::Native);
        }
        let mut calls: Vec<_> = all.into_iter().map(|(call, _)| call).collect();
        calls.drain(..wrappers::count(&calls.iter().map(|call| call.name).collect::<Vec<_>>()));
        Trace { calls, callee: None }
    }
}

impl Code {
    /// Every call of a stack, inlined ones included, innermost first.
    pub fn calls_of(&self, stack: StackId) -> impl DoubleEndedIterator<Item = Call<'_>> {
        self.places_of(stack).map(|place| {
            let Function { name, file, .. } = &self.functions[place.function as usize];
            Call { name, file, line: place.line }
        })
    }
}

/// How many functions lie inside the code that starts every program or thread.
fn before_startup(names: &[&str]) -> usize {
    let is_startup = |name: &&str| {
        name.starts_with("__libc_start_") || ["start_thread", "_start"].contains(name)
    };
    let after_main = names.iter().rposition(|&name| name == "main").map(|main| main + 1);
    after_main.or(names.iter().position(is_startup).filter(|&end| end > 0)).unwrap_or(names.len())
}

fn origin(code: &Code, frame: &Frame, Function { name, file, .. }: &Function) -> Origin {
    let module = frame.module.map(|id| &code.modules[id as usize]);
    if let Some(module) = module.filter(|module| !module.is_perf_map()) {
        let is_runtime = RUNTIMES.iter().any(|start| module.file_name().starts_with(start));
        return if is_runtime || is_library(name, file) { Origin::Runtime } else { Origin::Native };
    }
    // Java's methods have no file. Neither have a runtime's own stubs, which have no class.
    if file.is_empty() && (!name.contains('.') || name.contains([' ', ':'])) {
        return Origin::Runtime;
    }
    let in_python = ["/lib/python3", "/lib64/python3"].iter().any(|folder| file.contains(folder));
    let is_standard = (in_python && !file.contains("-packages/"))
        || ["<frozen ", "node:"].iter().any(|start| file.starts_with(start))
        || ["java.", "javax.", "jdk.", "sun."].iter().any(|start| name.starts_with(start));
    if is_standard { Origin::ScriptLibrary } else { Origin::Script }
}

/// What is compiled into a program from the standard libraries of C++ and Rust, the runtimes of Go
/// and V8, and the system's headers.
fn is_library(name: &str, file: &str) -> bool {
    let name = name.trim_start_matches(['<', '&']);
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let may_be = |extension| file.is_empty() || file.ends_with(extension);
    let rust = ["alloc::", "core::", "hashbrown::", "T as alloc::", "str as alloc::"];
    starts(&["operator new", "std::", "__gnu_cxx::", "__rust_", "__rustc::", "__rdl_", "__rg_"])
        || (starts(&rust) && may_be(".rs"))
        || starts(&["runtime.", "_cgo_", "Builtins_"])
        || name.contains("._Cfunc_")
        || name.contains("._cgo_")
        // Inlined templates can lack their namespace.
        || file.contains("/include/c++/")
        || file.starts_with("/usr/include/")
        || file.starts_with("/rustc/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::profile::recording::{Module, Place};

    /// Takes frames innermost first, each `MODULE|NAME|FILE`, and without a module a script's.
    fn told(frames: &[&str]) -> String {
        let mut code = Code::default();
        for (id, text) in (0..).zip(frames) {
            let [path, name, file] = text.split('|').collect::<Vec<_>>()[..] else { panic!() };
            code.modules.push(Module { path: path.into(), ..Module::default() });
            code.functions.push(Function { file: file.into(), ..Function::named(name) });
            let (module, places) =
                ((!path.is_empty()).then_some(id), vec![Place { function: id, line: 1 }]);
            code.frames.push(Frame { module, address: 0, places });
        }
        code.stacks.push((0..frames.len() as u32).collect());
        let Trace { calls, callee } = Tracer::new(&code).trace(0);
        let names: Vec<_> = calls.iter().map(|call| call.name).collect();
        names.join(";") + &callee.map(|name| format!(" in {name}")).unwrap_or_default()
    }

    #[test]
    fn libraries_are_left_out_wherever_they_stand() {
        let cpp = [
            "libstdc++.so.6|libstdc++.so.6+0x10|",
            "app|allocate|/usr/include/c++/12/bits/new_allocator.h",
            "app|core::parse|parse.cpp",
            "app|std::function<void ()>::operator()|",
            "app|main|main.cpp",
            "libc.so.6|__libc_start_main|",
        ];
        assert_eq!(told(&cpp), "core::parse;main");
        assert_eq!(told(&["libc.so.6|_IO_file_doallocate|", "app|greet|"]), "greet");
        let rust = [
            "app|__rust_alloc|",
            "app|<alloc::vec::Vec<T> as core::clone::Clone>::clone|",
            "app|work|",
        ];
        assert_eq!(told(&rust), "work");
    }

    #[test]
    fn a_stack_of_nothing_but_libraries_is_kept() {
        let frames = ["libc.so.6|tcache_init|", "libc.so.6|start_thread|", "libc.so.6|clone3|"];
        assert_eq!(told(&frames), "tcache_init");
    }

    #[test]
    fn a_script_leads_with_its_own_line() {
        let python = [
            "_json.so|scan_once|",
            "|loads|/usr/lib/python3.11/json/__init__.py",
            "|handle|/opt/lib/python3.11/site-packages/shop.py",
            "|serve|/usr/lib/python3.11/socketserver.py",
            "|<module>|/srv/app.py",
        ];
        assert_eq!(told(&python), "handle;<module> in loads");
        assert_eq!(told(&python[..2]), "loads in scan_once");
        let java = ["libjvm.so|os::malloc|", "perf-1.map|Interpreter|", "perf-1.map|Shop.main|"];
        assert_eq!(told(&java), "Shop.main in os::malloc");
    }
}
