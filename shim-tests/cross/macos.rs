//! What can be read from the macOS builds without running them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::runner_for;
use crate::support::{Run, command, scratch};

const PLAIN: &str = "malloc calloc realloc reallocf free vfree valloc posix_memalign aligned_alloc \
    malloc_size malloc_good_size malloc_zone_free malloc_zone_realloc malloc_zone_batch_free";
/// Each follows `malloc_type_`, and is missing before macOS 14.
const TYPED: &str =
    "malloc calloc realloc free valloc aligned_alloc posix_memalign zone_free zone_realloc";

/// What llvm-objdump prints, as the words of each line.
fn dump(file: &Path, options: &[&str]) -> Vec<Vec<String>> {
    let listing = command("llvm-objdump").arg("--macho").args(options).arg(file).succeeds().stdout;
    listing.lines().map(|line| line.split_whitespace().map(Into::into).collect()).collect()
}

/// The word after each that is `label`, in the load commands.
fn header_values(file: &Path, label: &str) -> Vec<String> {
    let lines = dump(file, &["--private-headers"]).into_iter();
    lines.filter(|line| line.len() > 1 && line[0] == label).map(|line| line[1].clone()).collect()
}

fn number(word: &str) -> u64 {
    u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap()
}

/// The libraries inside a runner, each followed by the rest of the runner's bytes.
fn embedded(runner: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (magic_and_processor, is_dylib) = (&runner[..8], [6, 0, 0, 0]);
    let starts = (1..runner.len()).filter(|&start| runner[start] == runner[0]);
    starts.map(|start| &runner[start..]).filter(move |rest| {
        rest.starts_with(magic_and_processor) && rest.get(12..16) == Some(&is_dylib)
    })
}

/// Each function that is replaced, with the address of its replacement and whether it is weak.
fn tuples(library: &Path) -> BTreeMap<String, (u64, bool)> {
    let in_section = |option| {
        let lines = dump(library, &[option]).into_iter();
        lines.filter(|line| line.len() > 2 && line[1] == "__interpose").collect::<Vec<_>>()
    };
    let ours: BTreeSet<_> = in_section("--rebase").iter().map(|line| number(&line[2])).collect();
    let binds = in_section("--bind");
    assert_eq!(ours.len(), binds.len());
    let bytes = fs::read(library).unwrap();
    let section = section_of(library, "__interpose");
    let tuple = |bind: &Vec<String>| {
        let (start, (address, offset, _)) = (number(&bind[2]) - 8, section.unwrap());
        assert!(ours.contains(&start) && (start - address) % 16 == 0, "{bind:?}");
        assert_eq!(bind[5], "libSystem");
        let word = bytes[(offset + start - address) as usize..].first_chunk().unwrap();
        (bind[6][1..].to_owned(), (u64::from_le_bytes(*word), bind.len() > 7))
    };
    assert_eq!(section.map_or(0, |(_, _, size)| size), 16 * binds.len() as u64);
    binds.iter().map(tuple).collect()
}

/// A section's address, offset in the file and size.
fn section_of(library: &Path, name: &str) -> Option<(u64, u64, u64)> {
    let lines = dump(library, &["--private-headers"]);
    let section = &lines[lines.iter().position(|line| *line == ["sectname", name])?..];
    Some((number(&section[2][1]), section[4][1].parse().unwrap(), number(&section[3][1])))
}

fn check_tuples(library: &Path) {
    let tuples = tuples(library);
    let plain = PLAIN.split(' ').map(|name| (name.to_owned(), false));
    let typed = TYPED.split(' ').map(|name| (format!("malloc_type_{name}"), true));
    let found = tuples.iter().map(|(name, &(_, is_weak))| (name.clone(), is_weak));
    assert_eq!(found.collect::<BTreeSet<_>>(), plain.chain(typed).collect());

    let (text, _, text_size) = section_of(library, "__text").unwrap();
    let replacement = |name: &str| tuples[name].0;
    let distinct: BTreeSet<_> = PLAIN.split(' ').map(replacement).collect();
    assert!(distinct.iter().all(|address| (text..text + text_size).contains(address)));
    assert_eq!(replacement("vfree"), replacement("free"));
    assert_eq!(distinct.len(), PLAIN.split(' ').count() - 1);
    for name in TYPED.split(' ') {
        let untyped =
            if name.starts_with("zone_") { format!("malloc_{name}") } else { name.into() };
        assert_eq!(replacement(&format!("malloc_type_{name}")), replacement(&untyped), "{name}");
    }
}

fn check_library(library: &Path, mode: &str) {
    match mode {
        "zone" => assert!(tuples(library).is_empty()),
        _ => check_tuples(library),
    }
    let symbols = dump(library, &["--syms"]);
    let names =
        |name: &str| symbols.iter().any(|line| line.last().is_some_and(|last| last == name));
    assert!(names("_malloc_zone_register"));
    assert_eq!(names("_malloc_zone_unregister"), mode != "interpose", "promotion");
    assert!(!names("__tlv_bootstrap"), "dyld would call malloc for a thread-local variable");

    assert_eq!(section_of(library, "__mod_init_func").unwrap().2, 8, "one constructor");
    assert_eq!(header_values(library, "minos"), ["11.0"]);
    let needed = dump(library, &["--dylibs-used"]).into_iter().skip(2).map(|line| line[0].clone());
    assert_eq!(needed.collect::<Vec<_>>(), ["/usr/lib/libSystem.B.dylib"]);
}

/// Returns whether every library is signed.
fn check_runner(target: &str) -> bool {
    let (runner, folder) = (fs::read(runner_for(target)).unwrap(), scratch());
    let library = folder.path().join("library");
    let (mut modes, mut signed) = (Vec::new(), true);
    for bytes in embedded(&runner) {
        fs::write(&library, bytes).unwrap();
        let name = dump(&library, &["--dylib-id"])[1][0].clone();
        let mode = name.strip_prefix("@rpath/libmishim-").unwrap().strip_suffix(".dylib").unwrap();
        check_library(&library, mode);
        signed &= header_values(&library, "cmd").contains(&"LC_CODE_SIGNATURE".into());
        modes.push(mode.to_owned());
    }
    modes.sort();
    assert_eq!(modes, ["both", "interpose", "zone"]);
    signed
}

#[test]
fn the_arm64_runner_carries_a_library_for_each_mode() {
    assert!(check_runner("aarch64-apple-darwin"), "Apple silicon loads only signed code");
}

#[test]
fn the_intel_runner_carries_a_library_for_each_mode() {
    check_runner("x86_64-apple-darwin");
}
