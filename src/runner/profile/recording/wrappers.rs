//! Telling the code that wants memory from the thin layers that only fetch it.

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
pub fn count(stack: &[&str]) -> usize {
    let mut skipped = 0;
    while let Some(rest) = stack.get(skipped..).filter(|rest| !rest.is_empty()) {
        let hidden = rest.iter().take(MAX_HIDDEN).take_while(|it| it.contains("+0x")).count();
        if rest.get(hidden).is_some_and(|name| is_allocator(name)) {
            skipped += hidden + 1;
        } else {
            return skipped;
        }
    }
    0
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

    fn caller(stack: &str) -> &str {
        let names: Vec<_> = stack.split(';').collect();
        names[count(&names)]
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
        ];
        for stack in stacks {
            assert_eq!(caller(&format!("{stack};work;main")), "work", "{stack}");
        }
    }

    #[test]
    fn other_functions_are_not() {
        for name in ["alloc_buffer", "allocate_rows", "libjemalloc.so+0x10", "shop::alloc::order"] {
            assert_eq!(caller(&format!("{name};main")), name);
        }
        assert_eq!(caller("work;xmalloc;main"), "work");
        assert_eq!(caller("xmalloc;xstrdup"), "xmalloc");
    }
}
