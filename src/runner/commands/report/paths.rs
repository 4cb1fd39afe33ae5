//! Stacks as paths of function names, by which two profiles are matched: a rebuild moves addresses.

use std::collections::BTreeMap;

use super::pairs::Pair;
use super::subject::{Part, Report};
use crate::runner::profile::recording::{Interner, Profile, StackId};

pub type PathId = u32;

pub struct Paths<'a> {
    pub names: Vec<&'a str>,
    /// Indices of names, outermost first.
    pub paths: Vec<Vec<u32>>,
    /// The path of each stack of the profile, and of each stack of the base.
    of_profile: Vec<PathId>,
    of_base: Vec<PathId>,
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

    pub fn of(&self, is_base: bool, stack: StackId) -> PathId {
        (if is_base { &self.of_base } else { &self.of_profile })[stack as usize]
    }

    pub fn names_of(&self, path: PathId) -> impl Iterator<Item = &'a str> {
        self.paths[path as usize].iter().map(|&name| self.names[name as usize])
    }

    pub fn pairs(&self, report: &Report) -> BTreeMap<PathId, Pair> {
        let mut pairs = BTreeMap::<_, Pair>::new();
        for Part { is_base, site, pair, .. } in report.parts() {
            *pairs.entry(self.of(is_base, site.stack)).or_default() += pair;
        }
        pairs
    }
}
