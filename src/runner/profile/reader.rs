//! Reading the profiler's shared tables, which may be changing or scribbled on.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use super::module_files::perf_map;
use super::recording::{
    Amount, Bucket, CodeBuilder, Dropped, Figures, Function, FunctionId, ModuleId, RawFrame, Site,
    StackId,
};
use crate::protocol::profile::classes::lifetime_bounds;
use crate::protocol::profile::script::{self, ScriptFrame};
use crate::protocol::profile::{self, Bin, Frame, MAX_DEPTH, Total, View, Weight};
use crate::runner::session::Counters;

const UNKNOWN: RawFrame = RawFrame::Native(None, 0);

/// All that the sampler recorded of one process.
pub struct Heap {
    pub peak_bytes: u64,
    /// Never empty, and ends with the heap's latest size.
    pub timeline: Vec<(u64, u64)>,
    pub sites: Vec<Site>,
    pub dropped: Dropped,
    /// Whether the sampler stopped before the process did.
    pub is_partial: bool,
    /// A set of [`script::Gap`].
    pub script_gaps: u64,
    pub lacks_mapping_calls: bool,
}

pub struct Reader<'a> {
    view: View<'a>,
    sample_bytes: Option<u64>,
    code: &'a mut CodeBuilder,
    bins: HashMap<usize, Vec<&'a Bin>>,
    modules: HashMap<usize, Option<ModuleId>>,
    functions: HashMap<u32, Option<FunctionId>>,
    stacks: HashMap<(usize, usize), StackId>,
    perf_map: Option<ModuleId>,
    /// Whether anything read so far was impossible.
    pub found_damage: bool,
    pub found_deep_stack: bool,
}

impl<'a> Reader<'a> {
    pub fn new(view: View<'a>, sample_bytes: Option<u64>, code: &'a mut CodeBuilder) -> Self {
        let mut bins = HashMap::<_, Vec<_>>::new();
        for bin in view.bins.iter().take(view.header.bins_claimed.load(Relaxed) as usize) {
            if let Some(index) = (bin.owner.load(Acquire) as usize).checked_sub(1) {
                bins.entry(index).or_default().push(bin);
            }
        }
        let found_damage = view.header.magic.load(Relaxed) != profile::MAGIC;
        let (modules, functions, stacks) = Default::default();
        Self {
            view,
            sample_bytes,
            code,
            bins,
            modules,
            functions,
            stacks,
            perf_map: None,
            found_damage,
            found_deep_stack: false,
        }
    }

    /// Names the generated code of the next [`Reader::heap`], if that process wrote a list of it.
    pub fn use_perf_map_of(&mut self, pid: Option<u32>, run: Duration) {
        let path = pid.and_then(|pid| perf_map::find(pid, run));
        self.perf_map = path.map(|path| self.code.module(&path, &[]));
    }

    /// None if the sampler never started in this process. No time is later than `now_ns`.
    pub fn heap(&mut self, index: usize, counted: &Counters, now_ns: u64) -> Option<Heap> {
        let process = self.view.processes.get(index)?;
        let started = Some(process.started_ns.load(Acquire)).filter(|&time| time != 0)?;
        let mut timeline = vec![(0, 0)];
        timeline.extend(process.timeline.points());
        let mut peak_bytes = process.peak_bytes.load(Relaxed);
        let mut peak_number = Some(process.peak_number.load(Relaxed));
        if self.sample_bytes.is_some() {
            let own = |bytes: u64| bytes.saturating_sub(process.inherited_bytes.load(Relaxed));
            let rose = counted.peak_live_bytes > process.counted_peak_bytes.load(Relaxed);
            let latest_peak = own(if rose { counted.peak_live_bytes } else { counted.live_bytes });
            let time = timeline.last().map_or(0, |&(time, _)| time);
            if latest_peak > peak_bytes {
                (peak_bytes, peak_number) = (latest_peak, None);
                timeline.push((time, latest_peak));
            }
            timeline.push((time, own(counted.live_bytes)));
        }
        for (time, bytes) in &mut timeline {
            (*time, *bytes) = (started.saturating_add(*time).min(now_ns), peak_bytes.min(*bytes));
        }
        timeline.dedup();
        let mut dropped = Dropped {
            unattributed: self.amount(&process.unattributed),
            untracked: self.amount(&process.untracked),
        };
        let sites = self.sites(index, peak_number, &mut dropped);
        let is_partial = process.stopped.load(Relaxed) != 0;
        let script_gaps = process.script_gaps.load(Relaxed);
        let lacks_mapping_calls =
            process.missed_mappings.load(Relaxed) | process.unmappings_wait.load(Relaxed) != 0;
        Some(Heap {
            peak_bytes,
            timeline,
            sites,
            dropped,
            is_partial,
            script_gaps,
            lacks_mapping_calls,
        })
    }

    /// Without a `peak_number`, the peak came after the last change to any bin.
    fn sites(
        &mut self,
        index: usize,
        peak_number: Option<u64>,
        dropped: &mut Dropped,
    ) -> Vec<Site> {
        let mut sites = BTreeMap::<StackId, Site>::new();
        for bin in self.bins.remove(&index).unwrap_or_default() {
            let (live, allocated) = (self.amount(&bin.live), self.amount(&bin.allocated));
            if allocated.count == 0.0 {
                continue;
            }
            let Some(stack) = self.stack(bin) else {
                self.found_damage = true;
                dropped.unattributed += allocated;
                continue;
            };
            let changed_since_peak = Some(bin.peak_number.load(Relaxed)) == peak_number;
            let peak = if changed_since_peak { self.amount(&bin.at_peak) } else { live };
            let site = sites.entry(stack).or_insert_with(|| Site { stack, ..Site::default() });
            add_bin(site, bin, Figures { allocated, peak, live });
        }
        sites.into_values().collect()
    }

    fn amount(&self, total: &Total) -> Amount {
        let Weight { count, bytes } = total.get();
        let (count, bytes) = (unscaled(count), unscaled(bytes));
        match self.sample_bytes {
            Some(interval) => Amount::estimated(count, bytes, interval),
            None => Amount { count, bytes, ..Amount::default() },
        }
    }

    /// The resident bytes that each stack of a process was charged with, and how many times.
    pub fn charges(&mut self, index: usize) -> Vec<(StackId, Weight)> {
        let bins = self.bins.remove(&(index | profile::GROWTH_BIN as usize)).unwrap_or_default();
        let charge = |bin: &Bin| {
            let (stack, weight) = (self.stack(bin)?, bin.allocated.get());
            Some((
                stack,
                Weight { count: weight.count / Weight::ONE, bytes: weight.bytes / Weight::ONE },
            ))
        };
        bins.into_iter().filter_map(charge).collect()
    }

    pub fn stack(&mut self, bin: &Bin) -> Option<StackId> {
        let first = bin.first_frame.load(Relaxed) as usize;
        let depth = Some(bin.depth.load(Relaxed) as usize).filter(|&depth| depth <= MAX_DEPTH)?;
        if let Some(&known) = self.stacks.get(&(first, depth)) {
            return Some(known);
        }
        self.found_deep_stack |= depth == MAX_DEPTH;
        let stored = self.view.frames.get(first..first + depth)?;
        let mut frames: Vec<_> =
            stored.iter().map(|it| self.frame(Frame(it.load(Relaxed)))).collect();
        frames.dedup_by(|next, kept| *next == UNKNOWN && *kept == UNKNOWN);
        let stack = self.code.stack(frames);
        self.stacks.insert((first, depth), stack);
        Some(stack)
    }

    fn frame(&mut self, frame: Frame) -> RawFrame {
        match frame.script() {
            Some(ScriptFrame { index, line }) => self
                .function(index)
                .map_or(UNKNOWN, |function| RawFrame::Interpreted { function, line }),
            None => self.place_of(frame).into(),
        }
    }

    fn function(&mut self, index: u32) -> Option<FunctionId> {
        *self.functions.entry(index).or_insert_with(|| {
            let mut words =
                self.view.frames.get(index as usize..)?.iter().map(|it| it.load(Relaxed));
            let mut text = || {
                script::text(&mut words)
                    .map(|(width, bytes)| decoded(width, &bytes.collect::<Vec<_>>()))
            };
            let (name, file) = (text().filter(|name| !name.is_empty())?, text()?);
            Some(self.code.function(Function { name, file, ..Function::default() }))
        })
    }

    fn place_of(&mut self, frame: Frame) -> (Option<ModuleId>, u64) {
        match (frame.module(), self.perf_map) {
            (Some(index), _) => (self.module(index), frame.address()),
            (None, Some(map)) if frame != Frame::UNKNOWN => (Some(map), frame.address()),
            (None, _) => (None, 0),
        }
    }

    fn module(&mut self, index: usize) -> Option<ModuleId> {
        let bytes = |stored: &[AtomicU8], length: u32| -> Option<Vec<u8>> {
            Some(stored.get(..length as usize)?.iter().map(|byte| byte.load(Relaxed)).collect())
        };
        *self.modules.entry(index).or_insert_with(|| {
            let module = self.view.modules.get(index)?;
            let path = bytes(&module.path, module.path_length.load(Acquire))?;
            let build_id = bytes(&module.build_id, module.build_id_length.load(Relaxed))?;
            (!path.is_empty()).then(|| self.code.module(&String::from_utf8_lossy(&path), &build_id))
        })
    }
}

fn decoded(width: usize, bytes: &[u8]) -> String {
    if width == script::UTF_8 {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let units = bytes
        .chunks_exact(width)
        .map(|unit| unit.iter().rfold(0, |code, &byte| code << 8 | u32::from(byte)));
    units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

fn unscaled(scaled: u64) -> f64 {
    scaled as f64 / Weight::ONE as f64
}

fn add_bin(site: &mut Site, bin: &Bin, figures: Figures) {
    site.figures.allocated += figures.allocated;
    site.figures.peak += figures.peak;
    site.figures.live += figures.live;
    let (low, high) = (bin.smallest.load(Relaxed), bin.largest.load(Relaxed));
    let count = figures.allocated.count;
    add_bucket(&mut site.sizes, Bucket { low, high: high.max(low), count });
    for (class, freed) in bin.lifetimes.iter().enumerate() {
        let ((low, high), count) = (lifetime_bounds(class), unscaled(freed.load(Relaxed)));
        if count > 0.0 {
            add_bucket(&mut site.lifetimes, Bucket { low, high, count });
        }
    }
}

fn add_bucket(buckets: &mut Vec<Bucket>, new: Bucket) {
    match buckets.binary_search_by_key(&(new.low, new.high), |bucket| (bucket.low, bucket.high)) {
        Ok(found) => buckets[found].count += new.count,
        Err(place) => buckets.insert(place, new),
    }
}
