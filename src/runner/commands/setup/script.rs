//! Variables and commands as POSIX shell.

use std::ffi::OsString;

use anyhow::Result;

use super::as_text;
use super::variables::{Rule, Variable};

pub fn exports(variables: &[Variable]) -> String {
    variables.iter().map(export).collect()
}

/// A script that becomes `command`, followed by its own arguments.
pub fn wrapper(variables: &[Variable], command: &[OsString]) -> Result<String> {
    let words: Result<Vec<_>> = command.iter().map(|word| Ok(quoted(as_text(word)?))).collect();
    Ok(format!("#!/bin/sh\n{}exec {} \"$@\"\n", exports(variables), words?.join(" ")))
}

/// Always in quotes: which bare characters are special differs between shells.
pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn export(Variable { name, value, rule }: &Variable) -> String {
    let value = quoted(value);
    match rule {
        Rule::Replace => format!("export {name}={value}\n"),
        Rule::Keep => format!("[ -n \"${{{name}-}}\" ] || export {name}={value}\n"),
        Rule::Prepend { separator, unless } => format!(
            "case \"{separator}${{{name}-}}\" in *{unless}*) ;; *) export {name}={value}\"${{{name}:+{separator}${name}}}\" ;; esac\n"
        ),
    }
}
