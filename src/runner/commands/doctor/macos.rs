//! What `doctor` says of a Mac.

use anyhow::Result;
use serde_json::json;

use super::diagnosis::Diagnosis;
use crate::protocol::settings::Settings;
use crate::runner::base::failure::usage;
use crate::runner::inspect::Severity::{Error, Info, Warning};
use crate::runner::os::unsupported::refusal;
use crate::runner::preload::library;

pub fn machine(settings: &Settings) -> Diagnosis {
    let mut findings = vec![
        Warning.finding(
            "macos-untested",
            "mishim's macOS code was written and checked without a Mac",
            "try it on this one: mishim self-test",
        ),
        Info.finding(
            "system-programs",
            "while SIP is on, programs in /bin and /usr/bin ignore the library and hide it from their children",
            "start your program directly, and check it first: mishim doctor -- PROGRAM",
        ),
    ];
    let library = library::path(settings).map(|path| path.to_string_lossy().into_owned());
    findings.extend(library.as_ref().err().map(|error| {
        Error.finding("no-cache", format!("{error:#}"), "export MISHIM_CACHE_DIR=DIR")
    }));
    let system = format!(
        "mishim {} on macOS, Darwin {} ({})",
        env!("CARGO_PKG_VERSION"),
        rustix::system::uname().release().to_string_lossy(),
        std::env::consts::ARCH
    );
    let paths = library.iter().map(|path| format!("Library: {path}"));
    let summary = [system].into_iter().chain(paths).collect();
    Diagnosis { summary, facts: json!({ "library": library.ok() }), findings }
}

pub fn process(_pid: u32) -> Result<Diagnosis> {
    Err(usage(refusal("--pid")))
}
