//! The libraries for macOS. dyld reads a library's tuples at launch, so each mode has its own.

#[path = "../shim/zone/macos/facts.rs"]
mod facts;
#[allow(dead_code, reason = "only the list of fields is needed here")]
#[path = "../shim/zone/layout.rs"]
mod layout;

use crate::{System, assertions, inner, variable};

pub const SYSTEM: System = System { build, configure };

fn file_name(mode: &str) -> String {
    format!("libmishim-{mode}.dylib")
}

fn build() {
    for mode in ["interpose", "zone", "both"] {
        let renamings = ["pthread_atfork=mishim_pthread_atfork".into()];
        inner::build(mode, &file_name(mode), &renamings, "");
    }
}

fn configure(mode: &str) {
    if mode != "zone" {
        println!("cargo:rustc-cfg=interposing");
    }
    if mode != "interpose" {
        println!("cargo:rustc-cfg=promoting");
    }
    let pending = facts::adoption_pending(variable("CARGO_CFG_TARGET_ARCH") == "aarch64");
    let fork = ("offsetof(mi_process_t, fork.pending)".to_owned(), pending);
    let facts = layout::FIELDS.iter().flat_map(facts_of_field).chain([fork]);
    assertions::check(&["malloc/malloc.h", "mimalloc/heap/process.h"], facts);
    let repair = format!("{}/src/shim/mimalloc/fork_repair.c", variable("CARGO_MANIFEST_DIR"));
    println!("cargo:rerun-if-changed={repair}");
    assertions::beside_mimalloc().file(repair).compile("fork_repair");
    // The `libc` crate asks for libiconv, which every program would then have to load.
    println!("cargo:rustc-link-arg=-Wl,-dead_strip_dylibs");
    // Otherwise the library would carry the path of the build folder.
    println!("cargo:rustc-link-arg=-Wl,-install_name,@rpath/{}", file_name(mode));
}

fn facts_of_field(&(structure, field, offset, size): &layout::Field) -> Vec<assertions::Fact> {
    // Its name depends on the compiler's support for blocks, and its neighbours fix its place.
    if field == "enumerate_discharged_pointers" {
        return Vec::new();
    }
    vec![
        (format!("offsetof({structure}, {field})"), offset),
        (format!("sizeof((({structure}*)0)->{field})"), size),
    ]
}
