//! The callbacks, called through the zone as libmalloc calls them.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test keeps libmalloc's contract")]

use std::ptr::null_mut;

use super::layout::{Introspection, Statistics};
use super::test_host::{COUNTING, Seen, TestHost, foreign_block, holds, seen};
use super::{Event, Shared, Zone, heap};

static SHARED: Shared = Shared::new(Zone::of_mimalloc::<TestHost>());

macro_rules! call {
    ($callback:ident($($argument:expr),*)) => {
        unsafe { ((*SHARED.get()).$callback)(SHARED.get(), $($argument),*) }
    };
}

fn introspection() -> &'static Introspection {
    unsafe { &*(*SHARED.get()).introspect }
}

#[test]
fn every_block_is_aligned_to_16_bytes_and_has_its_good_size() {
    for size in (0..300).chain([4096, 70_000]) {
        let blocks = [(); 3].map(|()| call!(malloc(size)));
        for block in blocks {
            assert!(!block.is_null() && block.addr() % 16 == 0, "{size}");
            let good = unsafe { (introspection().good_size)(SHARED.get(), size) };
            assert!(good >= size && call!(size(block)) == good, "{size}");
            assert_eq!(call!(claimed_address(block)), 1);
            call!(free_definite_size(block, good));
        }
    }
    assert_eq!(seen(), []);
}

#[test]
fn other_addresses_are_declined_without_being_read() {
    let ours = call!(malloc(8));
    let unreadable =
        unsafe { libc::mmap(null_mut(), 1, 0, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0) };
    let on_stack = 0u8;
    let odd = [0, 1, 1 << 47, 1 << 63, usize::MAX, (&raw const on_stack).addr(), unreadable.addr()];
    for address in odd.map(|address| address as *mut u8).into_iter().chain([foreign_block(64)]) {
        assert_eq!((call!(size(address)), call!(claimed_address(address))), (0, 0), "{address:?}");
    }
    call!(free(ours));
}

#[test]
fn an_address_inside_a_block_has_no_size() {
    for size in [48, 64, 7000, 1 << 20] {
        let block = call!(malloc(size));
        for inside in [1, 8, 16, 32, size - 1].map(|offset| block.wrapping_add(offset)) {
            assert_eq!((call!(size(inside)), call!(claimed_address(inside))), (0, 1), "{size}");
        }
    }
}

#[test]
fn every_aligned_block_of_a_page_has_a_size() {
    for (alignment, size) in [(32, 40), (64, 100), (256, 300), (4096, 5000), (1 << 16, 70_000)] {
        for block in [(); 100].map(|()| call!(memalign(alignment, size))) {
            assert!(call!(size(block)) >= size && call!(size(block.wrapping_add(1))) == 0);
        }
    }
}

#[test]
fn foreign_blocks_go_back_to_their_own_heap() {
    COUNTING.set(true);
    let block = foreign_block(100);
    let grown = call!(realloc(block, 5000));
    assert!(!heap::owns(grown) && holds(grown, 100, 0x5a));
    call!(free(grown));
    call!(free(null_mut()));
    assert_eq!(seen(), [Seen::ForeignResize(block), Seen::ForeignFree(grown)]);
}

#[test]
fn calloc_clears_reused_memory_and_refuses_an_overflow() {
    for _ in 0..200 {
        let block = call!(calloc(25, 40));
        assert!(holds(block, 1000, 0));
        unsafe { block.write_bytes(0xff, 1000) };
        call!(free(block));
    }
    assert!(call!(calloc(1 << 33, 1 << 33)).is_null());
}

#[test]
fn realloc_keeps_contents_and_a_failure_keeps_the_block() {
    let block = call!(realloc(null_mut(), 40));
    unsafe { block.write_bytes(7, 40) };
    let grown = call!(realloc(block, 1 << 20));
    assert!(call!(realloc(grown, usize::MAX - 100)).is_null());
    assert!(holds(grown, 40, 7));
    let smallest = call!(realloc(grown, 0));
    assert_eq!(call!(size(smallest)), 16);
    call!(free(smallest));
}

#[test]
fn aligned_blocks_are_found_and_freed_like_any_other() {
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let aligned = (0..=22).map(|power| (1 << power, call!(memalign(1 << power, 1000))));
    for (alignment, block) in aligned.chain([(page, call!(valloc(1000)))]) {
        assert!(!block.is_null() && block.addr() % alignment.max(16) == 0, "{alignment}");
        let size = call!(size(block));
        assert!(size >= 1000);
        unsafe { block.write_bytes(1, size) };
        call!(free_definite_size(block, size));
    }
    assert!(call!(memalign(0, 8)).is_null() && call!(memalign(24, 8)).is_null());
}

#[test]
fn a_batch_can_mix_both_heaps_and_null() {
    let mut blocks = [null_mut(); 6];
    assert_eq!(call!(batch_malloc(usize::MAX, blocks.as_mut_ptr(), 4)), 0);
    assert_eq!(call!(batch_malloc(48, blocks.as_mut_ptr(), 4)), 4);
    assert!(blocks[..4].iter().all(|&block| heap::size(block) == 48) && blocks[4].is_null());
    blocks[5] = foreign_block(48);
    COUNTING.set(true);
    call!(batch_free(blocks.as_mut_ptr(), 6));
    let freed = [Seen::Counted(Event::Freed { usable: 48 }); 4];
    assert_eq!(seen(), [&freed[..], &[Seen::ForeignFree(blocks[5])]].concat());
}

#[test]
fn each_call_is_counted_once_with_the_size_that_was_asked_for() {
    COUNTING.set(true);
    let small = call!(malloc(3));
    let block = call!(realloc(small, 120));
    assert!(call!(malloc(usize::MAX)).is_null() && call!(realloc(block, usize::MAX)).is_null());
    call!(free_definite_size(block, 128));
    let expected = [
        Event::Allocated { size: 3, usable: 16 },
        Event::Reallocated { size: 120, old_usable: 16, usable: 128 },
        Event::Freed { usable: 128 },
    ];
    assert_eq!(seen(), expected.map(Seen::Counted));
}

#[test]
fn statistics_see_live_blocks_and_relief_gives_freed_ones_back() {
    let blocks: Vec<_> = (0..64 << 10).map(|_| call!(calloc(1, 1024))).collect();
    let mut figures = std::mem::MaybeUninit::<Statistics>::uninit();
    let figures = unsafe {
        (introspection().statistics)(SHARED.get(), figures.as_mut_ptr());
        figures.assume_init()
    };
    assert!((48 << 10..96 << 10).contains(&figures.blocks_in_use), "{}", figures.blocks_in_use);
    assert!((48 << 20..96 << 20).contains(&figures.size_in_use), "{}", figures.size_in_use);
    assert!(figures.size_in_use <= figures.max_size_in_use.min(figures.size_allocated));
    blocks.into_iter().for_each(|block| call!(free(block)));
    assert!(call!(pressure_relief(0)) > 0);
}

#[test]
fn a_fork_reaches_the_host_and_destroying_changes_nothing() {
    let (zone, table, block) = (SHARED.get(), introspection(), call!(malloc(32)));
    unsafe {
        (table.force_lock)(zone);
        (table.force_unlock)(zone);
        (table.reinit_lock)(zone);
        assert_eq!(((table.check)(zone), (table.zone_locked)(zone)), (1, 0));
        assert_ne!((table.enumerator)(0, null_mut(), 1, zone.addr(), 0, 0), 0);
    }
    call!(destroy());
    assert_eq!(call!(size(block)), 32);
    assert_eq!(seen(), [Seen::BeforeFork, Seen::InParent, Seen::InChild]);
}
