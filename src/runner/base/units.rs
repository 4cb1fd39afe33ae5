//! Numbers as people read them.

use std::time::Duration;

pub use crate::protocol::readable::{Bytes, Count};

/// Reads a size on the command line, spelt as in any setting.
pub fn parse_size(text: &str) -> Result<u64, String> {
    crate::protocol::values::parse_size(text)
        .map_err(|invalid| format!("expected {}", invalid.expected))
}

/// A duration with three significant digits: `412 µs`, `1.25 s`.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds.abs() {
        size if size < 0.9995e-6 => (seconds * 1e9, "ns"),
        size if size < 0.9995e-3 => (seconds * 1e6, "µs"),
        size if size < 0.9995 => (seconds * 1e3, "ms"),
        _ => (seconds, "s"),
    };
    let decimals = usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// Reads `30`, `1.5s`, `200ms`, `5m` or `1h`.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = match unit {
        "ms" => Some(0.001),
        "" | "s" | "sec" | "seconds" => Some(1.0),
        "m" | "min" | "minutes" => Some(60.0),
        "h" | "hours" => Some(3600.0),
        _ => None,
    };
    let seconds =
        number.trim().parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
    let seconds = seconds.filter(|&seconds| seconds > 0.0 && seconds < 1e9);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected a time above zero, such as 30, 200ms or 5m")
}

/// Any number, to about four digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 0.001..1000.0 => format!("{value:.*}", (3.0 - size.log10().floor()) as usize),
        1000.0..1e9 => format!("{value:.0}"),
        _ => format!("{value:.2e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_forgive_spelling() {
        for text in ["90", "90s", "1.5 MIN", "90000ms"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "0", "-1", "inf", "nan", "5 days", "1e30"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
