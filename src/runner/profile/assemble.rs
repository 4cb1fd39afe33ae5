//! Joining the counters' list of processes and the sampler's tables into a profile.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::module_files;
use super::reader::Reader;
use super::recording::{CodeBuilder, Ending, Process, Profile, Symbolizer};
use crate::protocol::profile::script::Gap;
use crate::protocol::profile::{MAX_DEPTH, View};
use crate::runner::base::output::clipped;
use crate::runner::base::units::Count;
use crate::runner::os::{descendants, memory};
use crate::runner::session::{ProcessStats, Snapshot};

const NEVER_STARTED: &str = "the profiler could not start, so nothing was recorded";
const STOPPED: &str = "the program forbade what the profiler needs, so later calls are missing";
const BYPASSED: &str = "another malloc comes before the shim's, so nothing was recorded";
const MISSED_MAPPINGS: &str =
    "some calls of mmap or munmap went unrecorded, so the figures of its own mappings may be off";
const SCRIPT_GAPS: [(Gap, &str); 6] = [
    (
        Gap::UnknownVersion,
        "Python is not a release of CPython 3.9 to 3.14, so stacks have only native frames and no small objects",
    ),
    (
        Gap::FreeThreaded,
        "Python is a free-threaded build, so stacks have only native frames and no Python objects",
    ),
    (
        Gap::DebugBuild,
        "Python is a debug build, so stacks have only native frames and no small objects",
    ),
    (
        Gap::OwnAllocator,
        "Python's allocator was replaced, as by tracemalloc or PYTHONMALLOC=mimalloc, so small objects may be missing",
    ),
    (
        Gap::UnknownRuby,
        "Ruby is not CRuby 3.1 to 4.0, so stacks have only native frames and no small objects",
    ),
    (
        Gap::RubyByPage,
        "Ruby's small objects count by the page, under the line that needed a new one, so a line that makes much garbage can share the blame",
    ),
];

/// Adds what was recorded to a profile that so far only describes the run. `extend` adds to
/// each process.
pub fn complete(
    mut profile: Profile,
    view: View,
    snapshot: &Snapshot,
    any_running: bool,
    symbolizer: &mut Symbolizer,
    mut extend: impl FnMut(&mut Process, &ProcessStats, &mut Reader),
) -> Profile {
    module_files::keep_all(view);
    let mut code = CodeBuilder::default();
    let mut reader = Reader::new(view, profile.sample_bytes, &mut code);
    let mut problems = Vec::new();
    for (process, ending) in snapshot.processes.iter().zip(endings(snapshot, any_running)) {
        reader.use_perf_map_of(process.pid, Duration::from_nanos(profile.duration_ns));
        let Some(heap) = reader.heap(process.index, &process.counters, profile.duration_ns) else {
            problems.push((NEVER_STARTED, process));
            continue;
        };
        problems.extend(heap.is_partial.then_some((STOPPED, process)));
        problems.extend(process.bypasses_shim().then_some((BYPASSED, process)));
        problems.extend(heap.lacks_mapping_calls.then_some((MISSED_MAPPINGS, process)));
        let gaps = SCRIPT_GAPS.iter().filter(|(gap, _)| heap.script_gaps & *gap as u64 != 0);
        problems.extend(gaps.map(|&(_, problem)| (problem, process)));
        profile.processes.push(Process {
            pid: process.pid.unwrap_or(0),
            parent: process.parent.unwrap_or(0),
            command: process.command.clone(),
            ending,
            killed_by: None,
            skipped_exit: ending == Ending::Ended && !process.exited,
            peak_bytes: heap.peak_bytes,
            timeline: heap.timeline,
            sites: heap.sites,
            dropped: heap.dropped,
            ..Process::default()
        });
        profile.processes.last_mut().into_iter().for_each(|it| extend(it, process, &mut reader));
    }
    profile.dropped_processes = snapshot.processes_not_counted;
    profile.notes.extend(
        [NEVER_STARTED, STOPPED, BYPASSED, MISSED_MAPPINGS]
            .into_iter()
            .chain(SCRIPT_GAPS.map(|(_, problem)| problem))
            .filter_map(|problem| note_of(problem, &problems)),
    );
    profile.notes.extend(notes_on_tables(&profile, view, &reader));
    profile.code = symbolizer.symbolize(code);
    profile
}

fn endings(snapshot: &Snapshot, any_running: bool) -> Vec<Ending> {
    let mut endings = vec![Ending::Ended; snapshot.processes.len()];
    let mut latest = HashMap::new();
    for (place, process) in snapshot.processes.iter().enumerate() {
        let Some(pid) = process.pid else { continue };
        // Only a process that exits measures itself, and then its PID has merely been used again.
        if let Some(earlier) = latest.insert(pid, place)
            && process.forked_from.is_none()
            && snapshot.processes[earlier].peak_resident_bytes.is_none()
        {
            endings[earlier] = Ending::Replaced;
        }
    }
    for (pid, place) in latest {
        if any_running
            && memory::peak_resident_bytes(pid).is_some()
            && descendants::is_descendant(pid)
        {
            endings[place] = Ending::Running;
        }
    }
    endings
}

fn note_of(problem: &str, problems: &[(&str, &ProcessStats)]) -> Option<String> {
    let mut affected = problems.iter().filter(|(kind, _)| *kind == problem);
    let first = clipped(&affected.next()?.1.command, 40);
    Some(match affected.count() as u64 {
        0 => format!("in `{first}` {problem}."),
        more => format!("in `{first}` and {} more processes {problem}.", Count(more)),
    })
}

fn notes_on_tables(profile: &Profile, view: View, reader: &Reader) -> Vec<String> {
    let mut dropped = profile.processes.iter().map(|process| process.dropped);
    let filled = dropped.any(|lost| lost.unattributed.count + lost.untracked.count > 0.0);
    let too_many_modules = view.header.modules_claimed.load(Relaxed) > view.modules.len() as u64;
    [
        (
            filled,
            "a table filled; a larger --table-size gives more room, except under a seccomp filter."
                .to_owned(),
        ),
        (too_many_modules, "the table of libraries filled, so some frames are unknown.".to_owned()),
        (
            reader.found_deep_stack,
            format!("some stacks were cut to their innermost {MAX_DEPTH} frames."),
        ),
        (
            reader.found_damage,
            "something overwrote the profiler's memory, so figures may be wrong.".to_owned(),
        ),
    ]
    .into_iter()
    .filter_map(|(applies, note)| applies.then_some(note))
    .collect()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;

    use super::*;
    use crate::protocol::profile::script::ScriptFrame;
    use crate::protocol::profile::{Frame, Layout, extension_bytes};
    use crate::runner::base::files::OutputFile;
    use crate::runner::preload::Environment;
    use crate::runner::profile::recording::{file, summary};
    use crate::runner::session::Session;

    /// Favours values that pass as indices and lengths, so that the reader goes deep.
    fn scribble(words: &[AtomicU64], random: &mut fastrand::Rng) {
        for word in words {
            let (small, halves) = (random.u64(..5), random.u64(..5) << 32 | random.u64(..5));
            let frame = Frame::new(random.usize(..4), random.u64(..)).0;
            let python = Frame::from(ScriptFrame { index: random.u32(..64), line: 1 }).0;
            let text = random.u64(..20) << 8 | small;
            let choices =
                [0, small, small, halves, halves, frame, python, text, random.u64(..), u64::MAX];
            word.store(choices[random.usize(..choices.len())], Relaxed);
        }
    }

    #[test]
    fn scribbled_tables_give_a_profile_that_can_be_shown_saved_and_loaded() {
        let session = Session::create(extension_bytes(1), &mut Environment::default()).unwrap();
        let (words, view) = (session.extension(), View::new(session.extension()).unwrap());
        session.view().header.processes_claimed.store(4, Relaxed);
        session.view().processes[..4].iter().for_each(|process| process.pid.store(7, Relaxed));
        let Layout { processes, modules, bins, .. } = Layout::of(size_of_val(words)).unwrap();
        let from = |offset: usize| &words[offset / 8..];
        let parts = [
            &words[..16],
            &from(processes.start)[..2200],
            &from(modules.start)[..512],
            from(bins.start),
        ];
        let folder = tempfile::tempdir().unwrap();
        let (path, mut random) = (folder.path().join("profile"), fastrand::Rng::with_seed(5));
        let mut sites_seen = 0;
        for round in 0..100 {
            parts.iter().for_each(|part| scribble(part, &mut random));
            let sample_bytes = [None, Some(1), Some(1 << 30)][round % 3];
            let run = Profile { sample_bytes, duration_ns: random.u64(..), ..Profile::default() };
            let profile = complete(
                run,
                view,
                &session.snapshot(),
                false,
                &mut Symbolizer::default(),
                |_, _, _| (),
            );
            sites_seen += profile.sites().count();
            assert!(profile.notes.iter().any(|note| note.contains("overwrote")));
            assert!(profile.processes.iter().all(|p| p.timeline.is_sorted_by_key(|point| point.0)));
            assert!(!summary::render(&profile).contains(|c: char| c.is_control() && c != '\n'));
            file::save(&profile, &OutputFile::check(&path).unwrap()).unwrap();
            assert_eq!(file::load(&path).unwrap().sites().count(), profile.sites().count());
        }
        assert!(sites_seen > 100, "{sites_seen}");
    }
}
