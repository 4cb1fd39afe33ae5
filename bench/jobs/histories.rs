//! Random allocation histories, on which speed and memory are judged together.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use memmap2::{Advice, MmapMut};
use serde::Deserialize;

use super::{CC, Job};
use crate::harness::candidates::{BOOST, GLIBC, MISHIM, PLAIN_MIMALLOC};
use crate::harness::interrupt;
use crate::harness::record::Measurements;
use crate::harness::trace::{self, Allocator};
use crate::harness::work_dir::{WorkDir, output_of};
use crate::inputs::builds;

pub const HISTORIES: Job = Job {
    name: "histories",
    about: "A hundred allocation histories, drawn from seeds that change each day, vary the sizes, \
        the threads, the order of frees and how much of a block is written. Speed is the worse of \
        the clock and CPU time, in the fastest of three shuffled rounds. The ten that are slowest \
        against glibc are played again with a heap ten times as large.",
    on_request: false,
    tools: &[CC],
    measure,
};

const COUNT: u64 = 100;
const NAMES: [&str; 4] = [GLIBC.name, PLAIN_MIMALLOC.name, MISHIM.name, BOOST.name];

/// What history.c prints. Memory is in MiB.
#[derive(Deserialize)]
struct Cost {
    history: String,
    wall: f64,
    cpu: f64,
    peak: u64,
    idle: u64,
}

impl Cost {
    fn speed_against(&self, other: &Self) -> f64 {
        (other.wall / self.wall).min(other.cpu / self.cpu)
    }

    fn is_over_bounds(&self, glibc: &Self) -> bool {
        self.peak > promised(glibc.peak) || self.idle > promised(glibc.idle)
    }
}

fn promised(glibc_mib: u64) -> u64 {
    glibc_mib + glibc_mib / 4 + 64
}

struct Played {
    seed: u64,
    /// In the order of [`NAMES`].
    costs: Vec<Cost>,
}

/// A virtual machine's host takes back free memory, and is slow to supply it again.
fn warm_memory(scale: usize) -> Result<()> {
    let mut memory = MmapMut::map_anon((scale * 600) << 20)?;
    let _ = memory.advise(Advice::HugePage);
    memory.iter_mut().step_by(2 << 20).for_each(|byte| *byte = 1);
    Ok(())
}

fn play(work: &WorkDir, allocators: &[&Allocator], seed: u64, scale: usize) -> Result<Played> {
    let run = |allocator: &Allocator, idle_bound: Option<u64>| -> Result<Cost> {
        ensure!(!interrupt::happened(), "interrupted");
        warm_memory(scale)?;
        let mut command = allocator.command(work, work.path("history"));
        command.arg(seed.to_string()).args(idle_bound.map(|mib| mib.to_string()));
        Ok(serde_json::from_str(&output_of(command.env("HISTORY_SCALE", scale.to_string()))?)?)
    };
    // Only the first round waits for memory to fall.
    let mut costs = vec![run(allocators[0], None)?];
    for allocator in &allocators[1..] {
        costs.push(run(allocator, Some(promised(costs[0].idle)))?);
    }
    let mut order = Vec::from_iter(0..allocators.len());
    for _ in 1..work.rounds.unwrap_or(3) {
        fastrand::shuffle(&mut order);
        for &index in &order {
            let (again, best) = (run(allocators[index], None)?, &mut costs[index]);
            (best.wall, best.cpu) = (best.wall.min(again.wall), best.cpu.min(again.cpu));
        }
    }
    let cell =
        |it: &Cost| format!("{:5.2}x {:4} {:4}", it.speed_against(&costs[0]), it.peak, it.idle);
    println!(
        "{seed} | {} | {}",
        Vec::from_iter(costs.iter().map(cell)).join(" | "),
        costs[0].history
    );
    Ok(Played { seed, costs })
}

fn summarise(played: &[Played], prefix: &str, measurements: &mut Measurements) {
    for (index, name) in NAMES.iter().enumerate().skip(1) {
        let speeds =
            |other| played.iter().map(move |it| it.costs[index].speed_against(&it.costs[other]));
        let mean = |other| (speeds(other).map(f64::ln).sum::<f64>() / played.len() as f64).exp();
        let over = played.iter().filter(|it| it.costs[index].is_over_bounds(&it.costs[0]));
        let figures = [
            ("histories over the memory bounds", over.count() as f64),
            ("histories below 0.9x glibc's speed", speeds(0).filter(|&it| it < 0.9).count() as f64),
            ("speed against glibc, worst", speeds(0).fold(f64::INFINITY, f64::min)),
            ("speed against glibc, mean", mean(0)),
            ("speed against mimalloc 3.7.3, mean", mean(1)),
        ];
        for (measure, value) in figures {
            measurements.note(format!("{name}: {prefix}{measure}"), value);
        }
    }
}

fn measure(work: &WorkDir) -> Result<Measurements> {
    builds::program(work, "history", include_str!("../inputs/programs/history.c"), "-O2")?;
    let all = trace::allocators(work)?;
    let allocators =
        Vec::from_iter(NAMES.iter().filter_map(|&name| all.iter().find(|it| it.name == name)));
    let first = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() / 86_400 * COUNT;
    let mut measurements =
        Measurements::of([format!("seeds {first} to {}", first + COUNT - 1)], []);
    println!("Speed against glibc, peak MiB and idle MiB of {}", NAMES.join(" | "));
    let played = (first..first + COUNT).map(|seed| play(work, &allocators, seed, 1));
    let mut played = played.collect::<Result<Vec<_>>>()?;
    summarise(&played, "", &mut measurements);

    let speed = |it: &Played| it.costs[2].speed_against(&it.costs[0]);
    played.sort_by(|one, other| speed(one).total_cmp(&speed(other)));
    let larger = played[..10].iter().map(|it| play(work, &allocators, it.seed, 10));
    summarise(&larger.collect::<Result<Vec<_>>>()?, "at ten times the size, ", &mut measurements);
    Ok(measurements)
}
