//! What the shim knows of each 32 MiB chunk of the window.
//!
//! mimalloc fills a chunk from its start, so the furthest block handed out marks the edge of the
//! memory that has never been touched. Small blocks have an edge of their own, because they also
//! fill the gaps between bigger ones, and chunks that those have left.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8};

use super::window;
use crate::shim::mimalloc::layout::{CHUNK_BYTES, SHARED_BLOCK_BYTES, SLICE_BLOCK_BYTES};

/// The edge is tracked in steps of this size.
const STEP_BYTES: usize = 512 << 10;

pub struct Chunk {
    /// Steps that lie ahead of each edge. Zero outside arenas, where there is nothing to track.
    steps_left: [AtomicU8; 2],
    hugetlb: AtomicBool,
    /// Steps from the start up to which huge pages have been advised.
    advised_steps: AtomicU8,
}

static CHUNKS: [Chunk; window::MAX_BYTES / CHUNK_BYTES] = [const {
    Chunk {
        steps_left: [AtomicU8::new(0), AtomicU8::new(0)],
        hugetlb: AtomicBool::new(false),
        advised_steps: AtomicU8::new(0),
    }
}; _];

impl Chunk {
    #[inline(always)]
    fn steps_left_for(&self, block_size: usize) -> &AtomicU8 {
        &self.steps_left[usize::from(block_size > SLICE_BLOCK_BYTES)]
    }
}

const STEPS: u8 = (CHUNK_BYTES / STEP_BYTES) as u8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Blocks so small that handing them out touches most of their memory.
    Small,
    Medium,
    /// Blocks with a page each.
    Large,
}

/// Memory that the heap has just reached for the first time.
pub struct FreshRange {
    pub range: Range<usize>,
    pub kind: Kind,
    /// Whether the block came from `calloc`.
    pub is_zeroed: bool,
    chunk: &'static Chunk,
}

impl FreshRange {
    pub fn chunk(&self) -> Range<usize> {
        let start = (self.range.end - 1) & !(CHUNK_BYTES - 1);
        start..start + CHUNK_BYTES
    }

    pub fn advised_end(&self) -> usize {
        self.chunk().start + usize::from(self.chunk.advised_steps.load(Relaxed)) * STEP_BYTES
    }

    pub fn set_advised_end(&self, end: usize) {
        self.chunk.advised_steps.store(((end - self.chunk().start) / STEP_BYTES) as u8, Relaxed);
    }
}

#[inline(always)]
fn chunk_at(address: usize) -> Option<&'static Chunk> {
    CHUNKS.get(window::offset_of(address) / CHUNK_BYTES)
}

fn chunks_in(range: Range<usize>) -> impl Iterator<Item = &'static Chunk> {
    (range.start & !(CHUNK_BYTES - 1)..range.end).step_by(CHUNK_BYTES).filter_map(chunk_at)
}

/// The steps of its chunk that lie wholly past `address`.
#[inline(always)]
fn steps_after(address: usize) -> u8 {
    (!address % CHUNK_BYTES / STEP_BYTES) as u8
}

pub fn mark_arena(range: Range<usize>) {
    chunks_in(range).flat_map(|chunk| &chunk.steps_left).for_each(|it| it.store(STEPS, Relaxed));
}

pub fn mark_hugetlb(range: Range<usize>) {
    chunks_in(range).for_each(|chunk| chunk.hugetlb.store(true, Relaxed));
}

pub fn holds_hugetlb(range: Range<usize>) -> bool {
    chunks_in(range).any(|chunk| chunk.hugetlb.load(Relaxed))
}

/// The last byte that is surely a block's own, although alignment may have moved its pointer.
#[inline(always)]
fn reach(block: usize, size: usize) -> usize {
    block + size.saturating_sub(SHARED_BLOCK_BYTES)
}

#[inline(always)]
pub fn may_be_fresh(block: usize, size: usize) -> bool {
    let reach = reach(block, size);
    chunk_at(reach)
        .is_some_and(|chunk| steps_after(reach) < chunk.steps_left_for(size).load(Relaxed))
}

/// Moves the edge past a block. Of threads that race, one gets each piece of fresh.
pub fn advance(block: usize, size: usize, is_zeroed: bool) -> Option<FreshRange> {
    let kind = match size {
        ..=SLICE_BLOCK_BYTES => Kind::Small,
        _ if size <= SHARED_BLOCK_BYTES => Kind::Medium,
        _ => Kind::Large,
    };
    let reach = reach(block, size);
    let chunk = chunk_at(reach)?;
    let edge =
        |steps_left: u8| (reach | (CHUNK_BYTES - 1)) + 1 - usize::from(steps_left) * STEP_BYTES;
    let old_edge = edge(chunk.steps_left_for(size).fetch_min(steps_after(reach), Relaxed));
    let range = old_edge..edge(steps_after(reach));
    let first_step = block & !(STEP_BYTES - 1);
    let small_edge = edge(chunk.steps_left_for(0).load(Relaxed));
    // A large block can begin in the chunk before. What small blocks have filled is not new.
    let start =
        if block < edge(STEPS) { first_step } else { range.start.max(first_step.min(small_edge)) };
    (!range.is_empty()).then_some(FreshRange { range: start..range.end, kind, is_zeroed, chunk })
}
