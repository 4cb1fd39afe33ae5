//! The `--config` file: TOML with one key for each setting.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use toml::{Table, Value};

use super::Choices;
use crate::protocol::settings::Key;
use crate::protocol::values::{list, same_word};
use crate::runner::base::failure::usage;
use crate::runner::base::units::Bytes;

const MAX_BYTES: u64 = 64 << 10;
/// The version in a file's optional `format` key.
const FORMAT: i64 = 1;

pub fn read(path: &Path) -> Result<Choices> {
    let load = || {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(usage)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(usage(format!("a config file may hold at most {}", Bytes(MAX_BYTES))));
        }
        parse(&decode(&bytes))
    };
    load().with_context(|| format!("config file {}", path.display()))
}

/// The text of a file that [`read`] turns back into `choices`.
pub fn render(choices: &Choices) -> String {
    let line = |(key, text): (Key, &str)| {
        let value = if key.declaration().is_list {
            Value::from(list(text).collect::<Vec<_>>())
        } else {
            Value::from(text)
        };
        format!("{} = {value}\n", key.name())
    };
    format!("format = {FORMAT}\n") + &choices.iter().map(line).collect::<String>()
}

/// Undoes what editors do to plain text: other encodings, line ends, spaces and quotes.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => bytes.iter().copied().map(char::from).collect(),
        },
    };
    text.replace(['\u{feff}', '\u{200b}', '\u{1a}'], "")
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\u{a0}', " ")
        .replace(['“', '”'], "\"")
}

fn parse(text: &str) -> Result<Choices> {
    let table = text
        .parse::<Table>()
        .or_else(|error| quote_bare_values(text).parse().map_err(|_| usage(error)))?;
    let mut choices = Choices::default();
    let (formats, settings): (Vec<_>, Vec<_>) =
        table.iter().partition(|(name, _)| same_word(name, "format"));
    for (_, format) in formats {
        if as_text(format)? != FORMAT.to_string() {
            return Err(usage(format!(
                "it has format {format}, and this mishim reads format {FORMAT}"
            )));
        }
    }
    for (name, value) in settings {
        let key = Choices::key(name)?;
        if choices.iter().any(|(earlier, _)| earlier == key) {
            return Err(usage(format!("{} is set twice", key.name())));
        }
        choices.set(key, &as_text(value)?)?;
    }
    Ok(choices)
}

/// Lets `huge-pages = never` and `stats = True` through, which TOML refuses without quotes.
fn quote_bare_values(text: &str) -> String {
    let mend = |line: &str| match line.split_once('=') {
        Some((name, rest))
            if line.parse::<Table>().is_err() && !rest.contains(['"', '\'', '[', '{']) =>
        {
            let value = rest.split('#').next().unwrap_or_default().trim();
            if value.is_empty() {
                format!("{line}\n")
            } else {
                format!("{name}= {}\n", Value::from(value))
            }
        }
        _ => format!("{line}\n"),
    };
    text.lines().map(mend).collect()
}

/// A value as it would be written after a flag.
fn as_text(value: &Value) -> Result<String> {
    let joined = |parts: Result<Vec<String>>| Ok(parts?.join(","));
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Boolean(_) | Value::Float(_) => Ok(value.to_string()),
        Value::Array(items) => joined(items.iter().map(as_text).collect()),
        Value::Table(options) => joined(
            options.iter().map(|(name, value)| Ok(format!("{name}={}", as_text(value)?))).collect(),
        ),
        Value::Datetime(_) => Err(usage(format!("{value} is a date, which no setting takes"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "huge-pages = \"never\"\nstats = true\nonly = [\"jq\", \"sort\"]\n[mimalloc]\npurge_delay = 0\n";

    #[test]
    fn files_as_people_save_them_read_like_the_clean_one() {
        let clean = parse(CLEAN).unwrap();
        let utf16: Vec<u8> =
            format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants = [
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into_bytes(),
            CLEAN
                .replace("huge-pages", "HUGE_PAGES")
                .replace("never", " Never")
                .replace("true", "True")
                .into_bytes(),
            CLEAN.replace("\"never\"", "never # no huge pages").into_bytes(),
            CLEAN.replace("\"never\"", "“never”").into_bytes(),
            utf16,
        ];
        for bytes in variants {
            assert_eq!(parse(&decode(&bytes)).unwrap().settings(), clean.settings());
        }
    }

    #[test]
    fn a_rendered_file_reads_back() {
        let choices = parse(CLEAN).unwrap();
        assert_eq!(parse(&render(&choices)).unwrap(), choices);
    }

    #[test]
    fn refusals_name_the_cause() {
        let refusal = |text| parse(text).unwrap_err().to_string();
        assert!(refusal("huge-page = 'auto'").contains("did you mean 'huge-pages'"));
        assert!(refusal("heap = 'system'\nHeap = 'mimalloc'").contains("set twice"));
        assert!(refusal("format = 2\nfuture = 1").contains("format 2"));
        assert!(refusal("stats = true\nheap =").contains("line 2"));
    }
}
