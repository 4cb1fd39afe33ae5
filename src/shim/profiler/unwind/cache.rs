//! What is known of each return address. Reading it takes no lock.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, fence};

use super::rule::Rule;
use crate::protocol::profile::Frame;
use crate::shim::profiler::tables::memory::{self, Zeroable};

/// An address may sit this many places from its first choice.
const CHOICES: usize = 4;
/// A key is an address with the generation above it.
const GENERATION: u64 = 1 << 48;

#[derive(Clone, Copy)]
pub struct Known {
    pub frame: Frame,
    pub rule: Rule,
}

#[repr(C, align(32))]
struct Entry {
    key: AtomicU64,
    frame: AtomicU64,
    rule: [AtomicU64; 2],
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for Entry {}

/// Only the holder of the sampler's lock may change it.
pub struct Cache {
    entries: &'static [Entry],
    mask: usize,
    generation: AtomicU64,
}

impl Cache {
    pub fn new(bits: u32) -> Option<Self> {
        let entries = memory::zeroed((1 << bits) + CHOICES)?;
        Some(Self { entries, mask: (1 << bits) - 1, generation: AtomicU64::new(GENERATION) })
    }

    #[inline(always)]
    pub fn get(&self, pc: usize) -> Option<Known> {
        let key = self.key(pc);
        let entry = self.choices(pc)?.iter().find(|entry| entry.key.load(Acquire) == key)?;
        let frame = Frame(entry.frame.load(Relaxed));
        let rule = Rule::from_words([entry.rule[0].load(Relaxed), entry.rule[1].load(Relaxed)]);
        fence(Acquire);
        (entry.key.load(Relaxed) == key).then_some(Known { frame, rule })
    }

    pub fn put(&self, pc: usize, known: Known) {
        let (key, Some(choices)) = (self.key(pc), self.choices(pc)) else { return };
        let stale = choices.iter().find(|entry| entry.key.load(Relaxed) ^ key >= GENERATION);
        let entry = stale.unwrap_or(&choices[(pc ^ (pc >> 14)) % CHOICES]);
        entry.key.store(0, Relaxed);
        fence(Release);
        entry.frame.store(known.frame.0, Relaxed);
        for (word, value) in entry.rule.iter().zip(known.rule.to_words()) {
            word.store(value, Relaxed);
        }
        entry.key.store(key, Release);
    }

    pub fn clear(&self) {
        let next = self.generation.load(Relaxed).checked_add(GENERATION).unwrap_or_else(|| {
            self.entries.iter().for_each(|entry| entry.key.store(0, Relaxed));
            GENERATION
        });
        self.generation.store(next, Release);
    }

    /// Changes when the cache is cleared.
    #[inline(always)]
    pub fn key(&self, pc: usize) -> u64 {
        pc as u64 ^ self.generation.load(Relaxed)
    }

    /// None for an address that no code can have.
    #[inline(always)]
    fn choices(&self, pc: usize) -> Option<&[Entry; CHOICES]> {
        let first = (pc ^ (pc >> 14)) & self.mask;
        self.entries.get(first..).filter(|_| (pc as u64) < GENERATION)?.first_chunk()
    }
}
