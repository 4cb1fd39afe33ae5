//! Figures with their 95% intervals, and whether they meet a target.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Estimate {
    /// A figure that was read off, not sampled.
    pub fn exact(value: f64) -> Self {
        Self { value, low: value, high: value }
    }

    /// For ratios from separate runs. Their errors are independent, so on a logarithmic scale the
    /// margins add as squares: four margins of 10% give one of 5%.
    pub fn geometric_mean(ratios: &[Self]) -> Self {
        let logarithms = || ratios.iter().map(|ratio| ratio.map(f64::ln));
        let count = ratios.len() as f64;
        let value = logarithms().map(|log| log.value).sum::<f64>() / count;
        let margin = |side: fn(Self) -> f64| {
            logarithms().map(|log| (side(log) - log.value).powi(2)).sum::<f64>().sqrt() / count
        };
        let (low, high) = (value - margin(|log| log.low), value + margin(|log| log.high));
        Self { value, low, high }.map(f64::exp)
    }

    pub fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        Self { value: rising(self.value), low: rising(self.low), high: rising(self.high) }
    }
}

impl Bound {
    pub fn allows(self, value: f64) -> bool {
        match self {
            Self::AtLeast(least) => value >= least,
            Self::AtMost(most) => value <= most,
        }
    }

    pub fn verdict(self, figure: Estimate) -> &'static str {
        let is_clear = self.allows(figure.low) == self.allows(figure.high);
        match (self.allows(figure.value), is_clear) {
            (true, true) => "met",
            (true, false) => "met, within noise",
            (false, false) => "missed, within noise",
            (false, true) => "missed",
        }
    }
}
