//! The library for Linux with glibc.

#[path = "adapter.rs"]
mod adapter;
#[cfg(feature = "runner")]
#[path = "imports.rs"]
mod imports;
#[path = "instruments.rs"]
mod instruments;
#[allow(dead_code, reason = "only the list of facts is needed here")]
#[path = "../shim/mimalloc/layout.rs"]
mod layout;

use crate::{System, assertions, inner, variable};

pub const SYSTEM: System = System { build, configure };

/// What mimalloc gets from src/shim/entry/linux/mimalloc_hooks.rs in place of libc.
const HOOKS: &[&str] = &[
    "mmap",
    "munmap",
    "mprotect",
    "madvise",
    "syscall",
    "prctl",
    "clock_gettime",
    "environ",
    "sleep",
    "sysconf",
    "pthread_mutex_lock",
    "pthread_mutex_trylock",
    "pthread_mutex_unlock",
    "pthread_mutex_destroy",
    "pthread_atfork",
    "pthread_key_create",
    "pthread_setspecific",
];
const FILE_HOOKS: &[&str] = &["open", "read", "close", "access"];

/// These follow the user's CFLAGS. With large files or fortification, glibc's headers give some
/// functions other names, which have no hooks. `-Wp,` outranks both ways of defining a macro.
const OVERRIDES: &str = "-Wp,-U_FILE_OFFSET_BITS,-U_TIME_BITS,-U_FORTIFY_SOURCE -fno-lto";

fn build() {
    instruments::build();
    inner::build("linux", "libmishim.so", &[], OVERRIDES);
    #[cfg(feature = "runner")]
    {
        let library = std::fs::read(crate::out_dir().join("libmishim.so"));
        let oldest = imports::check(&library.expect("cannot read the preload library"));
        println!("cargo:rustc-env=OLDEST_GLIBC={}", oldest.expect("the library is not ELF"));
    }
}

fn renamings() -> Vec<String> {
    let files = if variable("CARGO_CFG_TARGET_ARCH") == "x86_64" { &[] } else { FILE_HOOKS };
    let hooks = HOOKS.iter().chain(files).map(|name| format!("{name}=mishim_{name}"));
    let errno = "__errno_location=mishim_errno_location".to_owned();
    let identities =
        ["getuid", "geteuid", "getgid", "getegid"].map(|name| format!("{name}=mishim_identity"));
    hooks.chain(identities).chain([errno]).collect()
}

fn configure(_variant: &str) {
    assertions::check(&[], assertions::owned(layout::FACTS));
    adapter::compile(&renamings());
    let flags = ["-z,defs", "-z,now", "-z,nodelete", "-z,initfirst", "-soname,libmishim.so"];
    for flag in flags {
        println!("cargo:rustc-link-arg=-Wl,{flag}");
    }
    // They serve C++ destructors and unloading, and cost every process faults and look-ups.
    println!("cargo:rustc-link-arg=-nostartfiles");
}
