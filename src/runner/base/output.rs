//! Writing to the terminal. Results go to standard output, and our own messages to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};

/// Writes a result. A reader that has gone, such as `head`, is a normal end.
pub fn print(content: impl AsRef<[u8]>) -> Result<()> {
    print_with(|out| out.write_all(content.as_ref()))
}

/// [`print`], for a result that is written as it is made.
pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::stdout().lock();
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes text to standard error, if that is possible.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn warn(message: impl Display) {
    tell(&format!("mishim: {message}\n"));
}

/// Makes someone else's text safe for one line of a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// [`printable`] text, cut to at most `columns` with an ellipsis.
pub fn clipped(text: &str, columns: usize) -> String {
    use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
    let text = printable(text);
    if text.width() <= columns {
        return text;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Lines break at spaces and never at hyphens, so that flags stay whole.
pub fn wrapping<'a>(columns: usize) -> textwrap::Options<'a> {
    textwrap::Options::new(columns).word_splitter(textwrap::WordSplitter::NoHyphenation)
}
