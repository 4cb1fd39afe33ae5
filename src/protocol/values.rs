//! Reading the values of settings, forgiving case, spaces and unit spellings.

/// The first part of a value that is wrong, and what could have stood there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Invalid<'a> {
    pub text: &'a str,
    pub expected: Expected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    OneOf(&'static [&'static str]),
    Size,
    MimallocOption,
    MimallocValue,
    /// A value of at most this many bytes.
    Shorter(usize),
}

impl core::fmt::Display for Expected {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self {
            Self::OneOf(words) => {
                out.write_str("one of")?;
                words.iter().enumerate().try_for_each(|(index, word)| {
                    write!(out, "{} {word}", if index == 0 { "" } else { "," })
                })
            }
            Self::Size => out.write_str("a size such as 65536, 64K or 2 MiB"),
            Self::MimallocOption => out.write_str("the name of a mimalloc option"),
            Self::MimallocValue => out.write_str("NAME=VALUE, with a number, a size, on or off"),
            Self::Shorter(limit) => write!(out, "at most {limit} bytes long"),
        }
    }
}

/// Declares an enum whose variants users choose by name.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum $name { $($(#[$doc])* $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            pub const NAMES: &[&str] = &[$($word),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }

            /// The variant for a number that was stored with `as u8`.
            pub fn from_code(code: u8) -> Option<Self> {
                Self::ALL.get(usize::from(code)).copied()
            }

            pub fn parse(text: &str) -> Result<Self, $crate::protocol::values::Invalid<'_>> {
                use $crate::protocol::values::{Expected, Invalid, same_word};
                let found = Self::ALL.iter().find(|choice| same_word(choice.name(), text));
                found.copied().ok_or(Invalid { text, expected: Expected::OneOf(Self::NAMES) })
            }
        }
    };
}
pub(crate) use choice;

/// Whether two names differ only in case, spaces, dashes and underscores.
pub fn same_word(left: &str, right: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = u8> {
        let significant = |byte: &u8| !matches!(byte, b'-' | b'_') && !byte.is_ascii_whitespace();
        text.trim().bytes().filter(significant).map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}

pub fn parse_switch(text: &str) -> Result<bool, Invalid<'_>> {
    let among = |words: [&str; 4]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    if among(["1", "on", "true", "yes"]) {
        Ok(true)
    } else if among(["0", "off", "false", "no"]) {
        Ok(false)
    } else {
        Err(Invalid { text, expected: Expected::OneOf(&["on", "off"]) })
    }
}

/// Bytes, from `2097152`, `2M`, `2 MiB`, `2mb` or `1.5G`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, Invalid<'_>> {
    size_in_bytes(text.trim()).ok_or(Invalid { text, expected: Expected::Size })
}

fn size_in_bytes(text: &str) -> Option<u64> {
    let unit_start = text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len());
    let (number, unit) = text.split_at_checked(unit_start)?;
    let scale = u128::from(unit_in_bytes(unit)?);
    let number = number.trim();
    // Patterns in the shim are arrays, because the searcher for a bare character can panic.
    let (whole, fraction) = number.split_once(['.']).unwrap_or((number, "0"));
    // "1.024" could be a thousand and twenty-four, and a part of a byte means nothing.
    if number.contains('.') && (scale == 1 || fraction.len() > 2) {
        return None;
    }
    let part = (digits(fraction)? * scale).checked_div(10u128.pow(fraction.len() as u32))?;
    u64::try_from(digits(whole)? * scale + part).ok()
}

fn digits(text: &str) -> Option<u128> {
    let mut digits = text.chars().filter(|&c| c != '_').peekable();
    digits.peek()?;
    digits
        .try_fold(0u64, |sum, c| sum.checked_mul(10)?.checked_add(c.to_digit(10)?.into()))
        .map(u128::from)
}

fn unit_in_bytes(unit: &str) -> Option<u64> {
    let is = |text: &[u8], word: &str| text.eq_ignore_ascii_case(word.as_bytes());
    if ["", "b", "byte", "bytes"].iter().any(|word| is(unit.as_bytes(), word)) {
        return Some(1);
    }
    let (prefix, rest) = unit.as_bytes().split_first()?;
    let power = b"kmgt".iter().position(|known| known.eq_ignore_ascii_case(prefix))?;
    ["", "b", "i", "ib"].iter().any(|word| is(rest, word)).then_some(1 << (10 * (power + 1)))
}

/// The entries of a comma-separated list, trimmed, without empty ones.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',']).map(str::trim).filter(|entry| !entry.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_forgive_spelling() {
        for text in ["2M", "2 MiB", "2097152", " 2mb ", "2048k", "2_097_152", "2\u{a0}MiB", "2.0M"]
        {
            assert_eq!(parse_size(text), Ok(2 << 20), "{text}");
        }
        assert_eq!(parse_size("1.5G"), Ok(3 << 29));
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for text in ["", "M", "-1", "1.024", "1.024K", "1,5M", "2X", "1e6", "99999999999T", "1.M"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn switches_forgive_spelling() {
        assert_eq!(parse_switch(" TRUE\r"), Ok(true));
        assert_eq!(parse_switch("Off"), Ok(false));
        assert!(parse_switch("-1").is_err());
    }
}
