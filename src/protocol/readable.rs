//! Sizes and counts as people read them.

use core::fmt::{self, Display, Formatter};

/// Shows as `512 B`, `1.5 MiB` or `340 GiB`. Format it to a string first to pad it.
#[derive(Clone, Copy)]
pub struct Bytes(pub u64);

impl Display for Bytes {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog2() / 10;
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].get(power as usize).unwrap_or(&"EiB");
        let rounded =
            |scale: u128| ((u128::from(self.0) * scale * 2) >> (10 * power)).div_ceil(2) as u64;
        match rounded(10) {
            tenths if tenths < 1000 && tenths % 10 != 0 => {
                write!(out, "{}.{} {unit}", tenths / 10, tenths % 10)
            }
            _ => write!(out, "{} {unit}", rounded(1)),
        }
    }
}

/// Shows as `1,234,567`. Format it to a string first to pad it.
#[derive(Clone, Copy)]
pub struct Count(pub u64);

impl Display for Count {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.0 / 1000 {
            0 => write!(out, "{}", self.0),
            thousands => write!(out, "{},{:03}", Count(thousands), self.0 % 1000),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_to_the_nearest() {
        let shown = [0, 1023, 1024, 1536, 2047, 150 << 20, u64::MAX].map(|n| Bytes(n).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "1 KiB", "1.5 KiB", "2 KiB", "150 MiB", "16 EiB"]);
    }

    #[test]
    fn counts_are_grouped() {
        assert_eq!(
            [999, 1000, 12_003_004].map(|n| Count(n).to_string()),
            ["999", "1,000", "12,003,004"]
        );
    }
}
