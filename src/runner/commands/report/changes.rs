//! What changed between two profiles, on one screen.

use std::collections::BTreeMap;

use super::Report;
use super::paths::Pair;
use crate::runner::base::output::{clipped, printable};
use crate::runner::profile::recording::callers::{self, Identity, brief, heaviest};
use crate::runner::profile::recording::{Estimate, Metric, Profile, summary};

const ROWS: usize = 10;
/// What the figures in front of a name take.
const FIGURE_COLUMNS: usize = 54;

pub fn render(report: &Report, base: &Profile, columns: usize) -> String {
    let mut lines = Vec::new();
    for (label, profile) in [("Base:", base), ("Now: ", &report.profile)] {
        lines.push(clipped(&format!("{label} {}", profile.command_line()), columns));
        lines.push(format!("      {}", summary::conditions(profile)));
    }
    lines.push(format!("\n{:>12} {:>12} {:>13}", "base", "now", "change"));
    let totals = Pair { now: report.profile.total(), base: base.total() };
    lines.extend(Metric::ALL.map(|metric| row(metric, &totals, metric.title())));

    let metric = report.metric;
    let pairs = by_caller(&report.profile, base);
    let largest = heaviest(&pairs, ROWS, |(_, pair)| change(metric, pair).value.abs().round());
    let none = if largest.is_empty() { " (none seen)" } else { "" };
    lines.push(format!("\nLargest changes in {}{none}", metric.title()));
    let name_columns = columns.saturating_sub(FIGURE_COLUMNS).max(20);
    lines.extend(
        largest.iter().map(|(name, pair)| row(metric, pair, &clipped(&label(*name), name_columns))),
    );
    if base.sample_bytes.or(report.profile.sample_bytes).is_some() {
        lines.push("~ marks a change that sampling alone could explain.".into());
    }
    lines.extend(report.caveats().iter().map(|caveat| format!("Note: {}", printable(caveat))));
    lines.join("\n") + "\n"
}

fn by_caller<'a>(profile: &'a Profile, base: &'a Profile) -> Vec<(Identity<'a>, Pair)> {
    let mut pairs = BTreeMap::<_, Pair>::new();
    for caller in callers::gather(&profile.code, profile.sites()) {
        pairs.entry(caller.identity).or_default().now = caller.figures;
    }
    for caller in callers::gather(&base.code, base.sites()) {
        pairs.entry(caller.identity).or_default().base = caller.figures;
    }
    pairs.into_iter().collect()
}

fn label((function, named_caller): Identity) -> String {
    match named_caller {
        Some(caller) => format!("{function} under {}", brief(caller)),
        None => brief(function),
    }
}

pub fn change(metric: Metric, pair: &Pair) -> Estimate {
    metric.of(&pair.now) - metric.of(&pair.base)
}

fn row(metric: Metric, pair: &Pair, name: &str) -> String {
    let change = change(metric, pair);
    let signed = match change.value.round() {
        0.0 => "0".to_owned(),
        value => format!("{}{}", if value < 0.0 { '-' } else { '+' }, metric.magnitude(value)),
    };
    let margin = match change.margin() {
        0.0 => String::new(),
        margin => format!("±{}", metric.magnitude(margin)),
    };
    let doubt = if change.value.abs() < change.margin() { '~' } else { ' ' };
    let [base, now] = [&pair.base, &pair.now].map(|it| metric.magnitude(metric.of(it).value));
    format!("{base:>12} {now:>12} {signed:>13} {margin:<11} {doubt} {name}")
}
