//! How dyld is told about the library.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Embedded;
use crate::protocol::settings::{Heap, MacosMode, Settings};

pub const PRELOAD_VARIABLE: &str = "DYLD_INSERT_LIBRARIES";

macro_rules! embedded {
    ($file_name:literal) => {
        Embedded {
            file_name: $file_name,
            content: include_bytes!(concat!(env!("OUT_DIR"), "/", $file_name)),
            hash: include_str!(concat!(env!("OUT_DIR"), "/", $file_name, ".hash")),
        }
    };
}

pub fn embedded_library(settings: &Settings) -> Embedded {
    match (settings.macos_mode, settings.heap) {
        // A zone never sees the calls that the system's heap serves, so it could not count them.
        (MacosMode::Interpose, _) | (_, Heap::System) => embedded!("libmishim-interpose.dylib"),
        (MacosMode::Zone, _) => embedded!("libmishim-zone.dylib"),
        (MacosMode::Both, _) => embedded!("libmishim-both.dylib"),
    }
}

pub fn preload_entries(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    list.as_bytes()
        .split(|&byte| byte == b':')
        .filter(|entry| !entry.is_empty())
        .map(OsStr::from_bytes)
}

/// Why dyld could not insert a library from this folder, which need not exist yet.
pub fn preload_obstacle(folder: &Path) -> Option<&'static str> {
    let has_colon = folder.as_os_str().as_bytes().contains(&b':');
    has_colon.then_some("DYLD_INSERT_LIBRARIES cannot hold a path with a colon")
}

/// The compiler flags that link a program against `library`.
pub fn link_flags(library: &Path) -> OsString {
    let mut flags = library.as_os_str().to_owned();
    flags.push(" -Xlinker -rpath -Xlinker ");
    flags.push(library.parent().unwrap_or(library));
    flags
}
