//! Axes and shapes for SVG plots. Each shape takes a CSS class, and the caller supplies the styles.
//!
//! The benchmarks compile this file too, so it uses nothing else of the runner's.

/// In pixels from the top left corner.
pub type Point = [f64; 2];

/// Maps values from `low` to `high` onto pixels from `start` to `end`.
#[derive(Clone, Copy)]
pub struct Axis {
    pub low: f64,
    pub high: f64,
    pub start: f64,
    pub end: f64,
}

impl Axis {
    /// With a margin, and never below zero. None without values.
    pub fn around(values: impl Iterator<Item = f64>, start: f64, end: f64) -> Option<Self> {
        let bounds = values.map(|value| (value, value));
        let (low, high) = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let margin = ((high - low) * 0.06).max(high * 0.03).max(1e-12);
        Some(Self { low: (low - margin).max(0.0), high: high + margin, start, end })
    }

    pub fn starting_at_zero(self) -> Self {
        Self { low: 0.0, ..self }
    }

    /// A value that is out of range lands on the nearer end.
    pub fn at(&self, value: f64) -> f64 {
        let fraction = ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        self.start + fraction * (self.end - self.start)
    }

    /// A few round values.
    fn ticks(&self) -> impl Iterator<Item = f64> {
        let step = self.step();
        ((self.low / step).ceil() as i64..=(self.high / step) as i64)
            .map(move |tick| tick as f64 * step)
    }

    /// A tick's value, with as many decimals as set it apart from the next.
    pub fn number(&self, value: f64) -> String {
        format!("{value:.*}", (-self.step().log10() - 1e-9).ceil().max(0.0) as usize)
    }

    fn step(&self) -> f64 {
        let least = (self.high - self.low) / 7.0;
        let power = 10f64.powf(least.log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
        steps.find(|&step| step >= least).unwrap_or(10.0 * power)
    }

    /// As the horizontal axis: `grid` lines from `top` to `bottom`, and `axis` text below them.
    pub fn draw_across(
        &self,
        [top, bottom]: [f64; 2],
        title: &str,
        label: impl Fn(f64) -> String,
    ) -> String {
        let tick = |value| {
            let x = self.at(value);
            line("grid", [x, top], [x, bottom])
                + &text("axis", "middle", [x, bottom + 16.0], &label(value))
        };
        let title = text("axis", "middle", [(self.start + self.end) / 2.0, bottom + 38.0], title);
        self.ticks().map(tick).chain([title]).collect()
    }

    /// As the vertical axis, with its title at the left edge of the image.
    pub fn draw_up(
        &self,
        [left, right]: [f64; 2],
        title: &str,
        label: impl Fn(f64) -> String,
    ) -> String {
        let tick = |value| {
            let y = self.at(value);
            line("grid", [left, y], [right, y])
                + &text("axis", "end", [left - 6.0, y + 4.0], &label(value))
        };
        let title = text("axis", "middle", [-(self.start + self.end) / 2.0, 12.0], title);
        let title = format!(r#"<g transform="rotate(-90)">{title}</g>"#);
        self.ticks().map(tick).chain([title]).collect()
    }
}

/// Heights for labels in a column, each near its wanted height but clear of the others and above
/// `bottom`. The wanted heights run from the top down.
pub fn stack_labels(wanted: &[f64], bottom: f64) -> Vec<f64> {
    const LINE: f64 = 18.0;
    let mut last = 0.0;
    let place = |(rank, y): (usize, &f64)| {
        last = y.min(bottom - LINE * (wanted.len() - rank - 1) as f64).max(last + LINE);
        last
    };
    wanted.iter().enumerate().map(place).collect()
}

/// An image that can stand in HTML or in a file of its own.
pub fn svg(title: &str, [width, height]: Point, shapes: &str) -> String {
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{}" width="{width}" height="{height}" viewBox="0 0 {width} {height}">{shapes}</svg>"#,
        escape(title)
    )
}

/// Shapes that share a class and a tooltip.
pub fn group(class: &str, tooltip: &str, shapes: &str) -> String {
    format!("<g class=\"{class}\"><title>{}</title>{shapes}</g>\n", escape(tooltip))
}

pub fn line(class: &str, [x1, y1]: Point, [x2, y2]: Point) -> String {
    format!(r#"<line class="{class}" x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}"/>"#)
}

pub fn curve(class: &str, points: impl IntoIterator<Item = Point>) -> String {
    let points: Vec<_> = points.into_iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect();
    format!(r#"<polyline class="{class}" fill="none" points="{}"/>"#, points.join(" "))
}

/// Between two opposite corners.
pub fn rectangle(class: &str, [x1, y1]: Point, [x2, y2]: Point) -> String {
    let (x, y, width, height) = (x1.min(x2), y1.min(y2), (x2 - x1).abs(), (y2 - y1).abs());
    format!(
        r#"<rect class="{class}" x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}"/>"#
    )
}

pub fn circle(class: &str, [x, y]: Point, radius: f64) -> String {
    format!(r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="{radius}"/>"#)
}

/// `anchor` is `start`, `middle` or `end`.
pub fn text(class: &str, anchor: &str, [x, y]: Point, content: &str) -> String {
    let content = escape(content);
    format!(
        r#"<text class="{class}" text-anchor="{anchor}" x="{x:.1}" y="{y:.1}">{content}</text>"#
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
