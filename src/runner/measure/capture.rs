//! Reading a command's output as it comes, in constant memory.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use super::metric::{Metric, Reading};
use crate::runner::base::output::clipped;

const TAIL_BYTES: usize = 2048;
const TAIL_LINES: usize = 8;
/// A metric is looked for in this much of each line.
const LINE_BYTES: usize = 64 << 10;

/// One of a command's output streams.
#[derive(Default)]
pub struct Capture<'a> {
    pipe: Option<PipeReader>,
    pub hasher: Option<blake3::Hasher>,
    /// Where the output goes after we have seen it.
    pub copy: Option<File>,
    metrics: &'a [Metric],
    /// The last value found for each metric.
    found: Vec<Option<Reading>>,
    line: Vec<u8>,
    tail: Vec<u8>,
}

impl<'a> Capture<'a> {
    pub fn new(metrics: &'a [Metric]) -> Self {
        Self { metrics, found: vec![None; metrics.len()], ..Self::default() }
    }

    /// The end that the command writes to.
    pub fn open(&mut self) -> io::Result<Stdio> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        self.pipe = Some(reader);
        Ok(writer.into())
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Takes in up to 1 MiB, the most that a pipe usually holds, without waiting for more.
    pub fn drain(&mut self) -> io::Result<()> {
        let mut buffer = [0; 64 << 10];
        for _ in 0..16 {
            match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
                Some(Ok(0)) => self.pipe = None,
                Some(Ok(length)) => self.take(&buffer[..length])?,
                _ => break,
            }
        }
        Ok(())
    }

    fn take(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(hasher) = &mut self.hasher {
            hasher.update(bytes);
        }
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        if !self.metrics.is_empty() {
            for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
                self.line.extend(piece.iter().take(LINE_BYTES - self.line.len()));
                if matches!(piece.last(), Some(b'\n' | b'\r')) {
                    self.end_line();
                }
            }
        }
        self.copy.as_mut().map_or(Ok(()), |copy| copy.write_all(bytes))
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.line);
        for (metric, found) in self.metrics.iter().zip(&mut self.found) {
            *found = metric.find(line.trim_end_matches(['\n', '\r'])).or(found.take());
        }
        self.line.clear();
    }

    /// Call this when the stream has ended.
    pub fn metric(&mut self, index: usize) -> Option<Reading> {
        self.end_line();
        self.found[index].clone()
    }

    pub fn last_lines(&self) -> Vec<String> {
        last_lines(&self.tail)
    }

    /// The pipe, if a process that the command left behind can still write to it.
    pub fn into_open_pipe(self) -> Option<PipeReader> {
        self.pipe
    }
}

/// The output of a hook or a server. A file, unlike a pipe, serves a daemon without our help.
pub struct Log(Option<File>);

impl Log {
    pub fn new(show: bool) -> io::Result<Self> {
        Ok(Self(if show { None } else { Some(tempfile::tempfile()?) }))
    }

    pub fn streams(&self) -> io::Result<[Stdio; 3]> {
        let stream =
            || self.0.as_ref().map_or(Ok(Stdio::inherit()), |log| log.try_clone().map(Stdio::from));
        Ok([Stdio::null(), stream()?, stream()?])
    }

    pub fn last_lines(&self) -> Vec<String> {
        let Some(file) = &self.0 else { return Vec::new() };
        let start =
            file.metadata().map_or(0, |found| found.len().saturating_sub(TAIL_BYTES as u64));
        let mut tail = [0; TAIL_BYTES];
        let length = file.read_at(&mut tail, start).unwrap_or(0);
        last_lines(&tail[..length])
    }
}

fn last_lines(tail: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(tail);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].iter().map(|line| clipped(line, 300)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_match_counts_however_the_output_is_cut() {
        let metrics = ["rate=^rate ([0-9.]+)$".parse().unwrap()];
        let output = b"rate 1\r\nrate 22.5\r\nother\nrate 333";
        for size in 1..output.len() {
            let mut capture = Capture::new(&metrics);
            output.chunks(size).for_each(|chunk| capture.take(chunk).unwrap());
            assert_eq!(metrics[0].values(capture.metric(0).unwrap()), Ok((333.0, 333.0)));
            assert_eq!(capture.last_lines(), ["rate 1", "rate 22.5", "other", "rate 333"]);
        }
    }
}
