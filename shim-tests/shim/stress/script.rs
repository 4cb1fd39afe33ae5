//! Random scripts for programs/stress.c.

use std::fmt;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// These two agree with the program.
pub const THREADS: usize = 4;
const PHASES: usize = 6;
pub const SLOTS: usize = 96;
/// No allocator can serve a request of this size or more.
pub const IMPOSSIBLE: u64 = 1 << 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Allocates,
    Resizes,
    Frees,
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub name: &'static str,
    pub effect: Effect,
    /// The number of elements; one for a call that takes none.
    pub count: u64,
    pub size: u64,
    /// One for a call that takes none.
    pub alignment: u64,
}

impl Call {
    const FREE: Self =
        Self { name: "free", effect: Effect::Frees, count: 1, size: 0, alignment: 1 };

    pub fn bytes(&self) -> u64 {
        self.count.saturating_mul(self.size)
    }
}

#[derive(Clone, Copy)]
pub struct Step {
    pub phase: usize,
    pub thread: usize,
    pub slot: usize,
    pub call: Call,
}

/// The step's line in the script.
impl fmt::Debug for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { phase, thread, slot, call } = self;
        let first = call.count.max(call.alignment);
        write!(out, "{phase} {thread} {slot} {} {first} {}", call.name, call.size)
    }
}

pub fn scripts() -> impl Strategy<Value = Vec<Step>> {
    let phase = (0..THREADS, vec((0..SLOTS, calls()), 0..500));
    vec(phase, 1..=PHASES).prop_map(|phases| {
        let mut script = Vec::new();
        for (phase, (rotation, calls)) in phases.into_iter().enumerate() {
            for (slot, call) in calls {
                // The rotation passes blocks to other threads from one phase to the next.
                let step = Step { phase, thread: (slot + rotation) % THREADS, slot, call };
                if call.effect == Effect::Allocates {
                    script.push(Step { call: Call::FREE, ..step });
                }
                script.push(step);
            }
        }
        script
    })
}

fn sizes() -> impl Strategy<Value = u64> {
    let near_a_power =
        |powers| (powers, 0..3u64).prop_map(|(power, by): (u32, _)| (1 << power) + by - 1);
    prop_oneof![
        4 => Just(0),
        50 => 1..300u64,
        25 => 300..20_000u64,
        10 => near_a_power(3..20u32),
        4 => 20_000..1_500_000u64,
        1 => near_a_power(20..27u32),
        2 => select(&[IMPOSSIBLE, i64::MAX as u64, u64::MAX - 7, u64::MAX][..]),
    ]
}

fn calls() -> impl Strategy<Value = Call> {
    let named = |names: &'static [&'static str], effect| {
        (select(names), sizes()).prop_map(move |(name, size)| Call {
            name,
            effect,
            size,
            ..Call::FREE
        })
    };
    let counted = |names, effect| {
        (named(names, effect), 1..5u64).prop_map(|(call, count)| Call { count, ..call })
    };
    let aligned = &["memalign", "__libc_memalign", "aligned_alloc", "posix_memalign"];
    let page = rustix::param::page_size() as u64;
    let reports = &["malloc_trim", "mallinfo2", "mallopt", "malloc_stats", "malloc_info"];
    prop_oneof![
        25 => named(&["malloc", "__libc_malloc"], Effect::Allocates),
        12 => counted(&["calloc", "__libc_calloc"], Effect::Allocates),
        12 => (named(aligned, Effect::Allocates), 3..22u32)
            .prop_map(|(call, power)| Call { alignment: 1 << power, ..call }),
        4 => named(&["valloc", "__libc_valloc", "pvalloc", "__libc_pvalloc"], Effect::Allocates)
            .prop_map(move |call| Call { alignment: page, ..call }),
        25 => named(&["realloc", "__libc_realloc"], Effect::Resizes),
        6 => counted(&["reallocarray"], Effect::Resizes),
        14 => named(&["free", "__libc_free"], Effect::Frees),
        1 => named(reports, Effect::Nothing),
    ]
}
