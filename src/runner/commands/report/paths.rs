//! Stacks as paths of function names, by which two profiles are matched: a rebuild moves addresses.

use std::collections::BTreeMap;

use super::Report;
use crate::runner::profile::recording::{
    Figures, Frame, Function, Interner, Place, Profile, Site, StackId,
};

const DROPPED: &str = "[dropped]";

pub type PathId = u32;

/// Makes the exports add up to the totals when some allocations are in no site.
pub fn give_dropped_a_site(profile: &mut Profile) {
    profile.notes.extend(profile.caveat_of_dropped_stacks());
    let code = &mut profile.code;
    let stack = code.stacks.len() as StackId;
    let places = vec![Place { function: code.functions.len() as u32, line: 0 }];
    code.stacks.push(vec![code.frames.len() as u32]);
    code.frames.push(Frame { places, ..Frame::default() });
    code.functions.push(Function::named(DROPPED));
    for process in &mut profile.processes {
        let allocated = std::mem::take(&mut process.dropped.unattributed);
        if allocated.count > 0.0 {
            let figures = Figures { allocated, ..Figures::default() };
            process.sites.push(Site { stack, figures, ..Site::default() });
        }
    }
}

pub struct Paths<'a> {
    pub names: Vec<&'a str>,
    /// Indices of names, outermost first.
    pub paths: Vec<Vec<u32>>,
    /// The path of each stack of the profile, and of each stack of the base.
    pub of_profile: Vec<PathId>,
    pub of_base: Vec<PathId>,
}

/// What went through one path in all processes.
#[derive(Clone, Copy, Default)]
pub struct Pair {
    pub now: Figures,
    pub base: Figures,
}

impl<'a> Paths<'a> {
    pub fn new(report: &'a Report) -> Self {
        let (mut names, mut paths) = (Interner::default(), Interner::default());
        let mut add = |Profile { code, .. }: &'a Profile| -> Vec<PathId> {
            let ids: Vec<_> =
                code.functions.iter().map(|it| names.intern(it.name.as_str())).collect();
            let path =
                |stack| code.places_of(stack).rev().map(|it| ids[it.function as usize]).collect();
            (0..code.stacks.len() as StackId).map(|stack| paths.intern(path(stack))).collect()
        };
        let of_profile = add(&report.profile);
        let of_base = report.base.as_ref().map(add).unwrap_or_default();
        Self { names: names.into_values(), paths: paths.into_values(), of_profile, of_base }
    }

    pub fn names_of(&self, path: PathId) -> impl Iterator<Item = &'a str> {
        self.paths[path as usize].iter().map(|&name| self.names[name as usize])
    }

    pub fn pairs(&self, report: &Report) -> BTreeMap<PathId, Pair> {
        let mut pairs = BTreeMap::<_, Pair>::new();
        for site in report.profile.sites() {
            pairs.entry(self.of_profile[site.stack as usize]).or_default().now += site.figures;
        }
        for site in report.base.iter().flat_map(Profile::sites) {
            pairs.entry(self.of_base[site.stack as usize]).or_default().base += site.figures;
        }
        pairs
    }
}
