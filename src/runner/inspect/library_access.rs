//! Whether programs that run as another user can load the library.

use super::{Finding, Severity};
use crate::protocol::settings::Settings;
use crate::runner::preload::{PRELOAD_VARIABLE, library};

/// Warns if a process that drops privileges and then executes another would lose the library.
pub fn closed_library(settings: &Settings) -> Option<Finding> {
    let path = library::path(settings).ok()?;
    let closed = library::closed_folder(&path)?;
    Some(Severity::Warning.finding(
        "closed-library",
        format!(
            "other users cannot enter {}, so a program that is started after a change of user cannot load the library",
            closed.display()
        ),
        format!(
            "for such programs, preload a shared copy: {}=$(sudo mishim lib --install /usr/local/lib/mishim) CMD",
            PRELOAD_VARIABLE
        ),
    ))
}
