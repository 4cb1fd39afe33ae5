//! A chained hash table in private memory.
//!
//! A key's bucket is a plain slice of its bits. Neighbouring blocks thus have neighbouring buckets,
//! which stay in the cache, and an empty bucket tells `free` at once that its block is no sample.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, fence};

use crate::shim::profiler::tables::memory::{self, Zeroable};

const HUGE_PAGE_BYTES: usize = 2 << 20;
const CHUNKS: usize = 1 << 14;
const NONE: u32 = 0;

#[derive(Clone, Copy, Default)]
pub struct Value {
    pub index: u32,
    pub size: u64,
    pub time: u64,
}

#[repr(C)]
struct Node {
    key: AtomicU64,
    next: AtomicU32,
    index: AtomicU32,
    size: AtomicU64,
    time: AtomicU64,
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for Node {}

impl Node {
    fn value(&self) -> Value {
        let (size, time) = (self.size.load(Relaxed), self.time.load(Relaxed));
        Value { index: self.index.load(Relaxed), size, time }
    }
}

/// Only [`Table::bucket_is_empty`] and [`Table::surely_lacks`] work without the sampler's lock.
pub struct Table {
    buckets: &'static [AtomicU32],
    shift: u32,
    chunks: &'static [AtomicPtr<Node>],
    chunk_bits: u32,
    changing: Changing,
}

#[derive(Default)]
#[repr(align(128))]
struct Changing {
    /// Odd while a node is being taken out.
    version: AtomicU32,
    last_new: AtomicU32,
    first_spare: AtomicU32,
    length: AtomicU32,
}

impl Table {
    /// Chooses a key's bucket by its `bits` bits from `shift` up. Nodes are mapped in chunks.
    pub fn new(shift: u32, bits: u32, chunk_bits: u32) -> Option<Self> {
        let (buckets, chunks) = (memory::zeroed(1 << bits)?, memory::zeroed(CHUNKS)?);
        Some(Self { buckets, shift, chunks, chunk_bits, changing: Changing::default() })
    }

    pub fn length(&self) -> u64 {
        self.changing.length.load(Relaxed).into()
    }

    #[inline(always)]
    pub fn bucket_is_empty(&self, key: u64) -> bool {
        self.bucket(key).load(Relaxed) == NONE
    }

    /// May say no for a key that is absent, when another thread is changing the table.
    pub fn surely_lacks(&self, key: u64) -> bool {
        let version = self.changing.version.load(Acquire);
        let mut link = self.bucket(key);
        for _ in 0..8 {
            match self.node(link.load(Acquire)) {
                Some(node) if node.key.load(Relaxed) == key => break,
                Some(node) => link = &node.next,
                None => {
                    fence(Acquire);
                    return self.changing.version.load(Relaxed) == version & !1;
                }
            }
        }
        false
    }

    /// The value most recently inserted under `key`.
    #[inline]
    pub fn get(&self, key: u64) -> Option<Value> {
        Some(self.find(key)?.1.value())
    }

    /// Hides any earlier value of the key until this one is removed. False if memory has run out.
    #[inline(always)]
    pub fn insert(&self, key: u64, value: Value) -> bool {
        let Some((number, node)) = self.spare_node().or_else(|| self.new_node()) else {
            return false;
        };
        let bucket = self.bucket(key);
        node.key.store(key, Relaxed);
        node.next.store(bucket.load(Relaxed), Relaxed);
        node.index.store(value.index, Relaxed);
        node.size.store(value.size, Relaxed);
        node.time.store(value.time, Relaxed);
        bucket.store(number, Release);
        advance(&self.changing.length, 1);
        true
    }

    #[inline]
    pub fn remove(&self, key: u64) -> Option<Value> {
        let (link, node) = self.find(key)?;
        let Changing { version, first_spare, length, .. } = &self.changing;
        let number = link.load(Relaxed);
        advance(version, 1);
        fence(Release);
        link.store(node.next.load(Relaxed), Relaxed);
        node.next.store(first_spare.load(Relaxed), Relaxed);
        fence(Release);
        advance(version, 1);
        first_spare.store(number, Relaxed);
        advance(length, -1);
        Some(node.value())
    }

    /// Works however far a change had come, as it must after a fork.
    ///
    /// # Safety
    /// This is the only thread.
    pub unsafe fn clear(&self) {
        // SAFETY: they came from `memory::zeroed`.
        unsafe { memory::zero(self.buckets) };
        for chunk in self.chunks.iter().take_while(|chunk| !chunk.load(Relaxed).is_null()) {
            // SAFETY: no bucket leads into the chunk any more, and this is the only thread.
            unsafe { memory::release(chunk.swap(null_mut(), Relaxed), self.chunk_length()) };
        }
        let Changing { version, last_new, first_spare, length } = &self.changing;
        [version, last_new, first_spare, length].iter().for_each(|word| word.store(0, Relaxed));
    }

    #[inline(always)]
    fn chunk_length(&self) -> usize {
        1 << self.chunk_bits
    }

    #[inline(always)]
    fn bucket(&self, key: u64) -> &AtomicU32 {
        let index = (key >> self.shift) as usize & (self.buckets.len() - 1);
        // SAFETY: the length is a power of two, so the mask keeps the index below it.
        unsafe { self.buckets.get_unchecked(index) }
    }

    #[inline(always)]
    fn node(&self, number: u32) -> Option<&Node> {
        let index = number.checked_sub(1)? as usize;
        let chunk =
            core::ptr::NonNull::new(self.chunks.get(index >> self.chunk_bits)?.load(Acquire))?;
        // SAFETY: a chunk holds that many nodes, and stays mapped while it is listed.
        Some(unsafe { chunk.add(index % self.chunk_length()).as_ref() })
    }

    /// A key's node, and the link that leads to it.
    #[inline(always)]
    fn find(&self, key: u64) -> Option<(&AtomicU32, &Node)> {
        let mut link = self.bucket(key);
        loop {
            let node = self.node(link.load(Relaxed))?;
            if node.key.load(Relaxed) == key {
                return Some((link, node));
            }
            link = &node.next;
        }
    }

    #[inline(always)]
    fn spare_node(&self) -> Option<(u32, &Node)> {
        let number = self.changing.first_spare.load(Relaxed);
        let node = self.node(number)?;
        self.changing.first_spare.store(node.next.load(Relaxed), Relaxed);
        Some((number, node))
    }

    #[inline(always)]
    fn new_node(&self) -> Option<(u32, &Node)> {
        let used = self.changing.last_new.load(Relaxed);
        if (used as usize).is_multiple_of(self.chunk_length()) {
            self.add_chunk(used as usize >> self.chunk_bits)?;
        }
        self.changing.last_new.store(used + 1, Relaxed);
        Some((used + 1, self.node(used + 1)?))
    }

    #[cold]
    fn add_chunk(&self, position: usize) -> Option<()> {
        let (place, nodes) =
            (self.chunks.get(position)?, memory::zeroed::<Node>(self.chunk_length())?);
        if position > 0 && size_of_val(nodes) >= HUGE_PAGE_BYTES {
            memory::prefer_huge_pages(nodes);
        }
        place.store(nodes.as_ptr().cast_mut(), Release);
        Some(())
    }
}

fn advance(word: &AtomicU32, by: i32) {
    word.store(word.load(Relaxed).wrapping_add_signed(by), Relaxed);
}
