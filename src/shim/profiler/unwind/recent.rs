//! Stacks that were walked lately, each with the few words of memory that decided its walk.
//!
//! If those words are the same again, so is the stack. Comparing them costs a tenth of a walk.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};

use super::cache::Cache;
use super::registers::Registers;
use super::rule::Rule;
use super::stack::Stack;
use crate::shim::profiler::tables::memory::{self, Zeroable};

const SET_BITS: u32 = 7;
/// Stacks that start at one address share a set.
const WAYS: usize = 8;
/// Makes an entry an odd number of cache lines long, so that entries spread over the cache.
const MAX_CHECKS: usize = 130;
/// A check is a word's value, below its distance in words from the stack pointer.
const VALUE_BITS: u32 = 48;

/// A stack's hash and depth.
pub type Summary = (u64, u32);

#[repr(C, align(64))]
struct Entry {
    /// Odd while the entry is being written.
    version: AtomicU64,
    /// The stack pointer, and the program counter as the cache knows it.
    start: [AtomicU64; 2],
    /// The frame pointer at the start; zero if no frame uses it.
    fp: AtomicU64,
    hash: AtomicU64,
    depth: AtomicU32,
    length: AtomicU32,
    checks: [AtomicU64; MAX_CHECKS],
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for Entry {}

/// Takes no lock.
pub struct RecentStacks {
    sets: &'static [[Entry; WAYS]],
    misses: AtomicU32,
}

impl RecentStacks {
    pub fn new() -> Option<Self> {
        Some(Self { sets: memory::zeroed(WAYS << SET_BITS)?.as_chunks().0, misses: 0.into() })
    }

    #[inline(always)]
    pub fn find(&self, cache: &Cache, start: Registers, stack: &Stack) -> Option<Summary> {
        let (key, words) = (key(cache, start), stack.words_from(start.sp)?);
        let holds = |check: &AtomicU64| {
            let check = check.load(Relaxed);
            words.get((check >> VALUE_BITS) as usize) == Some(check & ((1 << VALUE_BITS) - 1))
        };
        self.set(start)?.iter().find_map(|entry| {
            let version = entry.version.load(Acquire);
            (entry.start[0].load(Relaxed) == key[0] && entry.start[1].load(Relaxed) == key[1])
                .then_some(())?;
            [0, start.fp as u64].contains(&entry.fp.load(Relaxed)).then_some(())?;
            let checks = entry.checks.get(..entry.length.load(Relaxed) as usize)?;
            checks.iter().all(holds).then_some(())?;
            let summary = (entry.hash.load(Relaxed), entry.depth.load(Relaxed));
            fence(Acquire);
            (entry.version.load(Relaxed) == version & !1).then_some(summary)
        })
    }

    /// Keeps one in several of the stacks that were not found. A common one soon gets in, and a
    /// program whose stacks seldom repeat pays little.
    #[inline(never)]
    pub fn offer(&self, cache: &Cache, start: Registers, mut stack: Stack, summary: Summary) {
        const ONE_IN: u32 = 13;
        let misses = self.misses.load(Relaxed).wrapping_add(1);
        self.misses.store(misses, Relaxed);
        let Some(set) = self.set(start).filter(|_| misses.is_multiple_of(ONE_IN)) else { return };
        let unused = set.iter().find(|entry| entry.start[0].load(Relaxed) == 0);
        let entry = unused.unwrap_or(&set[misses as usize % WAYS]);
        let version = entry.version.load(Relaxed) & !1;
        if entry.version.compare_exchange(version, version + 1, Acquire, Relaxed).is_err() {
            return;
        }
        fence(Release);
        let key = key(cache, start);
        let length = write_checks(entry, cache, start, &mut stack);
        entry.start[0].store(length.map_or(0, |_| key[0]), Relaxed);
        entry.start[1].store(key[1], Relaxed);
        entry.length.store(length.unwrap_or(0) as u32, Relaxed);
        entry.hash.store(summary.0, Relaxed);
        entry.depth.store(summary.1, Relaxed);
        entry.version.store(version + 2, Release);
    }

    #[inline(always)]
    fn set(&self, start: Registers) -> Option<&[Entry; WAYS]> {
        self.sets.get(start.sp.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SET_BITS))
    }
}

#[inline(always)]
fn key(cache: &Cache, start: Registers) -> [u64; 2] {
    [start.sp as u64, cache.key(start.pc)]
}

/// Returns how many it wrote. None unless the stack is whole, and all its frames are ordinary.
fn write_checks(
    entry: &Entry,
    cache: &Cache,
    start: Registers,
    stack: &mut Stack,
) -> Option<usize> {
    let (words, mut length) = (stack.words_from(start.sp)?, 0);
    let mut add = |address: usize| {
        let index = u16::try_from(address.checked_sub(start.sp)? / 8).ok()?;
        let value = words.get(index.into()).filter(|value| value >> VALUE_BITS == 0)?;
        entry.checks.get(length)?.store(u64::from(index) << VALUE_BITS | value, Relaxed);
        length += 1;
        Some(())
    };
    // The register mostly holds other things, so a saved value matters only once a frame uses it.
    let (mut registers, mut fp_saved_at) = (start, None);
    entry.fp.store(0, Relaxed);
    loop {
        let rule = cache.get(registers.pc)?.rule;
        if rule.flags == Rule::OUTERMOST {
            return Some(length);
        }
        (rule.flags & !Rule::FROM_FP == 0 && rule.return_offset != 0).then_some(())?;
        match (rule.flags == Rule::FROM_FP, fp_saved_at) {
            (true, Some(address)) => add(address)?,
            (true, None) => entry.fp.store(start.fp as u64, Relaxed),
            (false, _) => {}
        }
        registers = rule.step(registers, stack)?;
        add(registers.sp.wrapping_add_signed(rule.return_offset as isize))?;
        if rule.fp_offset != 0 {
            fp_saved_at = Some(registers.sp.wrapping_add_signed(rule.fp_offset as isize));
        }
    }
}
