//! The units that load tools print after a number.

use std::fmt;
use std::sync::LazyLock;

use regex_lite::Regex;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Dimension {
    #[default]
    Count,
    Seconds,
    Bytes,
    Bits,
    /// One that we do not know, or that has several meanings. It compares only with itself.
    Other(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub dimension: Dimension,
    /// Whether it is for each unit of time.
    pub is_rate: bool,
    /// Its size in seconds, bytes or bits; for a rate, in those for each second.
    pub scale: f64,
    /// What `scale` is multiplied by if `KB` and `MB` count in powers of 1000, as they do in dd.
    pub decimal_factor: f64,
    /// As printed, without a factor such as `k`. Empty for a plain number.
    pub symbol: String,
}

const FACTOR_LETTERS: [char; 5] = ['k', 'K', 'M', 'G', 'T'];

/// A word, perhaps in brackets as ab prints it, and perhaps a word that it is divided by.
static SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^([ \t\x{a0}\x{202f}]*[\[(]?)([A-Za-zµμ%#]*)(?:(?: ?/ ?| per )([A-Za-zµμ]+))?";
    Regex::new(pattern).expect("it is valid")
});
static HEADING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\[(]([A-Za-zµμ]{2,})[\])]").expect("it is valid"));

impl Unit {
    pub fn of(dimension: Dimension, scale: f64, symbol: &str) -> Self {
        Self { dimension, is_rate: false, scale, decimal_factor: 1.0, symbol: symbol.into() }
    }

    pub fn plain() -> Self {
        Self::of(Dimension::Count, 1.0, "")
    }

    /// The unit that `text` starts with, and the factor that a `k` or an `M` there stands for.
    /// Unless it touches the number or `is_captured`, an unknown word is only the next word.
    pub fn following(text: &str, is_captured: bool) -> (Self, f64) {
        let found = SUFFIX.captures(text).expect("every part is optional");
        let (gap, word) = (&found[1], &found[2]);
        let rest = &text[gap.len() + word.len()..];
        let is_certain = gap.is_empty() || is_captured;
        if !is_certain && is_label(word, rest) {
            return (Self::plain(), 1.0);
        }
        // The `K` of `Kmsgs/s` may be a factor, which must not be dropped.
        let may_have_factor = found.get(3).is_some() && word.starts_with(FACTOR_LETTERS);
        let (mut unit, factor) = match (known(word), factor(word)) {
            (Some(unit), _) => (unit, 1.0),
            // The unit may come after the factor, as in `1.2k requests/s`.
            (None, Some(factor)) if rest.starts_with(' ') => {
                return (Self::following(rest, false).0, factor);
            }
            (None, Some(factor)) => (Self::plain(), factor),
            _ if word.is_empty() || !(is_certain || may_have_factor || is_ambiguous(word)) => {
                (Self::plain(), 1.0)
            }
            _ => (Self::of(Dimension::Other(word.into()), 1.0, word), 1.0),
        };
        let divisor = found.get(3).map(|divisor| divisor.as_str());
        if let Some((divisor, seconds)) = divisor.and_then(|word| Some((word, seconds(word)?))) {
            (unit.is_rate, unit.scale) = (true, unit.scale / seconds);
            unit.symbol += &format!("/{divisor}");
        }
        (unit, factor)
    }

    /// The last unit in brackets before a number, as in fio's `lat (usec): avg=900`.
    pub fn heading(text: &str) -> Option<Self> {
        HEADING.captures_iter(text).filter_map(|found| known(&found[1])).last()
    }

    /// None if the two measure different things.
    pub fn convert(&self, value: f64, to: &Self) -> Option<f64> {
        let is_alike = (&self.dimension, self.is_rate) == (&to.dimension, to.is_rate);
        is_alike.then(|| value * (self.scale / to.scale))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.symbol {
            "" => out.write_str("no unit"),
            symbol => write!(out, "the unit '{symbol}'"),
        }
    }
}

/// Whether a word names the figure after it, as `min` does in `avg 3 min 1 max 9`.
fn is_label(word: &str, rest: &str) -> bool {
    let starts_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    rest.starts_with(['=', '_', '-'])
        || starts_number(rest)
        || (word.eq_ignore_ascii_case("min")
            && starts_number(rest.trim_start_matches([' ', '\t', ':'])))
}

/// `m` is minutes, thousandths or millions, and `Mb` is bits or bytes.
fn is_ambiguous(word: &str) -> bool {
    ["m", "Kb", "Mb", "Gb", "Tb"].contains(&word)
}

pub fn seconds(word: &str) -> Option<f64> {
    Some(match &*word.to_ascii_lowercase() {
        "ps" => 1e-12,
        "ns" | "nsec" | "nsecs" | "nanos" | "nanosecond" | "nanoseconds" => 1e-9,
        "us" | "µs" | "μs" | "usec" | "usecs" | "µsec" | "μsec" | "micros" | "microsecond"
        | "microseconds" => 1e-6,
        "ms" | "msec" | "msecs" | "millis" | "millisecond" | "milliseconds" => 1e-3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        "day" | "days" => 86400.0,
        _ => return None,
    })
}

/// How many times a prefix multiplies by 1000 or 1024, and the rest of the word.
fn split_prefix(word: &str) -> (i32, &str) {
    let names = ["kilo", "mega", "giga", "tera", "k", "m", "g", "t"];
    let split = |(place, name): (i32, &str)| Some((place % 4 + 1, word.strip_prefix(name)?));
    (0..).zip(names).find_map(split).unwrap_or((0, word))
}

pub fn known(word: &str) -> Option<Unit> {
    if let Some(seconds) = seconds(word) {
        return Some(Unit::of(Dimension::Seconds, seconds, word));
    }
    let lower = word.to_ascii_lowercase();
    let (power, rest) = split_prefix(&lower);
    let unit = |dimension, base: f64| Unit::of(dimension, base.powi(power), word);
    // wrk, ab and Redis count in powers of 1024, however they spell them.
    let decimal_factor = (1000.0f64 / 1024.0).powi(power);
    let bytes = || Unit { decimal_factor, ..unit(Dimension::Bytes, 1024.0) };
    let rate = |unit| Unit { is_rate: true, ..unit };
    Some(match rest {
        _ if is_ambiguous(word) => return None,
        "ib" | "ibytes" => unit(Dimension::Bytes, 1024.0),
        "b" | "byte" | "bytes" => bytes(),
        "bps" if word.ends_with("Bps") => rate(bytes()),
        "bps" => rate(unit(Dimension::Bits, 1000.0)),
        "bit" | "bits" => unit(Dimension::Bits, 1000.0),
        _ => return None,
    })
}

/// `k`, `Mi`, `million` or `Mops`.
fn factor(word: &str) -> Option<f64> {
    let lower = word.to_ascii_lowercase();
    if let Some(place) = ["thousand", "million", "billion"].iter().position(|name| *name == lower) {
        return Some(1000f64.powi(place as i32 + 1));
    }
    let counted = [
        "ops", "op", "req", "reqs", "rps", "qps", "tps", "pps", "iops", "hz", "#", "elem", "flop",
        "flops",
    ];
    if counted.contains(&&*lower) {
        return Some(1.0);
    }
    match split_prefix(&lower) {
        _ if !word.starts_with(FACTOR_LETTERS) => None,
        (power, "i") => Some(1024f64.powi(power)),
        (power, rest) => (rest.is_empty() || counted.contains(&rest)).then(|| 1000f64.powi(power)),
    }
}
