//! `--metric`: a figure that the command prints.

use std::str::FromStr;

use regex_lite::Regex;

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub higher_is_better: bool,
    pattern: Regex,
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
        Ok(Self { name: name.trim().into(), higher_is_better, pattern })
    }
}

impl Metric {
    /// The number in the pattern's first group, or in the whole match if it has none.
    pub fn find(&self, line: &str) -> Option<f64> {
        let found = self.pattern.captures_iter(line).last()?;
        let text = found.get(1).or(found.get(0))?.as_str().trim();
        // A comma sets off thousands only before exactly three digits: 1,5 is not fifteen.
        let is_group = |part: &str| part.bytes().take_while(u8::is_ascii_digit).count() == 3;
        let number = text.split(',').skip(1).all(is_group).then(|| text.replace(',', ""))?;
        number.parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn direction(&self) -> &'static str {
        if self.higher_is_better { "higher" } else { "lower" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pattern_may_hold_equals_signs_and_colons() {
        let metric: Metric = "lag:lower=a: b = (\\S+)".parse().unwrap();
        assert_eq!((&*metric.name, metric.higher_is_better), ("lag", false));
        assert_eq!(metric.find("a: b = 1,234.5 ms"), Some(1234.5));
        assert_eq!(metric.find("a: b = 1,5"), None);
        assert_eq!(metric.find("a: b = inf"), None);
    }
}
