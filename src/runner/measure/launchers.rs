//! Telling shells and their like from the programs that do the work.

/// Programs that mostly start others, so that their `malloc` says little about the command.
const LAUNCHERS: &[&str] = &[
    "sh", "dash", "bash", "zsh", "ksh", "mksh", "fish", "env", "time", "timeout", "nice", "ionice",
    "nohup", "setsid", "stdbuf", "taskset", "chrt", "numactl", "xargs", "setpriv", "runuser",
];

pub fn is_launcher(name: &str) -> bool {
    LAUNCHERS.contains(&name)
}
