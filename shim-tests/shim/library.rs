//! The library as a file: what it exports and needs, and where the runner puts it.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use object::{Object, ObjectSymbol};

use crate::support::{RUNNER, Run, command, compile, library, mishim, preloaded, scratch, source};

/// These are promised: add to the list, but never take from it.
const EXPORTS: &str = "
    malloc free calloc realloc posix_memalign aligned_alloc memalign valloc pvalloc cfree
    malloc_usable_size
    __libc_malloc __libc_free __libc_calloc __libc_realloc __libc_memalign __libc_valloc
    __libc_pvalloc
    malloc_trim mallopt mallinfo mallinfo2 malloc_stats malloc_info
    __register_atfork prctl syscall mlockall setrlimit setrlimit64 prlimit prlimit64
    setuid setgid seteuid setegid setreuid setregid setresuid setresgid setfsuid setfsgid
    setgroups initgroups capset unshare setns vfork clone";

#[test]
fn it_exports_exactly_these_functions() {
    let bytes = fs::read(library()).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let defined =
        file.dynamic_symbols().filter(|symbol| !symbol.is_undefined() && symbol.is_global());
    let mut exported: Vec<_> = defined.map(|symbol| symbol.name().unwrap()).collect();
    let mut promised: Vec<_> = EXPORTS.split_whitespace().collect();
    exported.sort_unstable();
    promised.sort_unstable();
    assert_eq!(exported, promised);
}

#[test]
fn it_needs_only_libc() {
    let listing =
        command("readelf").arg("--dynamic").arg(library()).env("LC_ALL", "C").succeeds().stdout;
    let needed = listing.lines().filter(|line| line.contains("(NEEDED)"));
    assert_eq!(
        needed.map(|line| line.split(['[', ']']).nth(1).unwrap()).collect::<Vec<_>>(),
        ["libc.so.6"]
    );
}

#[test]
fn none_of_its_own_functions_can_panic() {
    let listing =
        command("objdump").args(["--disassemble", "--demangle"]).arg(library()).succeeds();
    let functions = listing.stdout.split("\n\n").filter_map(|function| function.split_once('\n'));
    let own: Vec<_> = functions
        .filter(|(name, _)| !name.contains(" <core::") && !name.contains(" <gimli::"))
        .collect();
    assert!(own.iter().any(|(name, _)| name.contains("<mishim::shim::")));
    let panics = |line: &str| {
        line.split_once("<core::")
            .is_some_and(|(_, callee)| callee.contains("panic") || callee.contains("_fail"))
    };
    let panicking = own.iter().filter(|(_, code)| code.lines().any(panics)).map(|(name, _)| name);
    assert_eq!(panicking.collect::<Vec<_>>(), [&""; 0]);
}

#[test]
fn a_program_can_be_linked_against_it() {
    let flags = mishim(["lib", "--link-flags"]).succeeds().stdout;
    let linked = compile(
        &source("support/programs/known_calls.c"),
        &flags.split_whitespace().collect::<Vec<_>>(),
    );
    let outcome = command(linked)
        .arg("return")
        .envs([("MISHIM_STATS", "1"), ("MISHIM_START_AFTER", "0")])
        .succeeds();
    outcome.says("heap             mimalloc").says("allocations      1,010");
}

#[test]
fn installing_makes_it_readable_by_all_whatever_the_umask() {
    let folder = scratch();
    let target = folder.path().join("new/lib");
    let outcome = command("sh")
        .args(["-c", r#"umask 077; exec "$0" lib --install "$1""#, RUNNER])
        .arg(&target)
        .succeeds();
    let installed = target.join("libmishim.so");
    assert_eq!(Path::new(outcome.stdout.trim_end()), installed);
    assert_eq!(fs::read(&installed).unwrap(), fs::read(library()).unwrap());
    for path in installed.ancestors().take(3) {
        assert_eq!(fs::metadata(path).unwrap().mode() & 0o777, 0o755);
    }
    assert!(fs::read_to_string(target.join("libmishim.NOTICE")).unwrap().contains("Microsoft"));
    mishim(["lib", "--install"]).arg(folder.path().join("a b")).exits_with(2).says("a space");
}

fn private_scratch() -> tempfile::TempDir {
    let folder = scratch();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    folder
}

fn path_with_cache(cache: &Path) -> PathBuf {
    mishim(["lib"]).env("MISHIM_CACHE_DIR", cache).succeeds().stdout.trim_end().into()
}

#[test]
fn a_missing_cache_is_made_and_a_damaged_library_replaced() {
    let folder = private_scratch();
    let cache = folder.path().canonicalize().unwrap().join("not/there");
    let path = path_with_cache(&cache);
    assert!(path.starts_with(&cache));
    fs::write(&path, "damaged").unwrap();
    assert_eq!(fs::read(path_with_cache(&cache)).unwrap(), fs::read(library()).unwrap());
}

#[test]
fn damage_is_found_even_after_the_library_was_noted_as_whole() {
    let cache = private_scratch();
    let path = path_with_cache(cache.path());
    let settle = || std::thread::sleep(std::time::Duration::from_millis(2100));
    settle();
    path_with_cache(cache.path());
    assert!(path.with_added_extension("checked").exists());

    // One byte changes, and the size and time of modification do not.
    let file = fs::File::options().write(true).open(&path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(b"?", 0).unwrap();
    file.set_modified(modified).unwrap();
    settle();
    assert!(fs::read(path_with_cache(cache.path())).unwrap() == fs::read(library()).unwrap());
}

#[test]
fn an_unusable_cache_gets_a_fallback() {
    let folder = private_scratch();
    let shared = folder.path().join("shared");
    fs::create_dir(&shared).unwrap();
    fs::set_permissions(&shared, fs::Permissions::from_mode(0o777)).unwrap();
    for cache in [
        folder.path().join("a space"),
        folder.path().join("a:colon"),
        shared,
        "/proc/read-only".into(),
    ] {
        assert_eq!(path_with_cache(&cache), library(), "{}", cache.display());
    }
}

#[test]
#[ignore = "needs root, to mount file systems"]
fn a_noexec_cache_gets_a_fallback_and_with_none_left_each_reason_is_given() {
    let folder = private_scratch();
    let in_namespace = |script: &str| {
        let mut hidden = command("unshare");
        hidden.args(["--mount", "sh", "-ec", script]).arg(folder.path()).arg(RUNNER);
        hidden
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("MISHIM_CACHE_DIR", folder.path());
        hidden
    };
    let noexec = r#"mount -t tmpfs -o noexec,mode=755 none "$0"; "#;
    let fallback = in_namespace(&format!(r#"{noexec} "$1" run --stats ls"#)).succeeds();
    fallback.says("allocations");

    let closed = r#"exec 9<"$1"; for folder in /var/cache /var/tmp /tmp; do mount -t tmpfs -o ro none $folder; done"#;
    let mut nowhere = in_namespace(&format!(
        "{closed}; mount -t tmpfs -o noexec,mode=755 none /mnt; exec /proc/self/fd/9 lib"
    ));
    nowhere
        .env("MISHIM_CACHE_DIR", "/mnt")
        .exits_with(125)
        .says("mounted noexec")
        .says("Read-only")
        .says("MISHIM_CACHE_DIR");
}

#[test]
#[ignore = "needs libmimalloc2.0 and libjemalloc2"]
fn it_leaves_the_heap_to_an_allocator_whose_own_functions_take_blocks() {
    let bypass = source("support/programs/bypass.c");
    for flags in [["-DJEMALLOC=0", "-l:libmimalloc.so.2"], ["-DJEMALLOC=1", "-l:libjemalloc.so.2"]]
    {
        let outcome = preloaded(compile(&bypass, &flags)).env("MISHIM_STATS", "1").succeeds();
        outcome.prints("kept").says("another allocator is loaded");
    }
}
