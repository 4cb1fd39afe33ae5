//! Sharing out a process's resident pages among the heap, its own mappings, and stacks and files.

use std::collections::HashMap;
use std::fs::File;
use std::mem::offset_of;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::smaps::{self, Area};
use crate::protocol::mappings::{ARENA, CAPACITY, MappingList};
use crate::protocol::session::{NAME_PREFIX, Process};
use crate::protocol::window;
use crate::runner::profile::recording::resident::Reading;

/// The size and alignment of the heaps that glibc maps for threads.
const THREAD_HEAP_BYTES: u64 = 64 << 20;
const LARGEST_GUARD_BYTES: u64 = 1 << 20;
/// Past this, asking about each page takes too long, and a mapping gets its share of its area.
const MOST_PAGES: u64 = 4 << 20;

pub struct Split {
    pub reading: Reading,
    /// Resident bytes by the index of a bin. None if the list of mappings could not be read.
    pub by_bin: Option<HashMap<u32, u64>>,
}

/// `folder` is the process's in /proc.
pub fn split(
    folder: &Path,
    areas: &[Area],
    record: &Process,
    is_allocators: impl Fn(u32) -> bool,
) -> Split {
    let memory = File::open(folder.join("mem")).ok();
    let pages = File::open(folder.join("pagemap")).ok();
    let listed = match record.mapping_list.load(Relaxed) {
        0 => Some(Vec::new()),
        address => memory.as_ref().and_then(|memory| listed_mappings(memory, address)),
    };
    let all = listed.as_deref().unwrap_or_default();
    let stack = areas.iter().find(|area| area.name == "[stack]");
    let window = stack.map_or(0..0, |stack| window::bounds(stack.range.start as usize));

    let (mut reading, mut by_bin) = (Reading::default(), HashMap::new());
    let (mut heap, mut unlisted, mut end_of_mimalloc) = (0, 0, 0);
    let (mut kinds, mut proportional) = (HashMap::new(), 0);
    for (place, area) in areas.iter().enumerate() {
        let profilers_before = reading.profiler_bytes;
        let (start, mut rest) = (area.range.start, area.resident);
        let first = all.partition_point(|(range, _)| range.end <= start);
        let inside = all[first..].iter().take_while(|(range, _)| range.start < area.range.end);
        for (range, bin) in inside.filter(|_| area.is_anonymous() || area.name == "[heap]") {
            let bytes = resident_in(area, range, pages.as_ref()).min(rest);
            rest -= bytes;
            *by_bin.entry(*bin).or_default() += bytes;
            let is_heap =
                *kinds.entry(*bin).or_insert_with(|| *bin == ARENA || is_allocators(*bin));
            *(if is_heap { &mut heap } else { &mut reading.mappings_bytes }) += bytes;
        }
        // V8 scatters pages over the window too. Ours start on a boundary, or continue one that did.
        let is_mimallocs = window.contains(&(start as usize))
            && (start.is_multiple_of(window::ALIGNMENT as u64) || start == end_of_mimalloc);
        let below = areas[..place].last().filter(|below| below.range.end == start);
        *match area.name {
            "[heap]" => &mut heap,
            name if name.contains(NAME_PREFIX) => &mut reading.profiler_bytes,
            _ if !area.is_anonymous() => &mut reading.stacks_and_files_bytes,
            _ if is_mimallocs => {
                end_of_mimalloc = area.range.end;
                &mut heap
            }
            _ if area.is_like_tables => &mut reading.profiler_bytes,
            _ if rest > 0 && is_thread_heap(area, memory.as_ref()) => &mut heap,
            _ if below.is_some_and(lies_under_stack_or_bss) => &mut reading.stacks_and_files_bytes,
            _ => &mut unlisted,
        } += rest;
        proportional +=
            if reading.profiler_bytes > profilers_before { 0 } else { area.proportional };
    }
    reading.pss_bytes = Some(proportional);

    let [live, mapped] =
        [&record.live_bytes, &record.mapped_block_bytes].map(|it| it.load(Relaxed).max(0) as u64);
    // Another allocator's blocks cannot be told apart, and it may have mapped its heap unseen.
    let (in_heap, alone) = match areas.iter().any(|area| smaps::is_allocator(area.name)) {
        true => (live.min(heap), live.saturating_sub(heap).min(unlisted)),
        false => (live.saturating_sub(mapped).min(heap), mapped.min(unlisted)),
    };
    reading.live_bytes = in_heap + alone;
    reading.free_bytes = heap - in_heap;
    reading.mappings_bytes += unlisted - alone;
    Split { reading, by_bin: listed.map(|_| by_bin) }
}

fn lies_under_stack_or_bss(below: &Area) -> bool {
    let is_data = below.permissions == "rw-p" && below.name.starts_with('/');
    is_data || below.is_guard() && below.length() <= LARGEST_GUARD_BYTES
}

/// Such a heap's fourth word is its accessible length. Go's arenas have the same shape without that.
fn is_thread_heap(area: &Area, memory: Option<&File>) -> bool {
    let accessible = || words(memory?, area.range.start + 24, 1)?.pop();
    area.range.start.is_multiple_of(THREAD_HEAP_BYTES)
        && accessible().is_none_or(|length| length == area.length().min(THREAD_HEAP_BYTES))
}

/// The kernel joins neighbouring mappings into one area.
fn resident_in(area: &Area, range: &Range<u64>, pages: Option<&File>) -> u64 {
    const PRESENT: u64 = 1 << 63;
    let (start, end) = (range.start.max(area.range.start), range.end.min(area.range.end));
    let (length, page) = (end.saturating_sub(start), rustix::param::page_size() as u64);
    let is_even = area.resident == 0 || area.resident == area.length() || length == area.length();
    let counted = pages.filter(|_| !is_even && length / page <= MOST_PAGES).and_then(|pages| {
        let entries = words(pages, start / page * 8, length.div_ceil(page) as usize)?;
        Some(entries.iter().filter(|&entry| entry & PRESENT != 0).count() as u64 * page)
    });
    let share = u128::from(area.resident) * u128::from(length) / u128::from(area.length().max(1));
    counted.unwrap_or(share as u64).min(length)
}

/// From the lowest up.
fn listed_mappings(memory: &File, address: u64) -> Option<Vec<(Range<u64>, u32)>> {
    let entries = address.checked_add(offset_of!(MappingList, entries) as u64)?;
    let mut read = Vec::new();
    for _ in 0..3 {
        let before @ [version, count] = words(memory, address, 2)?[..].try_into().ok()?;
        read = words(memory, entries, 3 * (count as usize).min(CAPACITY))?;
        if version % 2 == 0 && words(memory, address, 2)? == before {
            break;
        }
    }
    let entry = |&[start, end, bin]: &[u64; 3]| (start..end, bin as u32);
    let mut listed: Vec<_> = read.as_chunks().0.iter().map(entry).collect();
    listed.sort_unstable_by_key(|(range, _)| range.start);
    listed.dedup();
    Some(listed)
}

fn words(file: &File, offset: u64, count: usize) -> Option<Vec<u64>> {
    let mut bytes = vec![0; count * 8];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect())
}
