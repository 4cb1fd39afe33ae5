//! The figure by which sites are ranked and drawn.

use std::fmt;
use std::ops::{AddAssign, Sub};

use super::{Amount, Figures, Profile};
use crate::runner::base::units::{Bytes, Count};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// Bytes allocated
    #[default]
    Allocated,
    /// Blocks allocated
    Count,
    /// Bytes live when the heap was largest
    Peak,
    /// Bytes live at the end, or when a snapshot was taken
    Live,
}

impl Metric {
    pub const ALL: [Self; 4] = [Self::Allocated, Self::Count, Self::Peak, Self::Live];

    pub fn amount(self, figures: &Figures) -> Amount {
        match self {
            Self::Allocated | Self::Count => figures.allocated,
            Self::Peak => figures.peak,
            Self::Live => figures.live,
        }
    }

    pub fn of(self, figures: &Figures) -> Estimate {
        let amount = self.amount(figures);
        if self == Self::Count { amount.count() } else { amount.bytes() }
    }

    pub fn title(self, profile: &Profile) -> &'static str {
        match self {
            Self::Live if profile.is_running() => "bytes live now",
            Self::Allocated => "bytes allocated",
            Self::Count => "blocks allocated",
            Self::Peak => "bytes live at the peak",
            Self::Live => "bytes live at the end",
        }
    }

    /// A figure of this metric with its unit, and without its sign.
    pub fn magnitude(self, value: f64) -> String {
        let whole = value.abs().round() as u64;
        if self == Self::Count { Count(whole).to_string() } else { Bytes(whole).to_string() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub variance: f64,
}

impl Estimate {
    /// Half the width of the 95% interval.
    pub fn margin(self) -> f64 {
        1.96 * self.variance.sqrt()
    }

    /// Whether the margin is at most 100%.
    pub fn is_clear(self) -> bool {
        self.margin() <= self.value.abs()
    }

    /// Such as `±3%`, or nothing if the figure is exact.
    pub fn relative_margin(self) -> impl fmt::Display {
        match 100.0 * self.margin() / self.value.abs() {
            percent if !percent.is_finite() || percent == 0.0 => String::new(),
            percent => format!("±{}%", percent.ceil()),
        }
    }
}

impl AddAssign for Estimate {
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.variance += other.variance;
    }
}

impl Sub for Estimate {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { value: self.value - other.value, variance: self.variance + other.variance }
    }
}

impl Amount {
    pub fn count(self) -> Estimate {
        Estimate { value: self.count, variance: self.count_variance }
    }

    pub fn bytes(self) -> Estimate {
        Estimate { value: self.bytes, variance: self.bytes_variance }
    }
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.allocated += other.allocated;
        self.peak += other.peak;
        self.live += other.live;
    }
}
