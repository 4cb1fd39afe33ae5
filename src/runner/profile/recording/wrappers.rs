//! Telling the code that wants memory from the thin layers that only fetch it.

use super::Function;

/// The standard libraries of C++ and Rust: their containers allocate on behalf of the caller.
const LIBRARY_PREFIXES: [&str; 12] = [
    "operator new",
    "std::",
    "__gnu_cxx::",
    "alloc::",
    "core::",
    "hashbrown::",
    "T as alloc::",
    "str as alloc::",
    "__rust_",
    "__rustc::",
    "__rdl_",
    "__rg_",
];
/// A word that ends so names an allocator wherever it stands: `xmalloc`, `sqlite3DbMallocRaw`.
const ENDINGS: [&str; 8] =
    ["malloc", "calloc", "realloc", "palloc", "memalign", "strdup", "strndup", "memdup"];
/// `alloc` followed by any other word is a constructor, such as `alloc_buffer`.
const QUALIFIERS: [&str; 12] = [
    "aligned",
    "die",
    "extended",
    "huge",
    "impl",
    "internal",
    "large",
    "or",
    "raw",
    "unguarded",
    "zero",
    "zeroed",
];
/// How many nameless functions may lie between a wrapper and `malloc`.
const MAX_HIDDEN: usize = 3;

/// How many functions to skip, innermost first. At least one is left.
pub fn count(stack: &[&Function]) -> usize {
    let mut skipped = 0;
    while let Some(rest) = stack.get(skipped..).filter(|rest| !rest.is_empty()) {
        let hidden = rest.iter().take(MAX_HIDDEN).take_while(|it| it.is_nameless()).count();
        if rest.get(hidden).is_some_and(|function| is_allocator(&function.name)) {
            skipped += hidden + 1;
        } else if is_library(rest[0]) {
            skipped += 1;
        } else {
            return skipped;
        }
    }
    0
}

fn is_library(function: &Function) -> bool {
    let name = function.name.trim_start_matches(['<', '&']);
    // Inlined templates can lack their namespace.
    LIBRARY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || function.file.contains("/include/c++/")
        || function.file.starts_with("/rustc/")
}

fn is_allocator(name: &str) -> bool {
    let plain = name.split('<').next().unwrap_or(name);
    if plain.contains("+0x") {
        return false;
    }
    let words = words(plain.rsplit("::").next().unwrap_or(plain));
    let last = words.iter().rev().find(|word| !QUALIFIERS.contains(&word.as_str()));
    last.is_some_and(|word| word.ends_with("alloc"))
        || words.iter().any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// The lower-case words of a name in snake case or camel case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if !letter.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(letter.is_ascii_alphabetic().then(|| letter.to_ascii_lowercase()));
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(stack: &str) -> String {
        let functions: Vec<_> = stack.split(';').map(Function::named).collect();
        functions[count(&functions.iter().collect::<Vec<_>>())].name.clone()
    }

    #[test]
    fn wrappers_are_skipped() {
        let stacks = [
            "jv_mem_alloc",
            "jv_mem_alloc_unguarded",
            "xmalloc;xstrdup",
            "g_malloc0",
            "postgres+0x10;MemoryContextAllocZeroAligned",
            "libsqlite3.so.0+0x10;sqlite3Malloc;libsqlite3.so.0+0x20;sqlite3DbMallocRawNN",
            "operator new;std::vector<int>::push_back",
            "__rust_alloc;<alloc::vec::Vec<T> as core::clone::Clone>::clone",
        ];
        for stack in stacks {
            assert_eq!(caller(&format!("{stack};work;main")), "work", "{stack}");
        }
    }

    #[test]
    fn other_functions_are_not() {
        for name in ["alloc_buffer", "allocate_rows", "libjemalloc.so+0x10", "shop::alloc::order"] {
            assert_eq!(caller(&format!("{name};std::thread::run;main")), name);
        }
        assert_eq!(caller("work;xmalloc;main"), "work");
        assert_eq!(caller("xmalloc;xstrdup"), "xmalloc");
    }
}
