//! A figure beside its base, and the error of their difference.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::AddAssign;

use crate::runner::profile::recording::{Estimate, Figures, Metric, Profile, StackId};

/// By [`Metric::ALL`].
pub type Variances = [f64; 4];

#[derive(Clone, Copy, Default)]
pub struct Pair {
    pub now: Figures,
    pub base: Figures,
    /// How much of their two variances comes from samples that are in both.
    pub shared: Variances,
}

impl Pair {
    pub fn change(&self, metric: Metric) -> Estimate {
        self.excess(metric, 1.0)
    }

    /// By how much the figure exceeds `factor` times the base.
    pub fn excess(&self, metric: Metric, factor: f64) -> Estimate {
        let (now, base) = (metric.of(&self.now), metric.of(&self.base));
        let variance =
            now.variance + factor * (factor * base.variance - self.shared[metric as usize]);
        Estimate { value: now.value - factor * base.value, variance: variance.max(0.0) }
    }

    /// Such as `+4.2%`, or `new`.
    pub fn percentage(&self, metric: Metric) -> String {
        match 100.0 * self.change(metric).value / metric.of(&self.base).value {
            percent if percent.is_nan() || percent == 0.0 => "0%".into(),
            percent if percent.is_infinite() => "new".into(),
            percent if percent.abs() < 99.95 => format!("{percent:+.1}%"),
            percent => format!("{percent:+.0}%"),
        }
    }
}

impl AddAssign for Pair {
    fn add_assign(&mut self, other: Self) {
        self.now += other.now;
        self.base += other.base;
        self.shared.iter_mut().zip(other.shared).for_each(|(sum, more)| *sum += more);
    }
}

/// For each site of two snapshots of one run, the variance that is surely in both.
///
/// A steady cache is the same samples twice, and adds nothing to the error of a change. All that the
/// earlier one had allocated is in the later one. What is live in the later one was live in the
/// earlier too, but for at most what was allocated between them.
pub fn shared_variances(now: &Profile, base: &Profile) -> [Vec<Variances>; 2] {
    let keys = [now, base].map(site_keys);
    let mut sides = HashMap::<u64, [Vec<Figures>; 2]>::new();
    for (side, profile) in [now, base].into_iter().enumerate() {
        for (&key, site) in keys[side].iter().zip(profile.sites()) {
            sides.entry(key).or_default()[side].push(site.figures);
        }
    }
    let shared = |key: &u64| {
        let [[now], [base]] = sides[key].each_ref().map(Vec::as_slice) else {
            return Variances::default();
        };
        let least = |metric: Metric| metric.of(now).variance.min(metric.of(base).variance);
        let between = (now.allocated.bytes_variance - base.allocated.bytes_variance).abs();
        let later = if now.allocated.bytes >= base.allocated.bytes { now } else { base };
        let live = (later.live.bytes_variance - between).clamp(0.0, least(Metric::Live));
        [least(Metric::Allocated), least(Metric::Count), 0.0, live]
    };
    keys.each_ref().map(|keys| keys.iter().map(shared).collect())
}

/// Each profile numbers its stacks in its own way.
fn site_keys(profile: &Profile) -> Vec<u64> {
    let code = &profile.code;
    let key = |pid: u32, stack: StackId| {
        let mut hasher = DefaultHasher::new();
        pid.hash(&mut hasher);
        for frame in code.stacks[stack as usize].iter().map(|&id| &code.frames[id as usize]) {
            let place = frame.places[0];
            (frame.address, place.line, &code.functions[place.function as usize].name)
                .hash(&mut hasher);
        }
        hasher.finish()
    };
    let processes = profile.processes.iter();
    processes.flat_map(|it| it.sites.iter().map(|site| key(it.pid, site.stack))).collect()
}
