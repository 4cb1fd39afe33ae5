//! A profile on one screen.

use std::collections::BTreeMap;

use super::callers::{self, Caller, clearest, heaviest, location_column};
use super::{
    Bucket, Ending, Estimate, Metric, Process, Profile, Site, histogram, resident_summary,
};
use crate::runner::base::output::{clipped, printable};
use crate::runner::base::units::{self, Bytes, Count};

const TOP_SITES: usize = 6;
const SHORT_LIST: usize = 3;
const SIZES: usize = 4;
/// What the figures in front of a site's name take.
const FIGURE_COLUMNS: usize = 42;

pub fn render(profile: &Profile) -> String {
    render_by(profile, Metric::default(), None, columns_of(std::io::stderr()))
}

/// The width to draw in on a stream, which need not be a terminal.
pub fn columns_of(stream: impl std::os::fd::AsFd) -> usize {
    let window = rustix::termios::tcgetwinsize(stream).ok().filter(|window| window.ws_col > 0);
    window.map_or(120, |window| usize::from(window.ws_col).clamp(60, 160))
}

/// `top` is the number of rows in each list.
pub fn render_by(profile: &Profile, metric: Metric, top: Option<usize>, columns: usize) -> String {
    let mut lines = vec![clipped(&profile.command_line(), columns), conditions(profile)];
    if profile.sites().next().is_none() {
        lines.push(match profile.sample_bytes {
            Some(_) => "No allocation was sampled; try --exact or a smaller --sample-bytes.".into(),
            None => "No allocation was recorded.".into(),
        });
    } else {
        let callers = rows(profile);
        let [long, short] =
            [TOP_SITES, SHORT_LIST].map(|rows| Table { rows: top.unwrap_or(rows), columns });
        lines.extend(totals(profile));
        lines.extend(resident_summary::beyond_the_heap(profile));
        lines.extend(top_sites(profile, &callers, metric, long));
        lines.extend(sizes(profile));
        lines.extend(churn(profile, &callers, short));
        lines.extend(still_live(profile, short));
    }
    lines.extend(resident_summary::lines(profile, columns));
    lines.extend(profile.caveats().iter().map(|caveat| format!("Note: {}", printable(caveat))));
    lines.join("\n") + "\n"
}

/// One for each line, in the order that breaks ties.
pub fn rows(profile: &Profile) -> Vec<Caller<'_>> {
    let mut callers = callers::gather_lines(&profile.code, profile.sites());
    callers.sort_by(|a, b| b.figures.allocated.bytes.total_cmp(&a.figures.allocated.bytes));
    callers
}

/// How the profile was taken.
pub fn conditions(profile: &Profile) -> String {
    let processes = match profile.processes.iter().filter(|it| !it.is_stand_in).count() {
        1 => "1 process".to_owned(),
        count => format!("{} processes", Count(count as u64)),
    };
    let method = match profile.sample_bytes {
        Some(bytes) => format!("sampled every {} (± is a 95% interval)", Bytes(bytes)),
        None => "every allocation recorded".to_owned(),
    };
    let killed = profile.killed_by().map(|signal| format!(", killed by {}", clipped(signal, 20)));
    let duration = units::duration(profile.duration_ns as f64 / 1e9);
    format!("{processes}, {duration}{}, {method}", killed.unwrap_or_default())
}

fn totals(profile: &Profile) -> Vec<String> {
    let total = profile.total();
    let with_margin = |metric: Metric| {
        let (estimate, unit) =
            (metric.of(&total), if metric == Metric::Count { " blocks" } else { "" });
        let shown =
            format!("{}{unit} {}", metric.magnitude(estimate.value), estimate.relative_margin());
        shown.trim_end().to_owned()
    };
    let largest = profile.processes.iter().max_by_key(|process| process.peak_bytes);
    let unit = if profile.sample_bytes.is_some() { " usable" } else { "" };
    let peak = match largest {
        Some(process) if profile.processes.len() > 1 => {
            format!("Largest peak {}{unit}, in {}", Bytes(process.peak_bytes), process.title())
        }
        _ => format!("Peak {}{unit}", Bytes(largest.map_or(0, |process| process.peak_bytes))),
    };
    let when = if profile.is_running() { "now" } else { "at the end" };
    vec![
        format!("Allocated {} in {}", with_margin(Metric::Allocated), with_margin(Metric::Count)),
        format!("{peak}; live {when} {}", with_margin(Metric::Live)),
    ]
}

fn top_sites(profile: &Profile, callers: &[Caller], metric: Metric, table: Table) -> Vec<String> {
    let title = format!("\nTop sites by {}", metric.title(profile));
    table.by_metric(title, callers, metric, metric.of(&profile.total()).value)
}

fn sizes(profile: &Profile) -> Option<String> {
    let sizes = histogram::merge(profile.sites().flat_map(|site| site.sizes.iter().copied()));
    let total: f64 = sizes.iter().map(|bucket| bucket.count).sum();
    let describe = |&&Bucket { low, high, count }: &&Bucket| match high {
        _ if low == high => format!("{} B {}", Count(low), share(count, total)),
        u64::MAX => format!("from {} {}", Bytes(low), share(count, total)),
        ..1024 => format!("{low}-{high} B {}", share(count, total)),
        _ => format!("{}-{} {}", Bytes(low), Bytes(high), share(count, total)),
    };
    let commonest: Vec<_> = heaviest(&sizes, SIZES, |it| it.count).iter().map(describe).collect();
    (!commonest.is_empty()).then(|| format!("Commonest sizes: {}", commonest.join(", ")))
}

fn churn(profile: &Profile, callers: &[Caller], table: Table) -> Vec<String> {
    let total = profile.total().allocated.count;
    let share = share(callers.iter().map(|caller| caller.short_lived.value).sum(), total);
    let title = format!("Short-lived churn: {share} of blocks are freed within 1 ms");
    table.draw(title, callers, Metric::Count, total, |caller| {
        let all = Metric::Count.magnitude(caller.figures.allocated.count);
        (caller.short_lived, format!("of its {all}"))
    })
}

/// Only a process that ran its destructors had the chance to free everything.
fn title_of_live_blocks(process: &Process) -> Option<String> {
    Some(match (process.ending, &process.killed_by) {
        (Ending::Replaced, _) => return None,
        (_, Some(signal)) => {
            format!("In use when the process was killed by {}", clipped(signal, 20))
        }
        (Ending::Running, _) => "Live now, while the process runs".into(),
        _ if process.skipped_exit => "In use when the process was killed or called _exit".into(),
        _ => "Likely leaks: still live when the process ended".into(),
    })
}

/// A list for each way of ending, but for those that account for little.
fn still_live(profile: &Profile, table: Table) -> Vec<String> {
    let mut groups = BTreeMap::<String, (f64, Vec<&Site>)>::new();
    for process in &profile.processes {
        let is_present = process.ending == Ending::Running || !profile.is_running();
        if let Some(title) = title_of_live_blocks(process).filter(|_| is_present) {
            let (bytes, sites) = groups.entry(title).or_default();
            *bytes += process.total().live.bytes;
            sites.extend(&process.sites);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
    let total = profile.total().live.bytes;
    let matter = groups.iter().filter(|(_, (bytes, _))| *bytes > total / 20.0).count();
    let list = |(title, (_, sites)): (String, (f64, Vec<&Site>))| {
        let callers = callers::gather_lines(&profile.code, sites.into_iter());
        table.by_metric(title, &callers, Metric::Live, total)
    };
    groups.into_iter().take(matter.max(1)).flat_map(list).collect()
}

#[derive(Clone, Copy)]
struct Table {
    rows: usize,
    columns: usize,
}

impl Table {
    fn by_metric(
        self,
        title: String,
        callers: &[Caller],
        metric: Metric,
        total: f64,
    ) -> Vec<String> {
        self.draw(title, callers, metric, total, |caller| {
            let amount = metric.amount(&caller.figures);
            let beside = match (metric, amount.count.round()) {
                (Metric::Count, _) => Metric::Allocated.magnitude(amount.bytes),
                (_, 1.0) => "1 block ".to_owned(),
                _ => format!("{} blocks", Metric::Count.magnitude(amount.count)),
            };
            (metric.of(&caller.figures), beside)
        })
    }

    /// `cells` gives a row's figure, and the text beside it.
    fn draw(
        self,
        title: String,
        callers: &[Caller],
        metric: Metric,
        total: f64,
        cells: impl Fn(&Caller) -> (Estimate, String),
    ) -> Vec<String> {
        let (rows, left_out) = clearest(callers, self.rows, |caller| cells(caller).0);
        let remark = match (rows.len(), left_out) {
            (0, 0) => " (none seen)",
            (_, 0) => "",
            (0, _) => " (too few samples to tell)",
            _ => " (the rest have too few samples)",
        };
        let (locations, width) = location_column(rows.iter().map(|row| row.call.location()));
        let line = |(caller, location): (&&Caller, String)| {
            let (figure, beside) = cells(caller);
            format!(
                "{:>11} {:<5} {:>4} {beside:>17}  {location}{}",
                metric.magnitude(figure.value),
                figure.relative_margin().to_string(),
                share(figure.value, total),
                caller.label(self.columns.saturating_sub(FIGURE_COLUMNS + width).max(18))
            )
        };
        [title + remark].into_iter().chain(rows.iter().zip(locations).map(line)).collect()
    }
}

fn share(part: f64, whole: f64) -> String {
    match 100.0 * part / whole.max(part) {
        percent if percent >= 0.5 => format!("{percent:.0}%"),
        percent if percent > 0.0 => "<1%".to_owned(),
        _ => "0%".to_owned(),
    }
}
