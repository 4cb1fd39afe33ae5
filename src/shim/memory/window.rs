//! The address window that holds all of mimalloc's blocks, so that one comparison tells them from
//! foreign ones. It is not reserved, because that would count against address-space limits.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};

use super::strays;
use crate::protocol::window::{ALIGNMENT, SHARE_OF_LIMIT, bounds};
use crate::shim::mimalloc::layout::{AREA_BYTES, CHUNK_BYTES};
use crate::shim::os::{sandbox, sys};

const _: () = assert!(ALIGNMENT == AREA_BYTES);

/// The least that mimalloc reserves.
pub const FIRST_ARENA_BYTES: usize = 2 * CHUNK_BYTES;
pub const MAX_BYTES: usize = 2 << 40;
/// The largest hugetlb page, so that the base suits any of them.
const BASE_ALIGNMENT: usize = 1 << 30;

/// Starts outside any address space, so that a thread which reads it too early only misses.
static BASE: AtomicUsize = AtomicUsize::new(1 << 62);
static CAPACITY: AtomicUsize = AtomicUsize::new(0);
/// How far from the base mappings have reached.
static EXTENT: AtomicUsize = AtomicUsize::new(0);
/// The extent as each fast path of `free` sees it: zero while that is closed.
static FAST_EXTENTS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// The extent too, but zero once there has been a stray.
static PURE_EXTENT: AtomicUsize = AtomicUsize::new(1);
/// Where the next mapping is tried. It wraps around, to reuse what was unmapped.
static CURSOR: AtomicUsize = AtomicUsize::new(0);
static MAPPED: AtomicUsize = AtomicUsize::new(0);
/// The most that may be mapped, by the latest limits known.
static SHARE: AtomicUsize = AtomicUsize::new(usize::MAX);

#[inline(always)]
pub fn offset_of(address: usize) -> usize {
    address.wrapping_sub(BASE.load(Relaxed))
}

#[inline(always)]
pub fn contains(block: *mut u8) -> bool {
    let offset = offset_of(block as usize);
    offset < PURE_EXTENT.load(Relaxed) || offset < extent() && !strays::includes(block)
}

/// Disowns a block of the system allocator's that lies in a gap. An address alone then no longer
/// tells whose a block is, so the fast paths of `free` close for good.
#[cold]
pub fn admit_stray(block: *mut u8) {
    strays::add(block);
    FAST_EXTENTS.iter().chain([&PURE_EXTENT]).for_each(|extent| extent.store(0, SeqCst));
}

#[inline(always)]
pub fn extent() -> usize {
    // Whoever holds one of our blocks has synchronised with the thread that mapped it.
    EXTENT.load(Relaxed)
}

#[derive(Clone, Copy)]
pub enum FastPath {
    Plain,
    Counted,
}

/// Like [`contains`], but false while the path is closed.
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
                    "sub rax, qword ptr [rip + {base}]",
                    "cmp rax, qword ptr [rip + {extents} + {offset}]",
                    "jae {outside}",
                    block = in(reg) block.addr(),
                    base = sym BASE,
                    extents = sym FAST_EXTENTS,
                    offset = const FastPath::Plain as usize * size_of::<usize>(),
                    outside = label { return false },
                    out("rax") _,
                    options(readonly, nostack),
                );
            }
            true
        }
        _ => offset_of(block as usize) < FAST_EXTENTS[path as usize].load(Relaxed),
    }
}

pub fn set_open(path: FastPath, open: bool) {
    // One byte admits no block, and lets the extent follow the window from now on.
    FAST_EXTENTS[path as usize].store(open.into(), SeqCst);
    widen_open_paths();
}

fn widen_open_paths() {
    for fast in FAST_EXTENTS.iter().chain([&PURE_EXTENT]) {
        let widen =
            |seen: usize| (seen != 0 && !strays::have_existed()).then(|| seen.max(extent()));
        let _ = fast.fetch_update(SeqCst, SeqCst, widen);
    }
}

pub fn span() -> Range<usize> {
    BASE.load(Relaxed)..BASE.load(Relaxed) + extent()
}

pub fn mapped_bytes() -> usize {
    MAPPED.load(Relaxed)
}

/// Picks the base. It is as random as the kernel made the stack and this library.
pub fn place() {
    let stack = sys::auxiliary(libc::AT_RANDOM);
    let bounds = bounds(stack);
    let seed = (stack ^ (&raw const BASE as usize).rotate_left(29))
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        >> 20;
    let base = (bounds.start + seed % (bounds.len() / 2).max(1)).next_multiple_of(BASE_ALIGNMENT);
    CAPACITY.store(bounds.end.saturating_sub(base).min(MAX_BYTES), Relaxed);
    BASE.store(base, Relaxed);
}

/// Whether mimalloc may have `length` more bytes under the process's limits.
pub fn limits_allow(length: usize) -> bool {
    sandbox::unless_filtered(|| {
        let limit = sys::limit(libc::RLIMIT_AS).min(sys::limit(libc::RLIMIT_DATA));
        SHARE.store((limit / SHARE_OF_LIMIT) as usize, Relaxed);
    });
    mapped_bytes().saturating_add(length) <= SHARE.load(Relaxed)
}

pub fn is_unlimited() -> bool {
    SHARE.load(Relaxed) == (u64::MAX / SHARE_OF_LIMIT) as usize
}

pub fn fits_under(limit: u64) -> bool {
    mapped_bytes() as u64 <= limit / SHARE_OF_LIMIT
}

/// Follows a limit that the program has set, since under a seccomp filter it cannot be asked for.
pub fn note_limit(limit: u64) {
    SHARE.fetch_min((limit / SHARE_OF_LIMIT) as usize, Relaxed);
}

/// The number of address bits that any of mimalloc's blocks needs.
pub fn address_bits() -> u32 {
    usize::BITS - (BASE.load(Relaxed) + CAPACITY.load(Relaxed)).leading_zeros()
}

/// Finds room for `length` bytes, on which `map_at` is called until it meets no other mapping.
pub fn fill(
    length: usize,
    alignment: usize,
    map_at: impl Fn(usize) -> sys::Result<()>,
) -> sys::Result<usize> {
    let (capacity, alignment) = (CAPACITY.load(Relaxed), alignment.max(ALIGNMENT));
    if length > capacity {
        return Err(libc::ENOMEM);
    }
    for _ in 0..64 {
        let mut offset = 0;
        let (Ok(from) | Err(from)) = CURSOR.fetch_update(AcqRel, Acquire, |cursor| {
            offset = Some(cursor.next_multiple_of(alignment))
                .filter(|start| start + length <= capacity)
                .unwrap_or(0);
            Some(offset + length)
        });
        let address = BASE.load(Relaxed) + offset;
        let grows = from >= extent() && offset >= from;
        match if grows && !is_vacant(from..offset) { Err(libc::EEXIST) } else { map_at(address) } {
            Ok(()) => {
                MAPPED.fetch_add(length, Relaxed);
                EXTENT.fetch_max(offset + length, AcqRel);
                widen_open_paths();
                return Ok(address);
            }
            // Growing over another mapping would let its blocks pass for mimalloc's.
            Err(libc::EEXIST) if grows => {
                CAPACITY.fetch_min(from, Relaxed);
                break;
            }
            Err(libc::EEXIST) => {}
            Err(error) => return Err(error),
        }
    }
    Err(libc::ENOMEM)
}

fn is_vacant(offsets: Range<usize>) -> bool {
    let start = (BASE.load(Relaxed) + offsets.start).next_multiple_of(sys::page_size());
    let length = (BASE.load(Relaxed) + offsets.end).saturating_sub(start);
    let flags = sys::ANONYMOUS | libc::MAP_NORESERVE;
    // Under a limit the probe would count, and the kernel's mappings cannot come this far.
    length == 0
        || SHARE.load(Relaxed) < MAX_BYTES
        || sys::map_at(start, length, libc::PROT_NONE, flags)
            // SAFETY: nobody has seen the mapping.
            .inspect(|()| _ = unsafe { sys::unmap(start, length) })
            .is_ok()
}

/// # Safety
/// mimalloc mapped the range and has finished with it.
pub unsafe fn vacate(address: usize, length: usize) -> Result<(), c_int> {
    // SAFETY: passed on to the caller.
    unsafe { sys::unmap(address, length) }?;
    if contains(address as *mut u8) {
        MAPPED.fetch_sub(length, Relaxed);
    }
    Ok(())
}
