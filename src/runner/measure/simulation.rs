//! The stopping rule and the intervals together, on made-up timings whose truth is known.

use std::time::Duration;

use super::engine::{BUDGET_FOR_EACH_CANDIDATE, Schedule, USUAL_MIN_ROUNDS};
use super::statistics::Ratio;

/// A machine whose speed wanders and worsens, with skewed noise and occasional stalls.
struct Machine {
    random: fastrand::Rng,
    slowness: f64,
}

impl Machine {
    fn run(&mut self, speed: f64) -> f64 {
        self.slowness *= 1.002 + 0.04 * (self.random.f64() - 0.5);
        let noise = 1.0 - 0.06 * (1.0 - self.random.f64()).ln();
        let stall = if self.random.f64() < 0.03 { 1.5 + 2.0 * self.random.f64() } else { 1.0 };
        0.1 / speed * self.slowness * noise * stall
    }
}

/// The speed-up of each candidate after the first, as a comparison without `--runs` finds it.
fn compare(seed: u64, speeds: &[f64]) -> Vec<Ratio> {
    let mut machine = Machine { random: fastrand::Rng::with_seed(seed), slowness: 1.0 };
    let budget = BUDGET_FOR_EACH_CANDIDATE * speeds.len() as u32;
    let schedule = Schedule { min_rounds: USUAL_MIN_ROUNDS, max_rounds: usize::MAX, budget };
    let mut times = vec![Vec::new(); speeds.len()];
    let mut order: Vec<_> = (0..speeds.len()).collect();
    let mut elapsed = Duration::ZERO;
    while times[0].len() < schedule.expected_rounds(times[0].len(), elapsed) {
        machine.random.shuffle(&mut order);
        for &index in &order {
            let seconds = machine.run(speeds[index]);
            elapsed += Duration::from_secs_f64(seconds);
            times[index].push(seconds);
        }
    }
    let speedup = |own: &Vec<f64>| Ratio::paired(&times[0], own, speeds.len() - 1).unwrap();
    times[1..].iter().map(speedup).collect()
}

fn share(trials: u64, happens: impl Fn(u64) -> bool) -> f64 {
    (0..trials).filter(|&seed| happens(seed)).count() as f64 / trials as f64
}

#[test]
fn equal_candidates_give_at_most_five_percent_false_winners() {
    for candidates in [2, 7] {
        let has_winner =
            |seed| compare(seed, &vec![1.0; candidates]).into_iter().any(Ratio::is_above_one);
        let rate = share(1000, has_winner);
        println!("{candidates} candidates: {rate} false winners");
        assert!(rate <= 0.05, "{rate} of comparisons among {candidates} had a false winner");
    }
}

#[test]
fn a_ten_percent_difference_is_found() {
    for speeds in [&[1.0, 1.1][..], &[1.0, 1.1, 1.0, 1.0, 1.0, 1.0, 1.0]] {
        let rate = share(300, |seed| compare(seed, speeds)[0].is_above_one());
        println!("{} candidates: {rate} found", speeds.len());
        assert!(rate >= 0.8, "found in only {rate} of comparisons among {}", speeds.len());
    }
}

#[test]
fn intervals_hold_the_true_ratio() {
    let holds = |ratio: Ratio| (ratio.low.unwrap()..ratio.high.unwrap()).contains(&1.3);
    let rate = share(2000, |seed| holds(compare(seed, &[1.0, 1.3])[0]));
    println!("{rate} of intervals hold the truth");
    // 95%, less two standard errors of this many trials.
    assert!(rate >= 0.94, "{rate}");
}
