//! How the loader is told about the library.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::StatVfsMountFlags;

use super::Embedded;
use crate::protocol::settings::Settings;

pub const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

/// The loader splits its list at these, and there is no way to escape them.
const SEPARATORS: &[u8] = b" :";

pub fn embedded_library(_: &Settings) -> Embedded {
    Embedded {
        file_name: "libmishim.so",
        content: include_bytes!(concat!(env!("OUT_DIR"), "/libmishim.so")),
        hash: include_str!(concat!(env!("OUT_DIR"), "/libmishim.so.hash")),
    }
}

pub fn preload_entries(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    list.as_bytes()
        .split(|byte| SEPARATORS.contains(byte))
        .filter(|entry| !entry.is_empty())
        .map(OsStr::from_bytes)
}

/// Why the loader could not preload a library from this folder, which need not exist yet.
pub fn preload_obstacle(folder: &Path) -> Option<&'static str> {
    // The loader also expands $ORIGIN, $LIB and $PLATFORM.
    if folder.as_os_str().as_bytes().iter().any(|byte| SEPARATORS.contains(byte) || *byte == b'$') {
        return Some("LD_PRELOAD cannot hold a path with a space, a colon or a dollar sign");
    }
    let mount = folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    mount.f_flag.contains(StatVfsMountFlags::NOEXEC).then_some("it is mounted noexec")
}

/// The compiler flags that link a program against `library`.
pub fn link_flags(library: &Path) -> OsString {
    let folder = library.parent().unwrap_or(library).as_os_str();
    let mut flags = OsString::from("-L");
    flags.extend([folder, OsStr::new(" -Xlinker -rpath -Xlinker "), folder]);
    // Otherwise the linker drops the library from a program that allocates only through others.
    flags.push(" -Wl,--push-state,--no-as-needed -lmishim -Wl,--pop-state");
    flags
}
