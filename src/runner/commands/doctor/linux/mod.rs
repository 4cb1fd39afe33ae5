//! What `doctor` can learn from /proc and /sys.

mod huge_pages;
mod limits;
mod machine;
mod mappings;
mod process;

pub use machine::machine;
pub use process::process;

/// The rest of the line that starts with `label`, in a file such as /proc/PID/status.
fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label)).map(str::trim)
}

/// The text of a file that may be missing.
fn text_of(path: impl AsRef<std::path::Path>) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// Whether the process with this /proc/PID/status has switched huge pages off with `prctl`.
fn refuses_huge_pages(status: &str) -> bool {
    field(status, "THP_enabled:") == Some("0")
}
