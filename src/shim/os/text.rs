//! Formatting without a heap.

use core::ffi::CStr;
use core::fmt::{self, Write};

use super::sys;

/// Text on the stack, cut short if it does not fit.
pub struct Text<const CAPACITY: usize> {
    bytes: [u8; CAPACITY],
    length: usize,
}

impl<const CAPACITY: usize> Text<CAPACITY> {
    pub fn of(arguments: fmt::Arguments) -> Self {
        let mut text = Self { bytes: [0; CAPACITY], length: 0 };
        let _ = text.write_fmt(arguments);
        text
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl<const CAPACITY: usize> Write for Text<CAPACITY> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // The last byte stays zero, to end the C string.
        let room = self.bytes.get_mut(self.length..CAPACITY - 1).unwrap_or_default();
        self.length += room.iter_mut().zip(text.bytes()).map(|(to, byte)| *to = byte).count();
        Ok(())
    }
}

/// Shows bytes that came from outside on one line, with `?` for all but printable ASCII.
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |&byte: &u8| if matches!(byte, b' '..=b'~') { byte.into() } else { '?' };
        self.0.iter().map(shown).try_for_each(|c| out.write_char(c))
    }
}

/// Writes one line to standard error.
pub fn warn(message: fmt::Arguments) {
    sys::write_all(
        libc::STDERR_FILENO,
        Text::<400>::of(format_args!("mishim: {message}\n")).as_bytes(),
    );
}
