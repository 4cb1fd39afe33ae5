//! The README's plot: each real program's speed against glibc, as bars with their intervals.

use super::estimate::Estimate;
use super::results::Results;
use crate::harness::candidates::{BOOST, GLIBC, MISHIM};
use crate::harness::record::Comparison;

const WIDTH: f64 = 780.0;
const LEFT: f64 = 150.0;
const RIGHT: f64 = WIDTH - 190.0;
const TOP: f64 = 76.0;
const BAR: f64 = 12.0;
const ROW: f64 = 3.0 * BAR + 12.0;
const TICK: f64 = 0.1;

/// Colours that people with any common colour blindness can tell apart.
const SERIES: [(&str, &str); 3] =
    [("best other allocator", "#a8adb4"), (MISHIM.name, "#9fd0f5"), (BOOST.name, "#2b7bd0")];

struct Bar {
    /// Counted down from the top, in pixels.
    top: f64,
    colour: &'static str,
    speed: Estimate,
    note: String,
}

/// Speeds from `least` to `most`, across the plot.
struct Axis {
    least: f64,
    most: f64,
}

impl Axis {
    /// Wide enough for every interval, unless one is absurdly wide; such a one is cut off.
    fn holding(bars: &[Bar]) -> Self {
        let lows = bars.iter().map(|bar| bar.speed.low.max(bar.speed.value - 5.0 * TICK));
        let highs = bars.iter().map(|bar| bar.speed.high.min(bar.speed.value + 5.0 * TICK));
        Self {
            least: (lows.fold(1.0 - TICK, f64::min) / TICK).floor() * TICK,
            most: (highs.fold(1.0 + TICK, f64::max) / TICK).ceil() * TICK,
        }
    }

    fn x(&self, speed: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * ((speed - self.least) / (self.most - self.least)).clamp(0.0, 1.0)
    }
}

pub fn speed_ups(results: &Results) -> String {
    let rows: Vec<_> =
        (0..).map(|row| TOP + ROW * f64::from(row)).zip(results.real_programs()).collect();
    let bars: Vec<_> = rows.iter().flat_map(|&(top, run)| bars(top, run)).collect();
    let axis = Axis::holding(&bars);
    let bottom = TOP + ROW * rows.len() as f64;
    let height = bottom + 30.0;
    let title = "Speed against glibc, with 95% intervals; further right is faster";
    let mut parts = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">"##
        ),
        format!("<title>{title}</title>"),
        // Without a background the text would vanish on a dark page.
        r#"<rect width="100%" height="100%" rx="6" fill="white"/>"#.into(),
        text(16.0, 26.0, r#"font-size="15" font-weight="600""#, title),
    ];
    parts.extend(legend());
    parts.extend(grid(&axis, bottom));
    let name = |&(top, run): &(f64, &Comparison)| {
        text(LEFT - 12.0, top + 1.5 * BAR + 4.0, r#"text-anchor="end""#, &run.name)
    };
    parts.extend(rows.iter().map(name));
    parts.extend(bars.iter().flat_map(|bar| draw(bar, &axis)));
    parts.join("\n") + "\n</svg>\n"
}

fn bars(top: f64, run: &Comparison) -> Vec<Bar> {
    let bar = |(place, name): (usize, &str)| {
        Some(Bar {
            top: top + BAR * place as f64,
            colour: SERIES[place].1,
            speed: run.speed(name, GLIBC.name).ok()?,
            note: if place == 0 { name.into() } else { String::new() },
        })
    };
    [run.best_rival(), MISHIM.name, BOOST.name].into_iter().enumerate().filter_map(bar).collect()
}

fn legend() -> Vec<String> {
    let entry = |(left, (name, colour))| {
        [rectangle(left, 42.0, BAR, colour), text(left + BAR + 6.0, 52.0, "", name)]
    };
    [LEFT, LEFT + 180.0, LEFT + 280.0].into_iter().zip(SERIES).flat_map(entry).collect()
}

fn grid(axis: &Axis, bottom: f64) -> Vec<String> {
    let (first, last) = ((axis.least / TICK).round() as i32, (axis.most / TICK).round() as i32);
    let stride = 1 + (last - first) / 11;
    let one = (1.0 / TICK).round() as i32;
    let line = |tick: i32| {
        let speed = f64::from(tick) * TICK;
        let (x, colour) = (axis.x(speed), if tick == one { "#1f2328" } else { "#e1e4e8" });
        [
            format!(r#"<path d="M{x:.1} {}V{bottom}" stroke="{colour}"/>"#, TOP - 8.0),
            text(x, bottom + 16.0, r#"text-anchor="middle""#, &format!("{speed:.1}x")),
        ]
    };
    (first..=last).filter(|tick| (tick - one) % stride == 0).flat_map(line).collect()
}

/// A bar starts at 1.0x, so that a loss points left.
fn draw(Bar { top, colour, speed, note }: &Bar, axis: &Axis) -> [String; 3] {
    let [start, end, low, high] = [1.0, speed.value, speed.low, speed.high].map(|at| axis.x(at));
    let middle = top + (BAR - 1.0) / 2.0;
    let label = format!("{:.2}x {note}", speed.value);
    [
        rectangle(start.min(end), *top, (end - start).abs(), colour),
        format!(r##"<path d="M{low:.1} {middle}H{high:.1}" stroke="#1f2328"/>"##),
        text(high.max(start) + 6.0, middle + 4.0, r#"font-size="11""#, label.trim_end()),
    ]
}

fn rectangle(x: f64, y: f64, width: f64, colour: &str) -> String {
    format!(
        r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{}" fill="{colour}"/>"#,
        BAR - 1.0
    )
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{content}</text>"#)
}
