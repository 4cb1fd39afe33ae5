//! A program can overwrite its session, so any bytes there must be safe to show.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::advice::warnings;
use super::summary::render as render_summary;
use super::{Snapshot, render_json};
use crate::protocol::session::{Capacity, View};

#[repr(align(64))]
struct Line([AtomicU64; 8]);

#[test]
fn scribbled_memory_is_read_and_shown_without_a_panic() {
    let capacity = Capacity { processes: 12, threads: 24 };
    let memory: Vec<Line> = (0..capacity.bytes() / 64).map(|_| Line(Default::default())).collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut processes_seen = 0;
    for _ in 0..200 {
        for word in memory.iter().take(200).flat_map(|line| &line.0) {
            let choices =
                [0, 1, random.u64(..16), random.u64(..), u64::MAX, 1 << 63, 0x0101_0101_0000_0001];
            word.store(choices[random.usize(..choices.len())], Relaxed);
        }
        // SAFETY: the vector is aligned, long enough, and outlives the view.
        let snapshot = Snapshot::of(unsafe { View::new(memory.as_ptr().cast(), capacity) });
        processes_seen += snapshot.processes.len();
        let settings = crate::protocol::settings::Settings::DEFAULT;
        let shown = render_summary(&snapshot, None, &settings, &[])
            + &warnings(&snapshot, &settings).concat();
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'));
        serde_json::from_str::<serde_json::Value>(&render_json(&snapshot, false)).unwrap();
    }
    assert!(processes_seen > 100);
}
