//! macOS's sandbox fails a forbidden call where a seccomp filter may kill, so any may be tried.

pub fn unless_filtered<T>(calls: impl FnOnce() -> T) -> Option<T> {
    Some(calls())
}
