use std::ffi::OsString;

use super::Note;
use crate::runner::launch::Environment;

pub fn prepare(_command: &[OsString], _environment: &mut Environment) -> Option<Note> {
    None
}
