//! Whose code a frame is in: the user's, a library's or a runtime's.

use super::{Code, Frame, Function};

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
/// Where Python's, Node's and Ruby's packages are installed.
const PACKAGE_FOLDERS: [&str; 5] =
    ["/site-packages/", "/dist-packages/", "/node_modules/", "/vendor_ruby/", "/site_ruby/"];
const STANDARD_FOLDERS: [&str; 4] =
    ["/lib/python3", "/lib64/python3", "/lib/ruby/", "/usr/share/ruby/"];
/// Any other name in angle brackets is that of code which a runtime or a library has made.
const TYPED_IN: [&str; 4] = ["<string>", "<stdin>", "<ipython-input", "<python-input"];
const JDK: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
/// A method's name does not say which jar it came from.
const JAVA_LIBRARIES: [&str; 9] = [
    "org.apache.",
    "org.springframework.",
    "org.eclipse.",
    "io.netty.",
    "com.google.",
    "com.fasterxml.",
    "jakarta.",
    "kotlin.",
    "scala.",
];
const TOP_LEVEL: [&str; 3] = ["<module>", "<main>", "<top (required)>"];

/// A stack is told by the highest that it has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Runtime,
    Native,
    StandardLibrary,
    Package,
    Script,
}

pub fn origin(code: &Code, frame: &Frame, Function { name, file, .. }: &Function) -> Origin {
    let module = frame.module.map(|id| &code.modules[id as usize]);
    if let Some(module) = module.filter(|module| !module.is_perf_map()) {
        let is_runtime = RUNTIMES.iter().any(|start| module.file_name().starts_with(start));
        return if is_runtime || is_library(name, file) { Origin::Runtime } else { Origin::Native };
    }
    let starts = |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    // Java's methods have no file. Neither have a runtime's own stubs, which have no class.
    if file.is_empty() && (!name.contains('.') || name.contains([' ', ':'])) {
        Origin::Runtime
    } else if path_in_package(file).is_some()
        || is_launcher(name, file)
        || starts(name, &JAVA_LIBRARIES)
    {
        if code.shows_packages { Origin::Script } else { Origin::Package }
    } else if STANDARD_FOLDERS.iter().any(|folder| file.contains(folder))
        || (starts(file, &["<", "node:"]) && !starts(file, &TYPED_IN))
        || starts(name, &JDK)
    {
        Origin::StandardLibrary
    } else {
        Origin::Script
    }
}

/// Such as `pandas/core/take.py`, for a file of an installed package.
pub fn path_in_package(file: &str) -> Option<&str> {
    let in_gem = || Some(file.rsplit_once("/gems/")?.1.split_once("/lib/")?.1);
    PACKAGE_FOLDERS.iter().find_map(|folder| Some(file.rsplit_once(folder)?.1)).or_else(in_gem)
}

/// A command that a package installed, such as `bin/gunicorn`, is at the root of every stack.
fn is_launcher(name: &str, file: &str) -> bool {
    let Some((folder, file_name)) = file.rsplit_once('/') else { return false };
    let is_command =
        matches!(folder.rsplit('/').next(), Some("bin" | "exe")) && !file_name.contains('.');
    is_command && TOP_LEVEL.contains(&name)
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
