//! `--metric`: a figure that the command prints.

mod quantity;
#[cfg(test)]
mod tests;
mod unit;

use std::str::FromStr;
use std::sync::OnceLock;

use console::strip_ansi_codes;
use quantity::Quantity;
pub use quantity::Reading;
use regex_lite::Regex;
use unit::{Dimension, Unit, known};

use crate::runner::base::units::{Bytes, duration, figure};

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub higher_is_better: bool,
    pattern: Regex,
    /// That of the first reading. Every later one is converted to it.
    unit: OnceLock<Unit>,
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, pattern) = text.split_once('=').ok_or("expected NAME=REGEX")?;
        let (name, direction) = name.split_once(':').unwrap_or((name, "higher"));
        let higher_is_better = match &*direction.trim().to_ascii_lowercase() {
            "higher" => true,
            "lower" => false,
            _ => return Err("expected NAME:higher=REGEX or NAME:lower=REGEX".into()),
        };
        if name.trim().is_empty() {
            return Err("the metric needs a name".into());
        }
        let pattern = Regex::new(pattern).map_err(|error| error.to_string())?;
        Ok(Self { name: name.trim().into(), higher_is_better, pattern, unit: OnceLock::new() })
    }
}

impl Metric {
    /// The number at the pattern's first group, or at the whole match if it has none.
    pub fn find(&self, line: &str) -> Option<Reading> {
        let plain = strip_ansi_codes(line);
        let Some(found) = self.pattern.captures_iter(&plain).last() else {
            return (plain != line).then(|| self.find_among_colours(line))?;
        };
        let matched = found.get(0)?;
        let capture = found.get(1).unwrap_or(matched).range();
        let reading = quantity::read(&plain, matched.range(), capture)?;
        // A table may have the unit in a column of its own.
        let captured_unit = found.iter().skip(2).flatten().find_map(|it| known(it.as_str().trim()));
        Some(reading.map(|quantity| match captured_unit {
            Some(unit) if quantity.unit == Unit::plain() => Quantity { unit, ..quantity },
            _ => quantity,
        }))
    }

    /// For a pattern that spells out the colour codes.
    fn find_among_colours(&self, line: &str) -> Option<Reading> {
        let found = self.pattern.captures_iter(line).last()?;
        let capture = found.get(1).or(found.get(0))?;
        let [before, inside, after] =
            [&line[..capture.start()], capture.as_str(), &line[capture.end()..]]
                .map(strip_ansi_codes);
        let capture = before.len()..before.len() + inside.len();
        quantity::read(&[before, inside, after].concat(), capture.clone(), capture)
    }

    /// A reading in the metric's unit, if `KB` is 1024 bytes and if it is 1000.
    pub fn values(&self, reading: Reading) -> Result<(f64, f64), String> {
        let Quantity { value, unit } = reading?;
        if value == 0.0 {
            return Ok((value, value));
        }
        let ours = self.unit.get_or_init(|| unit.clone());
        let value = unit.convert(value, ours).ok_or_else(|| {
            format!("it has {unit} here but had {ours} before, and the two cannot be compared")
        })?;
        // So that rounding cannot make equal values differ.
        let decimal = format!("{:.12e}", value * (unit.decimal_factor / ours.decimal_factor));
        Ok((value, decimal.parse().unwrap_or(value)))
    }

    /// As the command printed it. None for a plain number.
    pub fn unit(&self) -> Option<&str> {
        Some(&*self.unit.get()?.symbol).filter(|symbol| !symbol.is_empty())
    }

    /// A value for people, with its unit.
    pub fn show(&self, value: f64) -> String {
        let Some(unit) = self.unit.get() else { return figure(value) };
        let bytes = Bytes((value * unit.scale) as u64);
        match (&unit.dimension, unit.is_rate) {
            (Dimension::Seconds, false) => duration(value * unit.scale),
            _ if unit.decimal_factor != 1.0 => format!("{} {}", figure(value), unit.symbol),
            (Dimension::Bytes, false) if bytes.0 >= 1024 => bytes.to_string(),
            (Dimension::Bytes, true) if bytes.0 >= 1024 => format!("{bytes}/s"),
            _ if unit.symbol.starts_with(char::is_alphabetic) => {
                format!("{} {}", figure(value), unit.symbol)
            }
            _ => figure(value) + &unit.symbol,
        }
    }

    pub fn direction(&self) -> &'static str {
        if self.higher_is_better { "higher" } else { "lower" }
    }
}
