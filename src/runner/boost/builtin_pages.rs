//! `builtin-pages`: huge pages for allocators that are compiled into programs, through their own
//! variables. Every descendant inherits those, which is how they reach rustc under cargo.

use std::ffi::{OsStr, OsString};

use super::Note;
use crate::protocol::boost::{Boost, FOR_BUILTIN_MIMALLOC};
use crate::protocol::settings::{HugePages, Key};
use crate::runner::inspect::{self, jemalloc};
use crate::runner::os::huge_pages::{self, Pool};
use crate::runner::preload::Environment;

/// Starts the note when the boost did nothing.
pub const SKIPPED: &str = "skipped";

const JEMALLOC_OPTIONS: &str = "thp:always,metadata_thp:always";
/// Marks a list of jemalloc's options, with a comma put in front, that already chooses its pages.
pub const JEMALLOC_CHOICE: &str = ",thp:";
/// No prefix, and those of Rust's crates, Redis's bundled copy and Apache Arrow.
const JEMALLOC_VARIABLES: [&str; 4] =
    ["MALLOC_CONF", "_RJEM_MALLOC_CONF", "JE_MALLOC_CONF", "JE_ARROW_MALLOC_CONF"];
/// Every mimalloc reads this name, and newer ones prefer the next.
pub const MIMALLOC_VARIABLE: &str = "MIMALLOC_LARGE_OS_PAGES";
const NEWER_MIMALLOC_VARIABLE: &str = "MIMALLOC_ALLOW_LARGE_OS_PAGES";

pub fn prepare(command: &[OsString], environment: &mut Environment) -> Option<Note> {
    let text = match obstacle(environment) {
        Some(obstacle) => format!("{SKIPPED}: {obstacle}"),
        None => {
            let executable = inspect::resolve(command, environment).map(|found| found.executable);
            let builtin =
                executable.and_then(|path| jemalloc::in_program(&path)).unwrap_or_default();
            format!("{}; {}", ask_jemalloc(&builtin, environment), ask_mimalloc(environment))
        }
    };
    Some(Note { boost: Boost::BuiltinPages, text, urgent: false })
}

pub fn is_jemalloc_variable(name: &OsStr) -> bool {
    name.as_encoded_bytes().ends_with(JEMALLOC_VARIABLES[0].as_bytes())
}

fn obstacle(environment: &Environment) -> Option<String> {
    let mode = environment.get(Key::HugePages.declaration().variable).unwrap_or_default();
    if HugePages::parse(&mode.to_string_lossy()).is_ok_and(|mode| mode == HugePages::Never) {
        return Some("huge-pages is never".into());
    }
    huge_pages::transparent_obstacle()
}

fn ask_jemalloc(builtin: &jemalloc::Builtin, environment: &mut Environment) -> String {
    if builtin.is_too_old {
        return "left jemalloc alone, since the program's is older than 5.1".into();
    }
    let mut names = builtin.variables.clone();
    names.extend(JEMALLOC_VARIABLES.map(String::from));
    let mut already_chosen = Vec::new();
    for name in names {
        let users = environment.get(&name).unwrap_or_default();
        if chooses_pages(&users) || chooses_pages(&system_wide_options(&name)) {
            already_chosen.push(name);
            continue;
        }
        // Of two values for one option, jemalloc takes the later.
        let mut options = OsString::from(JEMALLOC_OPTIONS);
        if !users.is_empty() {
            options.extend([OsStr::new(","), &users]);
        }
        environment.set(name, options);
    }
    let exceptions = match already_chosen.join(", ") {
        names if names.is_empty() => names,
        names => format!(", except where thp was already set ({names})"),
    };
    format!("asked any built-in jemalloc for huge pages{exceptions}")
}

fn chooses_pages(options: &OsStr) -> bool {
    format!(",{}", options.display()).contains(JEMALLOC_CHOICE)
}

/// jemalloc also takes options from the target of a link, which a variable would override.
fn system_wide_options(variable: &str) -> OsString {
    let link = format!("/etc/{}", variable.to_lowercase().replace("malloc_conf", "malloc.conf"));
    std::fs::read_link(link).unwrap_or_default().into()
}

fn ask_mimalloc(environment: &mut Environment) -> String {
    let is_users =
        |name: &&str| environment.get(name).is_some_and(|value| value != FOR_BUILTIN_MIMALLOC);
    if let Some(name) = [NEWER_MIMALLOC_VARIABLE, MIMALLOC_VARIABLE].into_iter().find(is_users) {
        return format!("left mimalloc to {name}");
    }
    // mimalloc would try the pool first, and someone set those pages aside for a purpose.
    if Pool::of(HugePages::Hugetlb).is_some_and(|pool| pool.total > 0) {
        return "left mimalloc alone, since it would take from the hugetlb pool".into();
    }
    environment.set(MIMALLOC_VARIABLE, FOR_BUILTIN_MIMALLOC);
    "asked any built-in mimalloc for huge pages".into()
}
