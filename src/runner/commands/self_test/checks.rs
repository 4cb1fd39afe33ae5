//! The checks that every system gets. Rust's own heap is `malloc`, so each `Vec` here uses it.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::{Result, ensure};

use super::Check;
use super::system::is_ours;

pub const COMMON: &[Check] =
    &[("contract", contract), ("threads", threads), ("fork-under-threads", fork_under_threads)];

/// Every check allocates and frees at least this many blocks.
pub const LEAST_BLOCKS: usize = 1000;

fn patterned(count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|index| black_box(vec![index as u8; 1 + index * 13 % 2000])).collect()
}

fn is_intact(blocks: &[Vec<u8>]) -> bool {
    blocks.iter().enumerate().all(|(index, block)| block.iter().all(|&byte| byte == index as u8))
}

pub fn malloc_is_ours() -> Result<()> {
    let all_ours =
        patterned(LEAST_BLOCKS).iter_mut().all(|block| is_ours(block.as_mut_ptr().cast()));
    ensure!(all_ours, "malloc does not reach the library");
    Ok(())
}

fn contract() -> Result<()> {
    for size in [0, 1, 8, 100, 5000, 1 << 20, 40 << 20] {
        // SAFETY: each block is used within its size while it is live, and is given up once.
        unsafe {
            let block = black_box(libc::calloc(1, size)).cast::<u8>();
            ensure!(!block.is_null() && block.addr() % 16 == 0, "calloc({size}) gave {block:?}");
            let holds = |block, byte| std::slice::from_raw_parts(block, size) == vec![byte; size];
            ensure!(holds(block, 0), "calloc({size}) gave dirty memory");
            block.write_bytes(0xa5, size);
            let grown = black_box(libc::realloc(block.cast(), 2 * size + 1)).cast::<u8>();
            ensure!(!grown.is_null() && holds(grown, 0xa5), "realloc lost {size} bytes");
            libc::free(grown.cast());
        }
    }
    for alignment in (3..=21).map(|power| 1 << power) {
        let mut block = std::ptr::null_mut();
        // SAFETY: `block` is writable, and is freed once.
        unsafe {
            let failure = libc::posix_memalign(&mut block, alignment, 100);
            ensure!(
                failure == 0 && black_box(block).addr() % alignment == 0,
                "alignment {alignment}"
            );
            libc::free(block);
        }
    }
    // SAFETY: malloc accepts any size.
    let impossible = black_box(unsafe { libc::malloc(black_box(usize::MAX / 2)) });
    ensure!(impossible.is_null(), "an impossible size was granted");
    Ok(())
}

/// Each thread frees the blocks of one that has ended.
fn threads() -> Result<()> {
    let mut inherited = vec![Vec::new(); 4];
    for _ in 0..20 {
        let pass_on = |blocks: Vec<Vec<u8>>| {
            thread::spawn(move || is_intact(&blocks).then(|| patterned(200)))
        };
        let running: Vec<_> = inherited.drain(..).map(pass_on).collect();
        inherited.extend(running.into_iter().filter_map(|thread| thread.join().ok().flatten()));
        ensure!(inherited.len() == 4, "a block changed between threads");
    }
    Ok(())
}

fn fork_under_threads() -> Result<()> {
    let finished = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !finished.load(Relaxed) {
                    patterned(100);
                }
            });
        }
        // A thread that has hardly allocated takes the slow paths, and their locks, in its child.
        let in_new_thread = |_| {
            let inherited = patterned(100);
            scope.spawn(|| fork_and_allocate(inherited)).join().expect("it does not panic")
        };
        let result = (0..20).try_for_each(in_new_thread);
        finished.store(true, Relaxed);
        result
    })
}

fn fork_and_allocate(inherited: Vec<Vec<u8>>) -> Result<()> {
    let mut status = -1;
    // SAFETY: the child only allocates, which the library must allow, and never returns.
    unsafe {
        match libc::fork() {
            -1 => return Err(std::io::Error::last_os_error().into()),
            0 => {
                libc::alarm(super::TIMEOUT_SECONDS);
                let passed = is_intact(&patterned(500)) && is_intact(&inherited);
                drop(inherited);
                libc::_exit((!passed).into())
            }
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    ensure!(status == 0, "a forked child failed, with wait status {status:#x}");
    Ok(())
}
