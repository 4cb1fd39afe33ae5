//! Numbers as people read them.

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
