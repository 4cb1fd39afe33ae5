//! The README's plot: each real program's speed against glibc, as bars with their intervals.

use super::estimate::Estimate;
use super::results::{Figure, Results};
use super::svg::{self, Axis, line, rectangle, text};
use crate::harness::candidates::{BOOST, GLIBC, MISHIM};
use crate::harness::record::Comparison;

const WIDTH: f64 = 860.0;
const LEFT: f64 = 150.0;
const RIGHT: f64 = WIDTH - 270.0;
const TOP: f64 = 76.0;
const BAR: f64 = 12.0;
const ROW: f64 = 3.0 * BAR + 12.0;
/// Without a background the text would vanish on a dark page. The bars' colours are ones that
/// people with any common colour blindness can tell apart.
const STYLE: &str = "<style>\
text { font: 13px system-ui, sans-serif; fill: #1f2328 } \
.title { font-size: 15px; font-weight: 600 } .note { font-size: 11px } \
.background { fill: white } .grid { stroke: #e1e4e8 } .ink { stroke: #1f2328 } \
.rival { fill: #a8adb4 } .shim { fill: #9fd0f5 } .boost { fill: #2b7bd0 }</style>";

/// Each with its class.
const SERIES: [(&str, &str); 3] =
    [("best other allocator", "rival"), (MISHIM.name, "shim"), (BOOST.name, "boost")];

struct Bar {
    /// Counted down from the top, in pixels.
    top: f64,
    class: &'static str,
    speed: Estimate,
    note: String,
}

pub fn speed_ups(results: &Results) -> String {
    let rows: Vec<_> =
        (0..).map(|row| TOP + ROW * f64::from(row)).zip(results.real_programs()).collect();
    let bars: Vec<_> = rows.iter().flat_map(|&(top, run)| bars(top, run)).collect();
    let axis = axis(&bars);
    let bottom = TOP + ROW * rows.len() as f64;
    let size = [WIDTH, bottom + 30.0];
    let title = "Speed against glibc, with 95% intervals; further right is faster";
    let mut parts = vec![
        STYLE.into(),
        rectangle("background", [0.0, 0.0], size),
        text("title", "start", [16.0, 26.0], title),
        axis.draw_across([TOP - 8.0, bottom], "", |speed| format!("{speed:.2}x")),
        line("ink", [axis.at(1.0), TOP - 8.0], [axis.at(1.0), bottom]),
    ];
    parts.extend(legend());
    let name = |&(top, run): &(f64, &Comparison)| {
        text("", "end", [LEFT - 12.0, top + 1.5 * BAR + 4.0], &run.name)
    };
    parts.extend(rows.iter().map(name));
    parts.extend(bars.iter().flat_map(|bar| draw(bar, &axis)));
    svg::svg(title, size, &parts.join("\n")) + "\n"
}

/// Wide enough for every interval, unless one is absurdly wide; such a one is cut off.
fn axis(bars: &[Bar]) -> Axis {
    let lows = bars.iter().map(|bar| bar.speed.low.max(bar.speed.value - 0.5));
    let highs = bars.iter().map(|bar| bar.speed.high.min(bar.speed.value + 0.5));
    Axis { low: lows.fold(0.9, f64::min), high: highs.fold(1.1, f64::max), start: LEFT, end: RIGHT }
}

fn bars(top: f64, run: &Comparison) -> Vec<Bar> {
    let speeds = [
        (run.speed_of_best_rival(), run.best_rival().unwrap_or_default()),
        (run.speed(MISHIM.name, GLIBC.name), String::new()),
        (run.speed(BOOST.name, GLIBC.name), String::new()),
    ];
    let bar = |(place, (speed, note)): (usize, (Figure, _))| {
        Some(Bar {
            top: top + BAR * place as f64,
            class: SERIES[place].1,
            speed: speed.ok()?,
            note,
        })
    };
    speeds.into_iter().enumerate().filter_map(bar).collect()
}

fn legend() -> Vec<String> {
    let entry = |(left, (name, class))| {
        [
            rectangle(class, [left, 42.0], [left + BAR, 53.0]),
            text("", "start", [left + BAR + 6.0, 52.0], name),
        ]
    };
    [LEFT, LEFT + 180.0, LEFT + 280.0].into_iter().zip(SERIES).flat_map(entry).collect()
}

/// A bar starts at 1.0x, so that a loss points left.
fn draw(Bar { top, class, speed, note }: &Bar, axis: &Axis) -> [String; 3] {
    let [start, end, low, high] = [1.0, speed.value, speed.low, speed.high].map(|at| axis.at(at));
    let middle = top + (BAR - 1.0) / 2.0;
    let label = format!("{:.2}x {note}", speed.value);
    [
        rectangle(class, [start, *top], [end, top + BAR - 1.0]),
        line("ink", [low, middle], [high, middle]),
        text("note", "start", [high.max(start) + 6.0, middle + 4.0], label.trim_end()),
    ]
}
