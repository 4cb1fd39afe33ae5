//! Commands as the user wrote them, and the arguments that run them.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::str::FromStr;

use anyhow::Result;

use crate::runner::base::failure::usage;
use crate::runner::base::output::printable;

#[derive(Clone, Debug, Default)]
pub enum Shell {
    /// `sh`, but only for a command that needs it.
    #[default]
    Default,
    None,
    Custom(Vec<String>),
}

impl FromStr for Shell {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "default" => Ok(Self::Default),
            "none" => Ok(Self::None),
            _ => match shell_words::split(text) {
                Ok(words) if !words.is_empty() => Ok(Self::Custom(words)),
                _ => Err("expected default, none or a shell's command line"),
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    pub line: String,
    /// Never empty.
    pub arguments: Vec<OsString>,
    through_shell: bool,
}

impl Script {
    pub fn from_arguments(arguments: Vec<OsString>) -> Self {
        let line = shell_words::join(arguments.iter().map(|word| word.to_string_lossy()));
        Self { line, arguments, through_shell: false }
    }

    pub fn from_line(line: &str, shell: &Shell) -> Result<Self> {
        let with_shell = |shell: &[String]| [shell, &["-c".into(), line.into()]].concat();
        let (words, through_shell) = match shell {
            Shell::Custom(shell) => (with_shell(shell), true),
            Shell::Default => match plain_words(line) {
                Some(words) => (words, false),
                None => (with_shell(&["sh".into()]), true),
            },
            Shell::None => match shell_words::split(line) {
                Ok(words) if !words.is_empty() => (words, false),
                Ok(_) => return Err(usage("a command is empty")),
                Err(error) => return Err(usage(format!("{error} in: {}", printable(line)))),
            },
        };
        let arguments = words.into_iter().map(OsString::from).collect();
        Ok(Self { line: line.into(), arguments, through_shell })
    }

    /// The program that does the work, as far as can be told without running the shell.
    pub fn main_program(&self) -> Vec<OsString> {
        let words = shell_words::split(&self.line).ok().filter(|_| self.through_shell);
        match words.filter(|words| words.first().is_some_and(|first| is_program(first))) {
            Some(words) => words.into_iter().map(OsString::from).collect(),
            None => self.arguments.clone(),
        }
    }

    /// A command line that runs all of this under `prefix`.
    pub fn behind(&self, prefix: &str) -> String {
        if prefix.is_empty() || !self.through_shell {
            return format!("{prefix}{}", self.line);
        }
        format!("{prefix}{}", Self::from_arguments(self.arguments.clone()).line)
    }
}

/// The words of a line with which a shell would do nothing but start a program. Leaving the shell
/// out keeps its start-up, which differs between allocators, out of the figures.
fn plain_words(line: &str) -> Option<Vec<String>> {
    let mut quote = None;
    for character in line.chars() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            (Some('"'), '$' | '`' | '\\') => return None,
            (None, _) if "|&;<>()$`\\*?[]#~{}!\n".contains(character) => return None,
            _ => {}
        }
    }
    let words = shell_words::split(line).ok()?;
    let first = words.first()?;
    (!first.contains('=') && is_program(first)).then_some(words)
}

fn is_program(name: &str) -> bool {
    let is_executable = |path: &Path| {
        path.metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::var_os("PATH").unwrap_or_default();
    // A path may name a program that a hook has yet to build.
    name.contains('/')
        || std::env::split_paths(&folders).any(|folder| is_executable(&folder.join(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shell_is_left_out_only_where_it_has_nothing_to_do() {
        assert_eq!(plain_words("cat 'a | $b' \"c d\"").unwrap(), ["cat", "a | $b", "c d"]);
        for line in ["cat a | cat", "cat \"$a\"", "A=/b cat", "exit 1", "cat *", "cat 'a", ""] {
            assert_eq!(plain_words(line), None, "{line}");
        }
    }

    #[test]
    fn a_prefix_covers_a_whole_pipeline() {
        let behind = |line| Script::from_line(line, &Shell::Default).unwrap().behind("A=1 ");
        assert_eq!(behind("cat a"), "A=1 cat a");
        assert_eq!(behind("cat a | cat"), "A=1 sh -c 'cat a | cat'");
    }
}
