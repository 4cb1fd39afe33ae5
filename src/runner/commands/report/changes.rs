//! What changed between two profiles, on one screen.

use std::collections::{BTreeMap, HashSet};

use super::pairs::Pair;
use super::subject::{Part, Report};
use crate::runner::base::output::{clipped, printable};
use crate::runner::profile::recording::callers::{self, Key, brief, clearest, location_column};
use crate::runner::profile::recording::resident_summary::change_lines;
use crate::runner::profile::recording::trace::{Call, Tracer};
use crate::runner::profile::recording::{Estimate, Metric, Profile, StackId, summary};

const ROWS: usize = 10;
/// What the figures in front of a name take.
const FIGURE_COLUMNS: usize = 55;
const CURVE_COLUMNS: usize = 12;

/// One line of a run, or one function of two runs: a rebuild moves lines.
#[derive(Default)]
pub struct Row<'a> {
    pub key: Key<'a>,
    /// Has no line if there are several.
    pub call: Call<'a>,
    /// What it calls, if its stacks agree on that.
    callee: Option<&'a str>,
    pub pair: Pair,
    /// Each with whether it is the base's.
    pub stacks: Vec<(bool, StackId)>,
}

impl Row<'_> {
    pub fn label(&self) -> String {
        match (self.key, self.callee) {
            ((call, Some(caller)), _) => format!("{} under {}", call.name, brief(caller)),
            ((call, None), Some(callee)) => format!("{} (in {})", brief(call.name), brief(callee)),
            ((call, None), None) => brief(call.name),
        }
    }
}

pub fn rows<'a>(report: &'a Report) -> Vec<Row<'a>> {
    let profiles = [&report.profile].into_iter().chain(&report.base);
    let tracers: Vec<_> = profiles.map(|profile| Tracer::new(&profile.code)).collect();
    let keyed = |part: Part<'a>| {
        let trace = tracers[usize::from(part.is_base)].trace(part.site.stack);
        (callers::key(&trace), trace.callee, part)
    };
    let keyed: Vec<_> = report.parts().map(keyed).collect();
    // A build without debug information knows no files, and must still match one that does.
    let fileless = keyed.iter().map(|((call, _), ..)| call).filter(|call| call.file.is_empty());
    let fileless: HashSet<_> = fileless.map(|call| call.name).collect();
    let mut rows = BTreeMap::<Key, (Row, bool)>::new();
    for ((call, named), callee, Part { is_base, site, pair }) in keyed {
        let key = match report.is_one_run {
            true => (call, named),
            false if fileless.contains(call.name) => {
                (Call { file: "", ..call.without_line() }, named)
            }
            false => (call.without_line(), named),
        };
        let (row, began_in_base) =
            rows.entry(key).or_insert((Row { key, call, callee, ..Row::default() }, is_base));
        if is_base == *began_in_base && row.call.line != call.line {
            row.call.line = 0;
        }
        row.callee = row.callee.filter(|_| row.callee == callee);
        row.stacks.push((is_base, site.stack));
        row.pair += pair;
    }
    rows.into_values().map(|(row, _)| row).collect()
}

/// Within a run by growth, and otherwise by the size of the change. Also gives how many are left out
/// because sampling alone could explain them.
pub fn ranked<'a, 'b>(
    report: &Report,
    rows: &'a [Row<'b>],
    metric: Metric,
    limit: usize,
) -> (Vec<&'a Row<'b>>, usize) {
    clearest(rows, limit, |row| match row.pair.change(metric) {
        change if report.is_one_run => change,
        change => Estimate { value: change.value.abs(), ..change },
    })
}

pub fn render(report: &Report, base: &Profile, columns: usize) -> String {
    let mut lines = Vec::new();
    for (label, profile) in [("Base:", base), ("Now: ", &report.profile)] {
        lines.push(clipped(&format!("{label} {}", profile.command_line()), columns));
        lines.push(format!("      {}", summary::conditions(profile)));
    }
    lines.push(format!("\n{:>11} {:>11} {:>11}", "base", "now", "change"));
    let total = report.total();
    let of_total = |metric: Metric| figures(metric, &total) + metric.title(&report.profile);
    lines.extend(Metric::ALL.map(of_total));
    let shows_pss = report.is_by_resident
        || (report.is_one_run && report.profile.is_running() && !base.lacks_pss());
    lines.extend(
        report
            .pss()
            .filter(|_| shows_pss)
            .map(|it| figures(Metric::Live, &it) + report.profile.pss_title()),
    );
    if Metric::ALL.iter().any(|&metric| is_doubtful(total.change(metric))) {
        lines.push("~ marks a change that sampling alone could explain.".into());
    }
    lines.extend(largest(report, columns));
    // Between two runs, the last readings say little: each has freed what it frees at exit.
    let resident = report.is_one_run.then(|| change_lines(&report.profile, base, columns));
    lines.extend(resident.flatten().unwrap_or_default());
    lines.extend(report.caveats().iter().map(|caveat| format!("Note: {}", printable(caveat))));
    lines.join("\n") + "\n"
}

fn largest(report: &Report, columns: usize) -> Vec<String> {
    let (metric, all) = (report.metric, rows(report));
    let (rows, left_out) = ranked(report, &all, metric, report.top.unwrap_or(ROWS));
    let what = if report.is_one_run { "growth" } else { "changes" };
    let over = report.series.as_ref().map(|it| format!(", over {} snapshots", it.times_ns.len()));
    let remark = match (rows.len(), left_out) {
        (0, 0) => " (none seen)",
        (_, 0) => "",
        (0, _) => " (none beyond the sampling error)",
        _ => " (the rest are within the sampling error)",
    };
    let title = metric.title(&report.profile).trim_end_matches(" now");
    let title = format!("\nLargest {what} in {title}{}{remark}", over.unwrap_or_default());
    let (locations, width) = location_column(rows.iter().map(|row| row.call.location()));
    let line = |(row, location): (&&Row, String)| {
        let curve = report.series.as_ref().map(|it| sparkline(&it.values(&row.key, metric)) + "  ");
        let curve = curve.unwrap_or_default();
        let room = columns.saturating_sub(FIGURE_COLUMNS + curve.chars().count() + width).max(20);
        format!("{}{curve}{location}{}", figures(metric, &row.pair), clipped(&row.label(), room))
    };
    [title].into_iter().chain(rows.iter().zip(locations).map(line)).collect()
}

/// From its lowest value to its highest, with a column for each snapshot or an even choice of them.
fn sparkline(values: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let (low, high) =
        values.iter().fold((f64::MAX, 0.0), |(low, high), it| (it.min(low), it.max(high)));
    let columns = values.len().min(CURVE_COLUMNS);
    let value = |column| values[column * (values.len() - 1) / (columns - 1)];
    (0..columns).map(|at| BARS[(7.0 * (value(at) - low) / (high - low)).round() as usize]).collect()
}

fn is_doubtful(change: Estimate) -> bool {
    change.margin() >= 0.5 && !change.is_clear()
}

fn figures(metric: Metric, pair: &Pair) -> String {
    let change = pair.change(metric);
    let signed = match change.value.round() {
        0.0 => "0".to_owned(),
        value => format!("{}{}", if value < 0.0 { '-' } else { '+' }, metric.magnitude(value)),
    };
    let margin = match change.margin().round() {
        0.0 => String::new(),
        margin => format!("±{}", metric.magnitude(margin)),
    };
    let doubt = if is_doubtful(change) { '~' } else { ' ' };
    let [base, now] = [&pair.base, &pair.now].map(|it| metric.magnitude(metric.of(it).value));
    format!("{base:>11} {now:>11} {signed:>11} {margin:<9} {:>7}{doubt} ", pair.percentage(metric))
}
