//! What every format is made from.

use anyhow::Result;

use super::pairs::{self, Pair, Variances};
use super::series::Series;
use crate::runner::base::failure::usage;
use crate::runner::profile::recording::{
    Amount, Figures, Frame, Function, Metric, Place, Profile, Site, StackId,
};

const DROPPED: &str = "[dropped]";
const AFTER_EXIT: &str = "the program has exited, and may have freed what grew; its last snapshot would still show that.";

pub struct Report {
    pub profile: Profile,
    pub base: Option<Profile>,
    pub metric: Metric,
    /// How many rows the user asked for.
    pub top: Option<usize>,
    /// Whether the two are snapshots of one run.
    pub is_one_run: bool,
    /// Whether the tree's PSS decides. The sites are still ranked by `metric`.
    pub is_by_resident: bool,
    /// If there are further snapshots between them.
    pub series: Option<Series>,
    /// For each site of the profile, and of the base. Empty unless they are of one run.
    shared: [Vec<Variances>; 2],
}

/// A site of the profile or of the base, with its figures on that side of a pair.
pub struct Part<'a> {
    pub is_base: bool,
    pub site: &'a Site,
    pub pair: Pair,
}

impl Report {
    pub fn new(
        mut profile: Profile,
        mut base: Option<Profile>,
        metric: Option<Metric>,
        top: Option<usize>,
        with_dropped: bool,
    ) -> Self {
        if with_dropped {
            base.iter_mut().chain([&mut profile]).for_each(give_dropped_a_site);
        }
        let earlier = base.as_ref().filter(|base| base.is_of_the_run_of(&profile));
        let shared = earlier.map(|base| pairs::shared_variances(&profile, base));
        let is_one_run = shared.is_some();
        let metric = metric.unwrap_or(if is_one_run { Metric::Live } else { Metric::Allocated });
        let shared = shared.unwrap_or_default();
        let has_exited = !profile.is_running() && profile.killed_by().is_none();
        profile.notes.extend((is_one_run && has_exited).then(|| AFTER_EXIT.to_owned()));
        Self { profile, base, metric, top, is_one_run, is_by_resident: false, series: None, shared }
    }

    pub fn judge_by_resident(&mut self) -> Result<()> {
        let profiles = || [&self.profile].into_iter().chain(&self.base);
        if profiles().any(|profile| profile.pss_bytes().is_none()) {
            return Err(usage("--metric resident: a profile has no readings of resident memory"));
        }
        if profiles().any(Profile::lacks_pss) {
            self.profile
                .notes
                .push("a profile has no PSS, so its shared pages count in each process.".into());
        }
        self.is_by_resident = true;
        Ok(())
    }

    /// The tree's PSS, as the live bytes of a pair.
    pub fn pss(&self) -> Option<Pair> {
        let figures = |profile: &Profile| {
            Some(Figures { live: Amount::exact(0, profile.pss_bytes()?), ..Figures::default() })
        };
        Some(Pair {
            now: figures(&self.profile)?,
            base: figures(self.base.as_ref()?)?,
            ..Pair::default()
        })
    }

    /// In the order of [`Profile::sites`], with the base's last.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let sides = [&self.profile].into_iter().chain(&self.base).zip(&self.shared);
        sides.zip([false, true]).flat_map(|((profile, shared), is_base)| {
            profile.sites().enumerate().map(move |(index, site)| {
                let shared = shared.get(index).copied().unwrap_or_default();
                let mut pair = Pair { shared, ..Pair::default() };
                *(if is_base { &mut pair.base } else { &mut pair.now }) = site.figures;
                Part { is_base, site, pair }
            })
        })
    }

    pub fn total(&self) -> Pair {
        let mut total = Pair::default();
        self.parts().for_each(|part| total += part.pair);
        let base = self.base.as_ref().map(Profile::total).unwrap_or_default();
        Pair { now: self.profile.total(), base, ..total }
    }

    pub fn caveats(&self) -> Vec<String> {
        let own = self.profile.caveats();
        let of_base = self.base.iter().flat_map(Profile::caveats);
        let of_base = of_base.filter(|caveat| !self.is_one_run || !own.contains(caveat));
        let of_base: Vec<_> = of_base.map(|caveat| format!("in the base, {caveat}")).collect();
        [own, of_base].concat()
    }
}

/// Makes the exports add up to the totals when some allocations are in no site.
fn give_dropped_a_site(profile: &mut Profile) {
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
