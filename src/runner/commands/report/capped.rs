//! A buffer that will not grow without end.

use std::io::{self, Write};

use crate::runner::base::units::Bytes;

const MAX_BYTES: usize = 1 << 30;

/// A profile holds each name once, and some formats repeat it in every stack.
#[derive(Default)]
pub struct Capped(pub Vec<u8>);

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_BYTES {
            let limit = Bytes(MAX_BYTES as u64);
            let advice = "choose a process with --pid, or use --format pprof";
            return Err(io::Error::other(format!("the report would exceed {limit}; {advice}")));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
