//! `--filter`: keeping only the stacks that pass through some code.

use crate::runner::profile::recording::{Dropped, Frame, Profile};

/// Plain text in any case, since names are full of what a regular expression would take as syntax.
pub fn apply(texts: &[String], profile: &mut Profile) {
    if texts.is_empty() {
        return;
    }
    let texts: Vec<_> = texts.iter().map(|text| text.to_lowercase()).collect();
    let has_text = |name: &str| texts.iter().any(|text| name.to_lowercase().contains(text));
    let code = &profile.code;
    let modules: Vec<_> = code.modules.iter().map(|module| has_text(module.file_name())).collect();
    let functions = code.functions.iter().map(|it| has_text(&it.name) || has_text(&it.file));
    let functions: Vec<_> = functions.collect();
    let matches = |frame: &Frame| {
        frame.module.is_some_and(|id| modules[id as usize])
            || frame.places.iter().any(|place| functions[place.function as usize])
    };
    let frames: Vec<_> = code.frames.iter().map(matches).collect();
    let dropped = profile.caveat_of_dropped_stacks();
    profile.notes.extend(dropped);
    for process in &mut profile.processes {
        let stack = |id| profile.code.stacks[id as usize].iter();
        process.mappings.retain(|site| stack(site.stack).any(|&frame| frames[frame as usize]));
        process.sites.retain(|site| stack(site.stack).any(|&frame| frames[frame as usize]));
        process.dropped.unattributed = Dropped::default().unattributed;
    }
}

pub fn note(texts: &[String]) -> Option<String> {
    (!texts.is_empty()).then(|| {
        let texts = texts.join("' or '");
        format!(
            "only stacks with '{texts}' count, except in a process's peak and its memory over time."
        )
    })
}
