//! Whether a program's glibc is new enough for the library.

use std::ffi::CStr;
use std::path::Path;

use crate::runner::binary::elf::Elf;
use crate::runner::inspect::{Finding, Severity};

/// The minor number of the oldest glibc that can load the library, read from it as it was built.
const LIBRARY_NEEDS: &str = env!("OLDEST_GLIBC");
const USUAL_LOADER: &str = match cfg!(target_arch = "aarch64") {
    true => "/lib/ld-linux-aarch64.so.1",
    false => "/lib64/ld-linux-x86-64.so.2",
};

pub fn needed_by_library() -> String {
    format!("2.{LIBRARY_NEEDS}")
}

/// The version that the runner is running on, such as `2.36`.
pub fn running() -> String {
    // SAFETY: glibc returns a constant string.
    unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy().into_owned()
}

/// The loader would refuse to start such a program with the library.
pub fn too_old(loader: &Path, name: &str) -> Option<Finding> {
    // The runner has started on the usual loader, and needs no less than the library built with it.
    if loader == Path::new(USUAL_LOADER) {
        return None;
    }
    // A loader works only with the libc that was built with it, and is installed beside it.
    let libc = loader.canonicalize().ok()?.with_file_name("libc.so.6");
    let needed = needed_by_library();
    // Each version that libc offers is also one of its symbols.
    let (file, version) = (Elf::open(&libc).ok()?, format!("GLIBC_{needed}"));
    let is_old = file.defines("GLIBC_2.2.5").ok()? && !file.defines(&version).ok()?;
    is_old.then(|| {
        Severity::Harmful.finding(
            "old-glibc",
            format!(
                "{name} uses {}, which is older than the glibc {needed} that the library needs",
                libc.display()
            ),
            "use a build for a newer glibc",
        )
    })
}
