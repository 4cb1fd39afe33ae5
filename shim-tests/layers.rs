//! The order of the source folders: each imports only those before it, and no modules form a cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex_lite::Regex;

const SHIM: &str = "os loader session mimalloc memory heap boost profiler zone entry";
const RUNNER: &str =
    "base binary os config preload inspect boost launch session profile measure commands";

type Module = Vec<String>;

fn read_modules(folder: &Path, module: &[String], into: &mut BTreeMap<Module, String>) {
    let comments_and_tests = Regex::new(r"//.*|(?s)#\[cfg\(test\)\]\nmod tests \{.*").unwrap();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let child = if name == "mod" { module.to_vec() } else { [module, &[name]].concat() };
        if path.is_dir() {
            read_modules(&path, &child, into);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(path).unwrap();
            into.insert(child, comments_and_tests.replace_all(&text, "").into());
        }
    }
}

/// Every path in the code, with braces in imports multiplied out.
fn paths(code: &str) -> Vec<Module> {
    let innermost_group = Regex::new(r"((?:\w+::)+)\{([^{}]*)\}").unwrap();
    let mut code = code.to_owned();
    while innermost_group.is_match(&code) {
        let expand = |group: &regex_lite::Captures| {
            let members = group[2].split(',').map(|member| [&group[1], member.trim()].concat());
            members.collect::<Vec<_>>().join(",")
        };
        code = innermost_group.replace_all(&code, expand).into();
    }
    let path = Regex::new(r"\w+(::\w+)+").unwrap();
    path.find_iter(&code).map(|it| it.as_str().split("::").map(str::to_owned).collect()).collect()
}

/// Pairs of sibling modules, of which the first or something in it imports from the second.
fn imports() -> BTreeSet<(Module, Module)> {
    let mut modules = BTreeMap::new();
    for part in ["protocol", "shim", "runner"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(part);
        read_modules(&folder, &[part.to_owned()], &mut modules);
    }
    let mut pairs = BTreeSet::new();
    for (module, code) in &modules {
        for path in paths(code) {
            let levels_up = path.iter().take_while(|segment| *segment == "super").count();
            let target = match &*path[0] {
                "crate" => path[1..].to_vec(),
                "super" => [&module[..module.len() - levels_up], &path[levels_up..]].concat(),
                _ => continue,
            };
            let shared = module.iter().zip(&target).take_while(|(one, other)| one == other).count();
            if let (Some(from), Some(to)) = (module.get(..=shared), target.get(..=shared))
                && modules.contains_key(to)
            {
                pairs.insert((from.to_vec(), to.to_vec()));
            }
        }
    }
    assert!(pairs.len() > 200, "the imports were not read");
    pairs
}

#[test]
fn each_part_imports_only_earlier_ones() {
    let imports = imports();
    for (half, order) in [("shim", SHIM), ("runner", RUNNER)] {
        let order: Vec<_> = order.split(' ').collect();
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(half);
        let found = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
        let listed = order.iter().chain(&["mod.rs"]).map(Into::into);
        assert_eq!(found.collect::<BTreeSet<_>>(), listed.collect());
        assert!(order.len() <= 14);
        let rank = |module: &Module| order.iter().position(|part| *part == module[1]);
        for (from, to) in imports.iter().filter(|(from, _)| from.len() == 2 && from[0] == half) {
            assert!(rank(to) < rank(from), "{from:?} imports {to:?}");
        }
    }
}

#[test]
fn the_halves_share_only_the_protocol() {
    for (from, to) in imports().iter().filter(|(from, _)| from.len() == 1) {
        assert_eq!(to[0], "protocol", "{from:?} imports {to:?}");
    }
}

#[test]
fn no_modules_form_a_cycle() {
    let mut imports = imports();
    loop {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
        let before = imports.len();
        imports.retain(|(from, to)| importers.contains(to) && imported.contains(from));
        if imports.len() == before {
            break;
        }
    }
    assert!(imports.is_empty(), "{imports:?}");
}
