//! The entry points, with the real mimalloc in front of the C library's heap.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test keeps libSystem's contract")]

use std::cell::Cell;

use super::*;
use crate::shim::zone::test_host::{
    COUNTING, Seen, TestHost as Test, foreign_block, holds, note, seen,
};

thread_local! {
    static REPLACED: Cell<bool> = const { Cell::new(true) };
    static ERRNO: Cell<c_int> = const { Cell::new(0) };
}

/// What the stand-in says of every foreign block.
const FOREIGN_SIZE: usize = 777;
const SOME_ZONE: *mut Zone = std::ptr::dangling_mut();

impl System for Test {
    fn is_replaced() -> bool {
        REPLACED.get()
    }

    fn allocate(size: usize, request: Request) -> *mut u8 {
        let mut block = null_mut();
        match request {
            Request::Aligned(to) => _ = unsafe { libc::posix_memalign(&mut block, to, size) },
            Request::Plain | Request::Zeroed => block = unsafe { libc::calloc(1, size) },
        }
        block.cast()
    }

    fn size(_: *mut u8) -> usize {
        FOREIGN_SIZE
    }

    fn good_size(_: usize) -> usize {
        FOREIGN_SIZE
    }

    unsafe fn zone_free(zone: *mut Zone, block: *mut u8) {
        assert_eq!(zone, SOME_ZONE);
        note(Seen::PassedToZone(block));
    }

    unsafe fn zone_reallocate(zone: *mut Zone, block: *mut u8, _: usize) -> *mut u8 {
        unsafe { Self::zone_free(zone, block) };
        block
    }

    fn set_errno(code: c_int) {
        ERRNO.set(code);
    }
}

/// A block from each function that makes one, with the alignment that it promises.
fn one_of_each() -> [(*mut u8, usize); 6] {
    let mut aligned = null_mut();
    assert_eq!(unsafe { posix_memalign::<Test>(&mut aligned, 512, 1) }, 0);
    [
        (malloc::<Test>(0), 16),
        (calloc::<Test>(3, 1), 16),
        (unsafe { realloc::<Test>(null_mut(), 5) }, 16),
        (valloc::<Test>(10), 4096),
        (aligned_alloc::<Test>(64, 128), 64),
        (aligned, 512),
    ]
}

#[test]
fn blocks_are_the_systems_until_it_is_replaced_and_each_goes_home() {
    REPLACED.set(false);
    let early = one_of_each();
    assert_eq!(good_size::<Test>(1), FOREIGN_SIZE);
    REPLACED.set(true);
    assert_eq!(good_size::<Test>(1), 16);
    for ((early, alignment), (late, _)) in early.into_iter().zip(one_of_each()) {
        assert!(early.addr() % alignment == 0 && late.addr() % alignment == 0);
        assert_eq!((size::<Test>(early), size::<Test>(late)), (FOREIGN_SIZE, heap::size(late)));
        assert!(heap::owns(late) && !heap::owns(early));
        [early, late, null_mut()].into_iter().for_each(|block| unsafe { free::<Test>(block) });
        assert_eq!(seen(), [Seen::ForeignFree(early)]);
    }
}

#[test]
fn failures_set_errno_as_macos_does() {
    for replaced in [true, false] {
        REPLACED.set(replaced);
        let error_of = |block: *mut u8| (block.is_null(), ERRNO.take());
        assert_eq!(error_of(malloc::<Test>(usize::MAX)), (true, libc::ENOMEM));
        assert_eq!(error_of(calloc::<Test>(1 << 40, 1 << 40)), (true, libc::ENOMEM));
        for (alignment, size) in [(0, 0), (4, 8), (24, 48), (64, 65)] {
            assert_eq!(error_of(aligned_alloc::<Test>(alignment, size)), (true, libc::EINVAL));
        }
        let mut result = SOME_ZONE.cast();
        assert_eq!(unsafe { posix_memalign::<Test>(&mut result, 4, 8) }, libc::EINVAL);
        assert_eq!(unsafe { posix_memalign::<Test>(&mut result, 8, usize::MAX) }, libc::ENOMEM);
        assert_eq!(result, SOME_ZONE.cast());
    }
}

#[test]
fn a_failed_realloc_keeps_the_block_and_a_failed_reallocf_frees_it() {
    let (own, foreign) = (calloc::<Test>(1, 32), foreign_block(32));
    COUNTING.set(true);
    for (block, byte) in [(own, 0), (foreign, 0x5a)] {
        assert!(unsafe { realloc::<Test>(block, usize::MAX) }.is_null() && holds(block, 32, byte));
        assert!(unsafe { reallocf::<Test>(block, usize::MAX) }.is_null());
        assert_eq!(ERRNO.take(), libc::ENOMEM);
    }
    let (freed, tried) = (Seen::Counted(Event::Freed { usable: 32 }), Seen::ForeignResize(foreign));
    assert_eq!(seen(), [freed, tried, tried, Seen::ForeignFree(foreign)]);
}

#[test]
fn realloc_to_zero_leaves_a_block() {
    for block in [malloc::<Test>(100), foreign_block(100)] {
        assert!(!unsafe { reallocf::<Test>(block, 0) }.is_null());
    }
}

#[test]
fn a_named_zone_never_gets_a_block_of_ours() {
    let foreign = foreign_block(8);
    let own = unsafe { zone_realloc::<Test>(SOME_ZONE, calloc::<Test>(1, 16), 64) };
    assert!(heap::size(own) == 64 && holds(own, 16, 0));
    COUNTING.set(true);
    unsafe {
        zone_realloc::<Test>(SOME_ZONE, null_mut(), 8);
        zone_realloc::<Test>(SOME_ZONE, foreign, 8);
        zone_batch_free::<Test>(SOME_ZONE, [own, null_mut(), foreign].as_mut_ptr(), 3);
    }
    let (freed, passed) = (Seen::Counted(Event::Freed { usable: 64 }), Seen::PassedToZone(foreign));
    assert_eq!(seen(), [Seen::PassedToZone(null_mut()), passed, freed, passed]);
}

#[test]
fn the_systems_heap_is_counted_when_it_is_the_chosen_one() {
    REPLACED.set(false);
    COUNTING.set(true);
    unsafe { free::<Test>(realloc::<Test>(malloc::<Test>(10), 20)) };
    let counted = seen().into_iter().filter(|seen| matches!(seen, Seen::Counted(_)));
    let expected = [
        Event::Allocated { size: 10, usable: FOREIGN_SIZE },
        Event::Reallocated { size: 20, old_usable: FOREIGN_SIZE, usable: FOREIGN_SIZE },
        Event::Freed { usable: FOREIGN_SIZE },
    ];
    assert_eq!(counted.collect::<Vec<_>>(), expected.map(Seen::Counted));
}

/// The typed tuples lead to the untyped functions.
#[test]
fn a_type_after_the_arguments_is_ignored() {
    type Typed = unsafe extern "C" fn(*mut u8, usize, u64) -> *mut u8;
    let typed: Typed = unsafe { std::mem::transmute(realloc::<Test> as *const ()) };
    assert_eq!(heap::size(unsafe { std::hint::black_box(typed)(null_mut(), 48, u64::MAX) }), 48);
}
