//! `--fail-over`: whether a total has grown too much.

use std::str::FromStr;

use super::pairs::Pair;
use super::subject::Report;
use crate::runner::profile::recording::Metric;
use crate::runner::profile::recording::resident_summary::lasting;

/// Resident memory moves by a huge page or two for no reason.
const LEAST_BYTES: f64 = (4 << 20) as f64;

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
    /// Whether the report fails, and why. Unless the user chose the metric, growth in the program's own
    /// mappings counts too: that is where Node, Java and others keep their objects.
    pub fn judge(self, report: &Report, counts_mappings: bool) -> (bool, String) {
        let (metric, pss) = (report.metric, report.pss());
        let by_pss = pss.map(|pss| self.compare(&pss, Metric::Live, report.profile.pss_title()));
        if report.is_by_resident {
            return by_pss.unwrap_or_default();
        }
        let total = report.total();
        let (failed, verdict) = self.compare(&total, metric, metric.title(&report.profile));
        let Some(base) = report.base.as_ref().filter(|_| report.is_one_run && !failed) else {
            return (failed, verdict);
        };
        let mut with_mappings = total;
        for [(_, before), (_, now)] in lasting(&report.profile, base) {
            with_mappings.base.live.bytes += before.mappings_bytes as f64;
            with_mappings.now.live.bytes += now.mappings_bytes as f64;
        }
        let gain = |pair: &Pair| pair.change(Metric::Live).value;
        let by_mappings = self.compare(
            &with_mappings,
            Metric::Live,
            "bytes live or in the program's own mappings",
        );
        match by_pss {
            _ if counts_mappings
                && by_mappings.0
                && gain(&with_mappings) - gain(&total) >= LEAST_BYTES =>
            {
                by_mappings
            }
            Some((true, grown))
                if report.profile.is_running()
                    && pss.is_some_and(|it| gain(&it) >= LEAST_BYTES) =>
            {
                (false, format!("{verdict}; but {grown}, which --metric resident would fail"))
            }
            _ => (false, verdict),
        }
    }

    /// It fails only if the whole 95% interval lies above the limit, so that sampling alone seldom
    /// breaks a build.
    fn compare(self, total: &Pair, metric: Metric, title: &str) -> (bool, String) {
        let Self(limit) = self;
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
        (failed, format!("{title}: {change}, {verdict}"))
    }
}
