//! Building the C and C++ programs that the tests run.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::{Run, command, source};

/// Builds support/programs/NAME.c.
pub fn program(name: &str) -> PathBuf {
    compile(&source(&format!("support/programs/{name}.c")), &[])
}

/// Builds one source file, unless an earlier run did. `flags` come last, so they can override the
/// usual ones and name libraries. The result has the source's name without its extension.
pub fn compile(file: &Path, flags: &[&str]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    let include = source("support/include");
    let headers = [headers_in(file.parent().unwrap()), headers_in(&include)];
    (fs::read(file).unwrap(), headers, flags, std::env::var_os("CC")).hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{:016x}", hasher.finish()));
    let output = folder.join(file.file_stem().unwrap());
    if output.exists() {
        return output;
    }
    fs::create_dir_all(&folder).unwrap();
    let (variable, compiler, language): (_, _, &[&str]) = match file.extension() {
        Some(extension) if extension == "cpp" => {
            ("CXX", "c++", &["-std=c++17", "-fno-allocation-dce"])
        }
        _ => ("CC", "cc", &["-std=gnu11"]),
    };
    // Tests run in parallel, and none may see half a file.
    let workspace = tempfile::tempdir_in(&folder).unwrap();
    let unfinished = workspace.path().join("output");
    command(std::env::var(variable).as_deref().unwrap_or(compiler))
        .args(language)
        .args(["-O1", "-Wall", "-fno-builtin", "-D_GNU_SOURCE", "-pthread", "-o"])
        .args([&unfinished, file])
        .arg("-I")
        .arg(include)
        .arg("-Wl,--as-needed")
        .args(flags)
        .arg("-ldl")
        .succeeds();
    // A link fails if another test got there first, where a rename would replace a running program.
    let _ = fs::hard_link(&unfinished, &output);
    output
}

fn headers_in(folder: &Path) -> Vec<Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let headers = paths.filter(|path| path.extension().is_some_and(|extension| extension == "h"));
    let mut contents: Vec<_> = headers.map(|path| fs::read(path).unwrap()).collect();
    contents.sort();
    contents
}
