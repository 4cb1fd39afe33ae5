//! The arguments and variables that the process started with, and the settings among them.
//!
//! They are read only at load: libc has not set `environ` yet, and programs later overwrite both.

use core::ffi::{CStr, c_char};

use super::sys;
pub use super::sys::is_privileged;
use super::text::{Printable, warn};
use crate::protocol::settings::{Key, Settings};

#[derive(Clone, Copy)]
pub struct Environment<'a> {
    arguments: Strings<'a>,
    variables: Strings<'a>,
}

/// A list of C strings that ends with a null pointer.
#[derive(Clone, Copy)]
struct Strings<'a>(Option<&'a *const c_char>);

impl<'a> Iterator for Strings<'a> {
    type Item = &'a CStr;

    fn next(&mut self) -> Option<&'a CStr> {
        let entry = self.0.filter(|entry| !entry.is_null())?;
        // SAFETY: `Environment::new` was promised such a list, and this entry is not its end.
        unsafe {
            self.0 = (core::ptr::from_ref(entry).expose_provenance() as *const *const c_char)
                .add(1)
                .as_ref();
            Some(CStr::from_ptr(*entry))
        }
    }
}

impl<'a> Environment<'a> {
    /// # Safety
    /// Each is null, or a null-terminated list of C strings that does not change during `'a`.
    pub unsafe fn new(arguments: *const *const c_char, variables: *const *const c_char) -> Self {
        // SAFETY: passed on to the caller.
        unsafe {
            Self { arguments: Strings(arguments.as_ref()), variables: Strings(variables.as_ref()) }
        }
    }

    pub fn arguments(self) -> impl Iterator<Item = &'a [u8]> {
        self.arguments.map(CStr::to_bytes)
    }

    /// Each as `NAME=VALUE`.
    pub fn variables(self) -> impl Iterator<Item = &'a CStr> {
        self.variables
    }

    /// A variable that names a file. A privileged process has none: its user does not choose what
    /// it opens.
    pub fn file_variable(self, name: &str) -> Option<&'a [u8]> {
        self.variables().find_map(|entry| value_of(name, entry)).filter(|_| !is_privileged())
    }

    /// Whether `only` and `except` let this program through.
    pub fn is_selected(self, settings: &Settings) -> bool {
        settings.only.is_empty() && settings.except.is_empty() || {
            let (called, mut buffer) = (self.arguments().next().unwrap_or_default(), [0; 1024]);
            settings.selects(&[called, sys::executed_path(), sys::resolved_path(&mut buffer)])
        }
    }

    /// A bad value gets one line on standard error, and its setting keeps the default.
    pub fn settings(self) -> Settings<'a> {
        let mut settings = Settings::DEFAULT;
        for entry in self.variables().filter(|entry| entry.to_bytes().starts_with(b"MISHIM_")) {
            let known = Key::ALL
                .iter()
                .find_map(|&key| Some((key, value_of(key.declaration().variable, entry)?)));
            if let Some((key, value @ [_, ..])) = known {
                apply(&mut settings, key, value);
            }
        }
        settings
    }
}

fn value_of<'a>(name: &str, entry: &'a CStr) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

fn apply<'a>(settings: &mut Settings<'a>, key: Key, value: &'a [u8]) {
    let name = key.declaration().variable;
    let Ok(text) = core::str::from_utf8(value) else {
        return warn(format_args!("{name} is not UTF-8 text; using the default"));
    };
    if let Err(invalid) = settings.set(key, text) {
        let shown = Printable(invalid.text.as_bytes().get(..80).unwrap_or(invalid.text.as_bytes()));
        warn(format_args!("{name}: '{shown}' is not {}; using the default", invalid.expected));
    }
}
