//! `-L` and `-P`: values that stand in for `{NAME}`.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::runner::base::failure::usage;

/// The most candidates in one comparison.
pub const MAX_CANDIDATES: usize = 1000;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Parameters")]
pub struct ParameterArgs {
    /// Compare each of the comma-separated VALUES, in place of {VAR}
    #[arg(short = 'L', long, num_args = 2, value_names = ["VAR", "VALUES"], allow_hyphen_values = true)]
    parameter_list: Vec<String>,
    /// Compare each number from MIN to MAX, in place of {VAR}
    #[arg(short = 'P', long, num_args = 3, value_names = ["VAR", "MIN", "MAX"], allow_negative_numbers = true)]
    parameter_scan: Vec<String>,
    /// The step of --parameter-scan [default: 1]
    #[arg(short = 'D', long, value_name = "DELTA", requires = "parameter_scan")]
    parameter_step_size: Option<String>,
}

/// One value for each parameter.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Parameters(pub BTreeMap<String, String>);

impl Parameters {
    /// Replaces each `{NAME}`. Values are not searched for further names.
    pub fn fill(&self, template: &str) -> String {
        let mut pieces = template.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let known =
                piece.split_once('}').and_then(|(name, rest)| Some((self.0.get(name)?, rest)));
            filled.extend(known.map_or(["{", piece], |(value, rest)| [value, rest]));
        }
        filled
    }
}

impl ParameterArgs {
    /// Every combination, with the first parameter changing fastest. Without any, one empty one.
    pub fn combinations(&self) -> Result<Vec<Parameters>> {
        let lists = self.parameter_list.as_chunks().0.iter();
        let lists = lists.map(|[name, values]| Ok((name, split_list(values))));
        let step = self.parameter_step_size.as_deref();
        let scans = self.parameter_scan.as_chunks().0.iter();
        let scans = scans.map(|[name, min, max]| scan(min, max, step).map(|values| (name, values)));
        let mut combinations = vec![Parameters::default()];
        for parameter in lists.chain(scans) {
            let (name, values) = parameter?;
            if combinations[0].0.contains_key(name) {
                return Err(usage(format!("the parameter '{name}' is given twice")));
            }
            check_count(combinations.len() * values.len())?;
            let extended = |value: &String| {
                let mut more = combinations.clone();
                more.iter_mut().for_each(|one| drop(one.0.insert(name.clone(), value.clone())));
                more
            };
            combinations = values.iter().flat_map(extended).collect();
        }
        Ok(combinations)
    }
}

pub fn check_count(candidates: usize) -> Result<()> {
    if candidates > MAX_CANDIDATES {
        return Err(usage(format!("a comparison may have at most {MAX_CANDIDATES} candidates")));
    }
    Ok(())
}

/// Splits at commas. `\,` is a comma and `\\` a backslash.
pub fn split_list(text: &str) -> Vec<String> {
    let (mut values, mut value) = (Vec::new(), String::new());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            ',' => values.push(std::mem::take(&mut value)),
            '\\' => value.push(characters.next_if(|c| matches!(c, ',' | '\\')).unwrap_or('\\')),
            other => value.push(other),
        }
    }
    values.push(value);
    values
}

/// Counts in whole units of the last decimal, so that 0.1 + 0.2 is 0.3.
fn scan(min: &str, max: &str, step: Option<&str>) -> Result<Vec<String>> {
    let texts = [min, max, step.unwrap_or("1")].map(str::trim);
    let decimals = |text: &str| text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let places = texts.into_iter().map(decimals).max().unwrap_or(0);
    if places > 0 && step.is_none() {
        return Err(usage(
            "--parameter-scan needs --parameter-step-size when its bounds have decimals",
        ));
    }
    let [min, max, step] = texts.map(|text| {
        let digits = text.replacen('.', "", 1) + &"0".repeat(places - decimals(text));
        let units = digits.parse::<i64>().ok().filter(|_| places <= 18).map(i128::from);
        units.ok_or_else(|| usage(format!("--parameter-scan: '{text}' is not a number")))
    });
    let (min, max, step) = (min?, max?, step?);
    if step <= 0 || max < min {
        return Err(usage("--parameter-scan needs MIN up to MAX, and a step above zero"));
    }
    let steps = (max - min) / step;
    check_count(usize::try_from(steps + 1).unwrap_or(usize::MAX))?;
    let show = |units: i128| {
        let (sign, scale) = (if units < 0 { "-" } else { "" }, 10i128.pow(places as u32));
        match places {
            0 => units.to_string(),
            _ => format!("{sign}{}.{:0places$}", units.abs() / scale, units.abs() % scale),
        }
    };
    Ok((0..=steps).map(|index| show(min + index * step)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scans_are_exact_and_bounded() {
        assert_eq!(scan("-0.1", "0.3", Some("0.2")).unwrap(), ["-0.1", "0.1", "0.3"]);
        assert_eq!(scan("1", "3", None).unwrap(), ["1", "2", "3"]);
        for (min, max, step) in [("1", "0", "1"), ("0", "1", "0"), ("0", "999999999999", "1")] {
            assert!(scan(min, max, Some(step)).is_err());
        }
    }

    #[test]
    fn only_known_names_are_filled_and_only_once() {
        let values = [("a".into(), "{b}".into()), ("b".into(), "2".into())];
        assert_eq!(Parameters(values.into()).fill("{a} {{b}} {c} {"), "{b} {2} {c} {");
    }

    #[test]
    fn commas_can_be_escaped() {
        assert_eq!(split_list(r"a\,b,,c\\,\d"), ["a,b", "", r"c\", r"\d"]);
    }
}
