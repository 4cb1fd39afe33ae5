//! Getting a variable past a shell that loses it on starting.

use std::ffi::{OsStr, OsString};
use std::path::Path;

/// Has a command of the form `SHELL [OPTION...] -c LINE` export a variable before it runs the line.
/// Any other command comes back as it was.
pub fn exporting_in_shell(arguments: &[OsString], name: &str, value: &OsStr) -> Vec<OsString> {
    let is_shell = |program: &OsString| {
        let program = Path::new(program).file_name().unwrap_or_default();
        ["sh", "bash", "dash", "ksh", "zsh"].iter().any(|shell| program == *shell)
    };
    let mut arguments = arguments.to_vec();
    if let [program, .., flag, line] = &mut arguments[..]
        && is_shell(program)
        && flag == "-c"
    {
        let value = value.to_string_lossy();
        let mut longer = OsString::from(format!("export {name}={}; ", shell_words::quote(&value)));
        longer.push(&line);
        *line = longer;
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_that_lost_a_variable_gives_it_to_its_whole_line() {
        let value = OsStr::new("/a b/it's$HOME;");
        let command = ["/bin/sh", "-e", "-c", "true | printenv LOST"].map(OsString::from);
        let changed = exporting_in_shell(&command, "LOST", value);
        let ran = std::process::Command::new(&changed[0]).args(&changed[1..]).output().unwrap();
        assert_eq!(ran.stdout, b"/a b/it's$HOME;\n");

        for other in [["python3", "-c", "pass"], ["sh", "script", "word"]] {
            let other = other.map(OsString::from);
            assert_eq!(exporting_in_shell(&other, "LOST", value), other);
        }
    }
}
