//! Giving generated code the same names in two snapshots, so that a new name is not taken for growth.

use std::collections::HashMap;

use crate::runner::profile::recording::{Code, Frame, Function, Place, Profile, UNKNOWN};

/// The list that names a frame, and the frame's address.
fn key<'a>(code: &'a Code, frame: &Frame) -> Option<(&'a str, u64)> {
    let module = &code.modules[frame.module? as usize];
    module.is_perf_map().then_some((&module.path, frame.address))
}

pub fn name_alike(now: &mut Profile, base: &mut Profile) {
    rename(&mut base.code, &now.code);
    let has_lost_names = rename(&mut now.code, &base.code);
    now.notes.extend(has_lost_names.then(|| {
        "the base has no names for generated code, so they are left out here too.".into()
    }));
}

/// Takes the names that `other` has. Returns whether some were dropped, because it has no such list.
fn rename(code: &mut Code, other: &Code) -> bool {
    let named = other.frames.iter().filter_map(|frame| {
        let Place { function, line } = frame.places[0];
        let function = &other.functions[function as usize];
        (function.name != UNKNOWN).then_some((key(other, frame)?, (function, line)))
    });
    let named: HashMap<_, _> = named.collect();
    // Without a list, a profile keeps no addresses either.
    let is_bare = |frame: &Frame| {
        frame.module.is_none() && other.functions[frame.places[0].function as usize].name == UNKNOWN
    };
    let has_no_list =
        other.frames.iter().any(is_bare) && !other.modules.iter().any(|it| it.is_perf_map());
    let (unknown, mut has_dropped) = (Function::named(UNKNOWN), false);
    for index in 0..code.frames.len() {
        let Some(key) = key(code, &code.frames[index]) else { continue };
        let Some((function, line)) =
            named.get(&key).copied().or(has_no_list.then_some((&unknown, 0)))
        else {
            continue;
        };
        code.frames[index].places = vec![Place { function: code.functions.len() as u32, line }];
        code.functions.push(function.clone());
        has_dropped = has_no_list;
    }
    has_dropped
}
