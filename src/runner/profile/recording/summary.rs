//! A profile on one screen.

use super::callers::{self, Caller, heaviest};
use super::{Bucket, Ending, Estimate, Metric, Process, Profile, histogram};
use crate::runner::base::output::{clipped, printable};
use crate::runner::base::units::{self, Bytes, Count};

const TOP_SITES: usize = 6;
const SHORT_LIST: usize = 3;
const SIZES: usize = 4;
/// What the figures in front of a site's name take.
const FIGURE_COLUMNS: usize = 42;

pub fn render(profile: &Profile) -> String {
    render_by(profile, Metric::default(), columns_of(std::io::stderr()))
}

/// The width to draw in on a stream, which need not be a terminal.
pub fn columns_of(stream: impl std::os::fd::AsFd) -> usize {
    let window = rustix::termios::tcgetwinsize(stream).ok().filter(|window| window.ws_col > 0);
    window.map_or(100, |window| usize::from(window.ws_col).clamp(60, 160))
}

pub fn render_by(profile: &Profile, metric: Metric, columns: usize) -> String {
    let mut lines = vec![clipped(&profile.command_line(), columns), conditions(profile)];
    if profile.sites().next().is_none() {
        lines.push(match profile.sample_bytes {
            Some(_) => "No allocation was sampled; try --exact or a smaller --sample-bytes.".into(),
            None => "No allocation was recorded.".into(),
        });
    } else {
        let callers = callers::gather(&profile.code, profile.sites());
        lines.extend(totals(profile));
        lines.extend(top_sites(profile, &callers, metric, columns));
        lines.extend(sizes(profile));
        lines.extend(churn(profile, &callers, columns));
        lines.extend(leaks(profile, columns));
    }
    lines.extend(profile.caveats().iter().map(|caveat| format!("Note: {}", printable(caveat))));
    lines.join("\n") + "\n"
}

/// How the profile was taken.
pub fn conditions(profile: &Profile) -> String {
    let processes = match profile.processes.len() {
        1 => "1 process".to_owned(),
        count => format!("{} processes", Count(count as u64)),
    };
    let method = match profile.sample_bytes {
        Some(bytes) => format!("sampled every {} (± is a 95% interval)", Bytes(bytes)),
        None => "every allocation recorded".to_owned(),
    };
    format!("{processes}, {}, {method}", units::duration(profile.duration_ns as f64 / 1e9))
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
        Some(Process { peak_bytes, pid, .. }) if profile.processes.len() > 1 => {
            format!("Largest peak {}{unit} (pid {pid})", Bytes(*peak_bytes))
        }
        _ => format!("Peak {}{unit}", Bytes(largest.map_or(0, |process| process.peak_bytes))),
    };
    vec![
        format!("Allocated {} in {}", with_margin(Metric::Allocated), with_margin(Metric::Count)),
        format!("{peak}; live at the end {}", with_margin(Metric::Live)),
    ]
}

fn top_sites(profile: &Profile, callers: &[Caller], metric: Metric, columns: usize) -> Vec<String> {
    let total = metric.of(&profile.total()).value;
    let rows = heaviest(callers, TOP_SITES, |caller| metric.of(&caller.figures).value);
    let rows = rows.iter().map(|caller| row(caller, metric, total, columns));
    section(format!("\nTop sites by {}", metric.title()), rows)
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

fn churn(profile: &Profile, callers: &[Caller], columns: usize) -> Vec<String> {
    let short_lived = |caller: &Caller| caller.short_lived.value;
    let total = profile.total().allocated.count;
    let row = |caller: &&Caller| {
        let all = format!("of its {}", Metric::Count.magnitude(caller.figures.allocated.count));
        line(Metric::Count, caller.short_lived, total, &all, caller, columns)
    };
    let share = share(callers.iter().map(short_lived).sum(), total);
    let title = format!("Short-lived churn: {share} of blocks are freed within 1 ms");
    section(title, heaviest(callers, SHORT_LIST, short_lived).iter().map(row))
}

fn leaks(profile: &Profile, columns: usize) -> Vec<String> {
    let ended = profile.processes.iter().filter(|process| process.ending == Ending::Ended);
    let callers = callers::gather(&profile.code, ended.flat_map(|process| &process.sites));
    let total = profile.total().live.bytes;
    let rows = heaviest(&callers, SHORT_LIST, |caller| caller.figures.live.bytes);
    let rows = rows.iter().map(|caller| row(caller, Metric::Live, total, columns));
    section("Likely leaks: still live when the process ended".into(), rows)
}

fn section(title: String, rows: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let title = if rows.len() == 0 { format!("{title} (none seen)") } else { title };
    std::iter::once(title).chain(rows).collect()
}

fn row(caller: &Caller, metric: Metric, total: f64, columns: usize) -> String {
    let amount = metric.amount(&caller.figures);
    let beside = match metric {
        Metric::Count => Metric::Allocated.magnitude(amount.bytes),
        _ => format!("{} blocks", Metric::Count.magnitude(amount.count)),
    };
    line(metric, metric.of(&caller.figures), total, &beside, caller, columns)
}

fn line(
    metric: Metric,
    figure: Estimate,
    total: f64,
    beside: &str,
    caller: &Caller,
    columns: usize,
) -> String {
    format!(
        "{:>11} {:<5} {:>4} {beside:>17}  {}",
        metric.magnitude(figure.value),
        figure.relative_margin().to_string(),
        share(figure.value, total),
        caller.label(columns - FIGURE_COLUMNS)
    )
}

fn share(part: f64, whole: f64) -> String {
    match 100.0 * part / whole.max(part) {
        percent if percent >= 0.5 => format!("{percent:.0}%"),
        percent if percent > 0.0 => "<1%".to_owned(),
        _ => "0%".to_owned(),
    }
}
