//! Reading the number that a pattern has found, together with its unit.
//!
//! A pattern such as `([0-9.]+)` may catch only a piece of `1,234.5ms` or `1m30s`, so the capture
//! only says where to look in the line.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::unit::{self, Dimension, Unit};

#[derive(Clone, Debug, PartialEq)]
pub struct Quantity {
    pub value: f64,
    pub unit: Unit,
}

/// An error is text that can be read in more than one way.
pub type Reading = Result<Quantity, String>;

/// Besides the comma, and spaces that the pattern captures.
const GROUP_MARKS: [char; 6] = ['\'', '’', '_', '\u{a0}', '\u{2009}', '\u{202f}'];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is valid")
}

/// Digits, and whatever can stand between those of one number.
static DIGITS: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(r"\.?\d+(?:[.,{}]\d+)*(?:[eE][-+]?\d+)?", String::from_iter(GROUP_MARKS)))
});
/// A comma sets off thousands, or India's lakhs, only before exactly three digits.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:\d*|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?(?:[eE][-+]?\d+)?$")
});
static DECIMAL_COMMA: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:\d+|[1-9]\d{0,2}(?:[.,]\d{3})+),\d+$|^[1-9]\d{0,2}(?:\.\d{3}){2,}$")
});
/// `1m30.5s`, `2 h 5 min`, or a clock's `1:02:03` and `1:02.50`.
static COMPOUND_TIME: LazyLock<Regex> = LazyLock::new(|| {
    let (hours, minutes) = (r"\d+ ?(?:h|hrs?|hours?) ?", r"\d+ ?(?:m|mins?|minutes?)");
    let seconds = r" ?\d+(?:[.,]\d+)? ?(?:s|secs?|seconds?)";
    let words = format!(r"(?:{hours})?{minutes}{seconds}\b|{hours}{minutes}\b|\d+s ?\d+ms\b");
    regex(&format!(r"{words}|\d+:\d\d(?::\d\d(?:\.\d+)?|\.\d+)"))
});
/// In `900 ± 3 us`, the unit comes after this.
static SPREAD: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(?:±|\+/?-)\s*\d[\d.,]*"));
/// `1:05` counts either minutes or hours.
static SHORT_CLOCK: LazyLock<Regex> = LazyLock::new(|| regex(r"^:[0-5]\d\b"));
static TIME_PART: LazyLock<Regex> = LazyLock::new(|| regex(r"([\d.,]+) ?([a-z]+)"));

/// None if `capture`, which lies within the pattern's `matched` text, does not start with a number.
pub fn read(line: &str, matched: Range<usize>, capture: Range<usize>) -> Option<Reading> {
    let text = line[capture.clone()].trim_start();
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !digits.strip_prefix('.').unwrap_or(digits).starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    // A comma or colon that the pattern itself has next to the capture separates fields.
    let is_field = line[matched.start..capture.start].ends_with(',')
        || line[capture.end..matched.end].starts_with([',', ':']);
    let place = Place { line, capture: capture.end - digits.len()..capture.end, is_field };
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let reading = place.compound_time().unwrap_or_else(|| place.number());
    Some(reading.map(|found| Quantity { value: sign * found.value, ..found }))
}

struct Place<'a> {
    line: &'a str,
    /// From its first digit.
    capture: Range<usize>,
    is_field: bool,
}

impl Place<'_> {
    /// The match of `pattern` that the capture starts in.
    fn around(&self, pattern: &Regex) -> Option<Range<usize>> {
        let mut matches = pattern.find_iter(self.line).map(|found| found.range());
        matches.find(|found| found.contains(&self.capture.start))
    }

    fn compound_time(&self) -> Option<Reading> {
        let text = &self.line[self.around(&COMPOUND_TIME)?];
        let seconds = if text.contains(':') {
            if self.is_field && !self.line[self.capture.clone()].contains(':') {
                return None;
            }
            text.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))
        } else {
            // Seconds after minutes are below 60, so a comma there is a decimal one.
            let part = |found: regex_lite::Captures| {
                let scale = unit::seconds(&found[2]).unwrap_or(60.0);
                Some(found[1].replace(',', ".").parse::<f64>().ok()? * scale)
            };
            TIME_PART.captures_iter(text).map(part).sum()
        };
        Some(Ok(Quantity { value: seconds?, unit: Unit::of(Dimension::Seconds, 1.0, "s") }))
    }

    fn number(&self) -> Reading {
        let (value, end) = self.value()?;
        let rest = &self.line[end..];
        let captured = self.line.get(end..self.capture.end).unwrap_or_default();
        if captured.contains(|c: char| c.is_ascii_digit()) {
            return Err(format!("'{}' is more than one number", &self.line[self.capture.clone()]));
        }
        if !self.is_field && SHORT_CLOCK.is_match(rest) {
            let text = &self.line[self.capture.start..end + 3];
            return Err(format!(
                "'{text}' is ambiguous: it may count minutes or hours. For a colon between fields, put it in the pattern"
            ));
        }
        let past_spread =
            SPREAD.find(rest).map(|spread| Unit::following(&rest[spread.end()..], false));
        // A spread such as `± 3%` or `± 3k` says nothing about the number before it.
        let shared = past_spread.filter(|(unit, factor)| {
            *factor == 1.0 && unit.dimension != Dimension::Other("%".into())
        });
        let (unit, factor) =
            shared.unwrap_or_else(|| Unit::following(rest, captured.contains(char::is_alphabetic)));
        let heading = || Unit::heading(&self.line[..self.capture.start]);
        let unit = if unit == Unit::plain() { heading().unwrap_or(unit) } else { unit };
        match value * factor {
            value if value.is_finite() => Ok(Quantity { value, unit }),
            _ => Err("the number is too large".into()),
        }
    }

    /// The number without its unit, and where it ends.
    fn value(&self) -> Result<(f64, usize), String> {
        let captured = &self.line[self.capture.clone()];
        let spaced = captured.trim_end_matches(|c: char| !c.is_ascii_digit());
        let own = DIGITS.find(captured).map_or(0, |found| found.end());
        let own = self.capture.start..self.capture.start + own;
        let mut whole = self.around(&DIGITS).filter(|_| !self.is_field).unwrap_or(own.clone());
        if spaced.contains(' ') && parse(spaced).is_some() {
            whole = own.start..own.start + spaced.len();
        } else if whole.start < own.start && self.line[whole.clone()].starts_with('.') {
            // The last of a row of dots that leads up to a figure is no decimal point.
            let before = self.line[..whole.start].chars().next_back();
            whole.start += usize::from(before.is_some_and(|c| c == '.' || c.is_alphabetic()));
        }
        let text = &self.line[whole.clone()];
        if let Some(value) = parse(text) {
            Ok((value, whole.end))
        } else if DECIMAL_COMMA.is_match(&text.replace(GROUP_MARKS, ",")) {
            Err(format!(
                "'{text}' is ambiguous. For a decimal comma, run the command with LC_ALL=C; for a comma between fields, put it in the pattern"
            ))
        } else {
            // The capture is one item of a list.
            let value =
                parse(&self.line[own.clone()]).ok_or(format!("'{text}' is not a number"))?;
            Ok((value, own.end))
        }
    }
}

fn parse(text: &str) -> Option<f64> {
    // Beside another mark for thousands, a comma would be a decimal one.
    let has_mark = text.contains(GROUP_MARKS) || text.contains(' ');
    let grouped = text.replace(GROUP_MARKS, ",").replace(' ', ",");
    let is_valid = NUMBER.is_match(&grouped) && !(has_mark && text.contains(','));
    grouped.replace(',', "").parse().ok().filter(|_| is_valid)
}
