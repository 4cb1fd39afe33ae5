//! Has the C compiler confirm what the library assumes of C structures, for the target in hand.

#[path = "../protocol/mimalloc_names.rs"]
mod mimalloc_names;
#[path = "../shim/zone/facts.rs"]
mod zone_facts;

use std::fs;
use std::path::PathBuf;

use crate::inner::MIMALLOC_OPTIONS;
use crate::{out_dir, variable};

/// A constant expression in C, and the value that it must have.
pub type Fact = (String, usize);

pub fn owned(facts: &[(&str, usize)]) -> impl Iterator<Item = Fact> {
    facts.iter().map(|&(fact, value)| (fact.to_owned(), value))
}

/// Fails the build if one of `facts` is false, or one of those that every system relies on.
pub fn check(headers: &[&str], facts: impl Iterator<Item = Fact>) {
    let options = mimalloc_names::NAMES.iter().enumerate().filter(|(_, name)| !name.is_empty());
    let options = options.map(|(number, name)| (format!("mi_option_{name}"), number));
    let assertions = (facts.chain(options).chain(owned(zone_facts::FACTS)))
        .map(|(fact, value)| format!("_Static_assert(({fact}) == {value}, \"{fact}\");\n"));
    let headers =
        ["stddef.h", "mimalloc.h", "mimalloc-stats.h", "mimalloc/types.h"].iter().chain(headers);
    let includes = headers.map(|header| format!("#include <{header}>\n"));
    let source = out_dir().join("layout.c");
    fs::write(&source, includes.chain(assertions).collect::<String>())
        .expect("cannot write the layout check");

    beside_mimalloc().file(source).compile_intermediates();
}

/// For C code that includes mimalloc's private headers.
pub fn beside_mimalloc() -> cc::Build {
    let mut build = cc::Build::new();
    for option in MIMALLOC_OPTIONS.iter().chain(&["MI_DEBUG=0", "NDEBUG"]) {
        build.flag(format!("-D{option}"));
    }
    let include = PathBuf::from(variable("DEP_MIMALLOC_INCLUDE"));
    build.include(&include).include(include.join("../src")).warnings(false);
    build
}
