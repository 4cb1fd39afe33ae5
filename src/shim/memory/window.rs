//! The address window that holds all of the shim's blocks, so that an address alone tells whose a
//! block is. It is not reserved, because that would count against address-space limits.
//!
//! Its lower half is the arenas' regions, and its upper half is one region for slices. Each is
//! mapped from its start, without a break, as far as it has been needed.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};

use super::strays;
use crate::protocol::session::HeapState;
use crate::protocol::window::{ALIGNMENT, SHARE_OF_LIMIT, bounds};
use crate::shim::mimalloc::layout::AREA_BYTES;
use crate::shim::os::{sandbox, sys};

const _: () = assert!(ALIGNMENT == AREA_BYTES);

/// Regions are numbered, and the arenas come first.
pub const ARENAS: usize = 32;
pub const SLICES: usize = ARENAS;

/// With room for less than this under a limit, the heap is not worth starting.
pub const LEAST_BYTES: usize = 64 << 20;
const MOST_BYTES: usize = 2 << 40;
/// The largest hugetlb page, so that the base suits any of them.
const BASE_ALIGNMENT: usize = 1 << 30;
/// Outside any address space, so that a thread which reads a base too early only misses.
const NOWHERE: usize = 1 << 62;
const NOT_REFUSED: u8 = HeapState::Mimalloc as u8;

#[repr(C, align(64))]
struct Window {
    slices_base: AtomicUsize,
    /// The slices' extent as each fast path of `free` sees it: zero while that is closed.
    fast_extents: [AtomicUsize; 2],
    base: AtomicUsize,
    /// The logarithm of the length of an arena's region.
    shift: AtomicU32,
    /// Why nothing more is mapped, as a [`HeapState`].
    refusal: AtomicU8,
    /// How far each region is mapped. Whoever holds a block has synchronised with its mapping.
    extents: [AtomicUsize; ARENAS + 1],
    mapped: AtomicUsize,
    /// The most that may be mapped, by the latest limits known.
    share: AtomicUsize,
}

static WINDOW: Window = Window {
    slices_base: AtomicUsize::new(NOWHERE),
    fast_extents: [const { AtomicUsize::new(0) }; _],
    base: AtomicUsize::new(NOWHERE),
    shift: AtomicU32::new(0),
    refusal: AtomicU8::new(NOT_REFUSED),
    extents: [const { AtomicUsize::new(0) }; _],
    mapped: AtomicUsize::new(0),
    share: AtomicUsize::new(usize::MAX),
};

/// The region of one of the shim's blocks.
#[inline(always)]
pub fn region_of(block: *mut u8) -> Option<usize> {
    let (offset, shift) =
        (block.addr().wrapping_sub(WINDOW.base.load(Relaxed)), WINDOW.shift.load(Relaxed));
    let region = offset.wrapping_shr(shift).min(SLICES);
    let is_mapped = offset - region.wrapping_shl(shift) < WINDOW.extents[region].load(Relaxed);
    (is_mapped && !(strays::have_existed() && strays::includes(block))).then_some(region)
}

/// The same, for a span.
#[inline(always)]
pub fn arena_of(block: *mut u8) -> Option<usize> {
    region_of(block).filter(|&region| region != SLICES)
}

#[inline(always)]
pub fn contains(block: *mut u8) -> bool {
    region_of(block).is_some()
}

#[inline(always)]
pub fn addresses(region: usize) -> Range<usize> {
    let length = 1usize.wrapping_shl(WINDOW.shift.load(Relaxed));
    let start = WINDOW.base.load(Relaxed) + region * length;
    start..start + if region == SLICES { ARENAS * length } else { length }
}

/// The part of a region that has been mapped.
pub fn extent(region: usize) -> Range<usize> {
    let start = addresses(region).start;
    start..start + WINDOW.extents.get(region).map_or(0, |extent| extent.load(SeqCst))
}

/// Disowns a block of the system allocator's that lies in a gap. An address alone then no longer
/// tells whose a block is, so the fast paths of `free` close for good.
#[cold]
pub fn admit_stray(block: *mut u8) {
    strays::add(block);
    WINDOW.fast_extents.iter().for_each(|extent| extent.store(0, SeqCst));
}

#[derive(Clone, Copy)]
pub enum FastPath {
    Plain,
    Counted,
}

/// Whether the block is in a slice, and the path is open.
#[inline(always)]
pub fn admits(path: FastPath, block: *mut u8) -> bool {
    match path {
        // The compiler never makes an atomic load the operand of another instruction.
        #[cfg(target_arch = "x86_64")]
        FastPath::Plain => {
            // SAFETY: this reads two aligned words, as relaxed loads would.
            unsafe {
                core::arch::asm!(
                    "mov rax, {block}",
                    "sub rax, qword ptr [rip + {window} + {base}]",
                    "cmp rax, qword ptr [rip + {window} + {extent}]",
                    "jae {outside}",
                    block = in(reg) block.addr(),
                    window = sym WINDOW,
                    base = const core::mem::offset_of!(Window, slices_base),
                    extent = const core::mem::offset_of!(Window, fast_extents),
                    outside = label { return false },
                    out("rax") _,
                    options(readonly, nostack),
                );
            }
            true
        }
        _ => {
            let offset = block.addr().wrapping_sub(WINDOW.slices_base.load(Relaxed));
            offset < WINDOW.fast_extents[path as usize].load(Relaxed)
        }
    }
}

pub fn set_open(path: FastPath, open: bool) {
    // One byte admits no block, and lets the extent follow the region from now on.
    WINDOW.fast_extents[path as usize].store(open.into(), SeqCst);
    widen_open_paths();
}

fn widen_open_paths() {
    for fast in &WINDOW.fast_extents {
        let widen = |seen: usize| {
            (seen != 0 && !strays::have_existed()).then(|| seen.max(extent(SLICES).len()))
        };
        let _ = fast.fetch_update(SeqCst, SeqCst, widen);
    }
}

/// Picks the base. It is as random as the kernel made the stack and this library.
pub fn place() {
    let stack = sys::auxiliary(libc::AT_RANDOM);
    let bounds = bounds(stack);
    let seed = (stack ^ (&raw const WINDOW as usize).rotate_left(29))
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        >> 20;
    let length = (bounds.len() / 2).clamp(1, MOST_BYTES);
    let base = (bounds.start + seed % (bounds.len() / 2).max(1)) & !(BASE_ALIGNMENT - 1);
    WINDOW.shift.store((length / (2 * ARENAS)).max(1).ilog2(), Relaxed);
    WINDOW.base.store(base, Relaxed);
    WINDOW.slices_base.store(addresses(SLICES).start, Relaxed);
}

/// Whether the heap may have `length` more bytes under the process's limits.
pub fn limits_allow(length: usize) -> bool {
    sandbox::unless_filtered(|| {
        let limit = sys::limit(libc::RLIMIT_AS).min(sys::limit(libc::RLIMIT_DATA));
        WINDOW.share.store((limit / SHARE_OF_LIMIT) as usize, Relaxed);
    });
    WINDOW.mapped.load(Relaxed).saturating_add(length) <= WINDOW.share.load(Relaxed)
}

pub fn is_unlimited() -> bool {
    WINDOW.share.load(Relaxed) == (u64::MAX / SHARE_OF_LIMIT) as usize
}

pub fn fits_under(limit: u64) -> bool {
    WINDOW.mapped.load(Relaxed) as u64 <= limit / SHARE_OF_LIMIT
}

/// Follows a limit that the program has set, since under a seccomp filter it cannot be asked for.
pub fn note_limit(limit: u64) {
    WINDOW.share.fetch_min((limit / SHARE_OF_LIMIT) as usize, Relaxed);
}

/// The number of address bits that any of mimalloc's blocks needs.
pub fn address_bits() -> u32 {
    usize::BITS - addresses(SLICES).end.leading_zeros()
}

/// Maps nothing from now on.
pub fn refuse(reason: HeapState) {
    let _ = WINDOW.refusal.compare_exchange(NOT_REFUSED, reason as u8, SeqCst, SeqCst);
}

pub fn refusal() -> Option<HeapState> {
    HeapState::from_code(WINDOW.refusal.load(SeqCst)).filter(|&state| state != HeapState::Mimalloc)
}

/// Call this once `bytes`, which follow what a region had, are mapped.
pub fn note_extended(region: usize, bytes: Range<usize>) {
    WINDOW.mapped.fetch_add(bytes.len(), Relaxed);
    WINDOW.extents.get(region).inspect(|it| it.store(bytes.end - addresses(region).start, SeqCst));
    widen_open_paths();
}

pub fn note_unmapped(length: usize) {
    WINDOW.mapped.fetch_sub(length, Relaxed);
}
