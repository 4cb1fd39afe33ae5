//! The parts of each system's interface that are the same on all.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Programs that mostly start others, so that their `malloc` says little about the command.
const LAUNCHERS: &[&str] = &[
    "sh", "dash", "bash", "zsh", "ksh", "mksh", "fish", "env", "time", "timeout", "nice", "ionice",
    "nohup", "setsid", "stdbuf", "taskset", "chrt", "numactl", "xargs", "setpriv", "runuser",
];

pub fn is_launcher(name: &str) -> bool {
    LAUNCHERS.contains(&name)
}

pub struct Proof {
    pub active: bool,
    /// Why not, or else which programs went past the allocator.
    pub remark: Option<String>,
}

pub struct Rival {
    /// None for the system's allocator with other settings.
    pub library: Option<PathBuf>,
    pub variables: &'static [(&'static str, &'static str)],
}

/// Processor time in seconds, and page faults.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub user: f64,
    pub system: f64,
    pub minor_faults: u64,
    pub major_faults: u64,
}

impl Work {
    pub fn seconds(self) -> f64 {
        self.user + self.system
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            user: self.user + other.user,
            system: self.system + other.system,
            minor_faults: self.minor_faults + other.minor_faults,
            major_faults: self.major_faults + other.major_faults,
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            user: (self.user - earlier.user).max(0.0),
            system: (self.system - earlier.system).max(0.0),
            minor_faults: self.minor_faults.saturating_sub(earlier.minor_faults),
            major_faults: self.major_faults.saturating_sub(earlier.major_faults),
        }
    }
}

/// The processes that `is_root` picks, followed by their descendants, each after its parent.
/// `ids` gives a process's own ID and its parent's.
pub fn with_descendants<P>(
    mut others: Vec<P>,
    is_root: impl Fn(&P) -> bool,
    ids: impl Fn(&P) -> (u32, u32),
) -> Vec<P> {
    let mut tree: Vec<_> = others.extract_if(.., |other| is_root(other)).collect();
    let mut next = 0;
    while let Some((parent, _)) = tree.get(next).map(&ids) {
        tree.extend(others.extract_if(.., |other| ids(other).1 == parent));
        next += 1;
    }
    tree
}

/// Has a command of the form `SHELL [OPTION...] -c LINE` export a variable before it runs the line.
/// Any other command comes back as it was.
#[allow(dead_code, reason = "only macOS needs it, and its test runs everywhere")]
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

    #[test]
    fn descendants_follow_their_parents_and_strangers_stay_out() {
        let all = vec![(4, 3), (9, 1), (3, 2), (2, 1), (5, 2)];
        let tree = with_descendants(all, |&(pid, _)| pid == 2, |&ids| ids);
        assert_eq!(tree, [(2, 1), (3, 2), (5, 2), (4, 3)]);
    }
}
