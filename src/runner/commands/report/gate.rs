//! `--fail-over`: whether a total has grown too much.

use std::str::FromStr;

use super::subject::Report;

/// In percent of the base.
#[derive(Clone, Copy)]
pub struct Limit(f64);

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let percent = text.strip_suffix('%').unwrap_or(text).trim().parse().ok();
        let percent = percent.filter(|percent| (0.0..1e9).contains(percent));
        percent.map(Self).ok_or("expected a percentage of zero or more, such as 5%")
    }
}

impl Limit {
    /// Whether the report fails, and a sentence that says why. It fails only if the whole 95%
    /// interval lies above the limit, so that sampling alone seldom breaks a build.
    pub fn judge(self, report: &Report) -> (bool, String) {
        let (Self(limit), metric, total) = (self, report.metric, report.total());
        let excess = total.excess(metric, 1.0 + limit / 100.0);
        let base = metric.of(&total.base).value;
        let margin = Some(100.0 * total.change(metric).margin() / base);
        let margin = margin.filter(|margin| margin.is_normal()).map(|it| format!(" ±{it:.1}%"));
        let change = match base {
            0.0 => format!("none before and {} now", metric.magnitude(metric.of(&total.now).value)),
            _ => total.percentage(metric) + &margin.unwrap_or_default(),
        };
        // Whole figures at exactly the limit must not fail by rounding.
        let failed = excess.value > excess.margin() + base * 1e-12;
        let verdict = if failed {
            format!("over the limit of {limit}%")
        } else if excess.is_clear() || excess.margin() == 0.0 {
            format!("within the limit of {limit}%")
        } else {
            format!(
                "too near the limit of {limit}% to tell, so it passes; \
                 record with --exact or a smaller --sample-bytes"
            )
        };
        (failed, format!("{}: {change}, {verdict}", metric.title(&report.profile)))
    }
}
