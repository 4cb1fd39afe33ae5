//! Checks the gate with loom, which tries each order of events that the memory model allows.

mod atomics {
    pub use loom::sync::atomic::{AtomicUsize, Ordering};

    /// What the manager's `membarrier` makes of it.
    pub fn light_fence() {
        loom::sync::atomic::fence(Ordering::SeqCst);
    }
}

#[expect(dead_code, clippy::duplicate_mod, reason = "the same source, on loom's atomics")]
#[path = "../gate.rs"]
mod gate;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

use atomics::{AtomicUsize, Ordering};
use gate::Gate;

const HEAP: usize = 0x1000;

struct Thread {
    gate: Gate,
    /// loom reports any two uses of this that are not ordered.
    heap: UnsafeCell<()>,
}

impl Thread {
    fn use_heap(&self) {
        self.heap.with_mut(|_| ());
    }

    fn call(&self) {
        if self.gate.enter().is_open() || self.gate.reopen() {
            self.use_heap();
        }
        self.gate.leave();
    }

    fn exit(&self) {
        if self.gate.enter().is_open() || self.gate.reopen() {
            self.use_heap();
            self.gate.shut();
        }
        self.gate.leave();
    }

    fn borrow_heap(&self, fence: fn()) {
        self.gate.close();
        fence();
        if let Some(heap) = self.gate.try_pause() {
            if heap == HEAP {
                self.use_heap();
            }
            self.gate.resume();
        }
    }
}

fn race(own: fn(&Thread), manager: fn(&Thread)) {
    loom::model(move || {
        let gate = Gate { word: AtomicUsize::new(HEAP), is_inside: AtomicUsize::new(0) };
        let shared = Arc::new(Thread { gate, heap: UnsafeCell::new(()) });
        let other = thread::spawn({
            let shared = shared.clone();
            move || manager(&shared)
        });
        own(&shared);
        other.join().unwrap();
        shared.gate.enter();
        assert!(shared.gate.reopen(), "the thread was left paused");
    });
}

fn membarrier() {
    loom::sync::atomic::fence(Ordering::SeqCst);
}

#[test]
fn a_thread_and_the_manager_never_use_a_heap_at_once() {
    race(
        |own| (0..2).for_each(|_| own.call()),
        |it| (0..2).for_each(|_| it.borrow_heap(membarrier)),
    );
}

#[test]
fn a_thread_may_exit_at_any_moment() {
    race(Thread::exit, |it| (0..2).for_each(|_| it.borrow_heap(membarrier)));
}

#[test]
fn being_watched_does_not_disturb_a_pause() {
    let own = |own: &Thread| {
        own.gate.set_watched(true);
        own.call();
    };
    race(own, |it| it.borrow_heap(membarrier));
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_managers_fence_is_needed() {
    race(Thread::call, |it| it.borrow_heap(|| ()));
}
