//! The calls of a stack that its reader wrote, without the libraries and runtimes between them.

use super::origin::{Origin, origin, path_in_package};
use super::{Code, Frame, Function, StackId, wrappers};

/// What the JVM calls every method that it has not compiled.
const JAVA_INTERPRETER: &str = "Interpreter";
const PYTHON_IMPORT: &str = "_find_and_load";
const UNNAMED_METHOD: &str = "[a Java method that is not compiled yet]";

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

    /// Such as `orders.c:12` or `pandas/core/take.py:167`; empty if unknown.
    pub fn location(&self) -> String {
        match (path_in_package(self.file).unwrap_or(self.file_name()), self.line) {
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
        let mut highest = all.iter().map(|&(_, origin)| origin).max().unwrap_or(Origin::Runtime);
        // The JDK is seldom to blame, and the user's method may be the one without a name.
        let unnamed = all.iter_mut().find(|(call, _)| call.name == JAVA_INTERPRETER);
        if let Some(unnamed) = unnamed.filter(|_| highest < Origin::Script) {
            (*unnamed, highest) =
                ((Call { name: UNNAMED_METHOD, ..unnamed.0 }, Origin::Script), Origin::Script);
        }
        if highest >= Origin::StandardLibrary {
            let first = all.iter().position(|&(_, origin)| origin == highest).unwrap_or(0);
            // A decorator's closure stands between the line and what it meant to call.
            let is_telling = |call: &Call| !call.is_nameless() && !call.name.contains("<locals>");
            let callee = all[..first]
                .iter()
                .rfind(|(call, origin)| *origin != Origin::Runtime && is_telling(call));
            let callee = callee
                .map(|(call, _)| if call.name == PYTHON_IMPORT { "import" } else { call.name });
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
        assert_eq!(told(&python), "<module> in serve");
        assert_eq!(told(&python[..4]), "handle in loads");
        assert_eq!(told(&python[..2]), "loads in scan_once");
        let java = ["libjvm.so|os::malloc|", "perf-1.map|Interpreter|", "perf-1.map|Shop.main|"];
        assert_eq!(told(&java), "Shop.main in os::malloc");
        let handler = [
            "perf-1.map|java.util.zip.Deflater.<init>|",
            java[1],
            "perf-1.map|com.sun.net.httpserver.Filter$Chain.doFilter|",
        ];
        assert_eq!(told(&handler), format!("{UNNAMED_METHOD} in java.util.zip.Deflater.<init>"));
    }

    #[test]
    fn installed_packages_are_libraries_and_keep_their_paths() {
        let files = [
            ("/venv/lib/python3.12/site-packages/pandas/core/take.py", "pandas/core/take.py:7"),
            (
                "/usr/lib/python3/dist-packages/numpy/core/shape_base.py",
                "numpy/core/shape_base.py:7",
            ),
            ("/srv/node_modules/a/node_modules/pg/lib/client.js", "pg/lib/client.js:7"),
            ("/srv/vendor/bundle/ruby/3.3.0/gems/rack-3.0.8/lib/rack/utils.rb", "rack/utils.rb:7"),
            ("/usr/lib/ruby/vendor_ruby/sinatra/base.rb", "sinatra/base.rb:7"),
        ];
        for (file, location) in files {
            let frames = [&format!("|inner|{file}"), "|work|/srv/app", "|<module>|/venv/bin/serve"];
            assert_eq!(told(&frames), "work in inner");
            assert_eq!(told(&[frames[0], frames[2]]), "inner;<module>");
            assert_eq!(Call { name: "inner", file, line: 7 }.location(), location);
        }
    }
}
