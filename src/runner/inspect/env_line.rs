//! The arguments of `env`, which stands between many scripts and their interpreters.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// What `env` does before it runs a command.
#[derive(Debug, Default, PartialEq)]
pub struct EnvLine {
    pub clears: bool,
    /// In order. A variable without a value is unset.
    pub changes: Vec<(OsString, Option<OsString>)>,
    pub command: Vec<OsString>,
}

/// None if `env` runs no command, or if an option makes it unclear which.
pub fn parse(arguments: &[OsString]) -> Option<EnvLine> {
    let mut line = EnvLine::default();
    let mut words: VecDeque<_> = arguments.iter().cloned().collect();
    while let Some(option) = words.pop_front_if(|word| word.as_bytes().starts_with(b"-")) {
        let option = option.to_str()?;
        let (name, attached) = match option.split_once('=') {
            Some((name, value)) if name.starts_with("--") => (name, value),
            _ if option.starts_with("--") => (option, ""),
            _ => option.split_at_checked(2).unwrap_or((option, "")),
        };
        let mut value = || match attached {
            "" => words.pop_front(),
            _ => Some(attached.into()),
        };
        match name {
            "--" => break,
            "-u" | "--unset" => line.changes.push((value()?, None)),
            "-S" | "--split-string" => {
                let split = shell_words::split(value()?.to_str()?).ok()?;
                split.into_iter().rev().for_each(|word| words.push_front(word.into()));
            }
            "-" | "-i" | "--ignore-environment" | "-v" | "--debug" => {
                line.clears |= !matches!(name, "-v" | "--debug");
                if !attached.is_empty() {
                    words.push_front(format!("-{attached}").into());
                }
            }
            _ => return None,
        }
    }
    while let Some(equals) = words.front()?.as_bytes().iter().position(|&byte| byte == b'=') {
        let word = words.pop_front()?;
        let part = |bytes| OsStr::from_bytes(bytes).to_owned();
        let (name, value) = word.as_bytes().split_at(equals);
        line.changes.push((part(name), Some(part(&value[1..]))));
    }
    line.command = words.into();
    Some(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(words: &[&str]) -> Option<EnvLine> {
        parse(&words.iter().map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_split_string_holds_options_assignments_and_the_command() {
        let expected = EnvLine {
            clears: true,
            changes: vec![("B".into(), None), ("A".into(), Some("x y".into()))],
            command: vec!["perl".into(), "-w".into(), "script".into()],
        };
        assert_eq!(read(&["-iS -u B A='x y' perl -w", "script"]), Some(expected));
    }

    #[test]
    fn an_unclear_command_is_not_guessed() {
        for words in [&[][..], &["A=1"], &["-u"], &["-C", "/tmp", "./tool"], &["-S", "'open"]] {
            assert_eq!(read(words), None, "{words:?}");
        }
    }
}
