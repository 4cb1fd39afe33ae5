//! How the profiler's tables hold Python's frames.
//!
//! A function is its name and then its file, written once into the table of frames.

use super::Frame;

/// A longer name or path loses its end.
pub const MAX_TEXT_BYTES: usize = 1024;

/// Why a process's profile lacks something of Python's. Each is a bit of a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    UnknownVersion = 1,
    FreeThreaded = 2,
    DebugBuild = 4,
    /// Small objects came from neither pymalloc nor `malloc`.
    OwnAllocator = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PythonFrame {
    /// Where its function starts in the table of frames.
    pub index: u32,
    pub line: u32,
}

const MARK: u64 = 1 << 63;
const LINE_BITS: u32 = 30;
const MAX_LINE: u32 = (1 << LINE_BITS) - 1;

impl From<PythonFrame> for Frame {
    fn from(PythonFrame { index, line }: PythonFrame) -> Self {
        Self(MARK | u64::from(index) << LINE_BITS | u64::from(line.min(MAX_LINE)))
    }
}

impl Frame {
    pub fn python(self) -> Option<PythonFrame> {
        let (index, line) = ((self.0 >> LINE_BITS) as u32, self.0 as u32 & MAX_LINE);
        (self.0 & MARK != 0).then_some(PythonFrame { index, line })
    }
}

/// A text as it is stored: a word for its length and the `width` of a character, then its bytes.
pub fn words(bytes: &[u8], width: usize) -> impl Iterator<Item = u64> {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    core::iter::once((bytes.len() << 8 | width) as u64).chain(bytes.chunks(8).map(word))
}

/// Takes one text from the front of `words`. None if they cannot be one.
pub fn characters(words: &mut impl Iterator<Item = u64>) -> Option<impl Iterator<Item = char>> {
    let first = words.next()? as usize;
    let (length, width) = (first >> 8, first & 255);
    (length <= MAX_TEXT_BYTES && matches!(width, 1 | 2 | 4)).then_some(())?;
    let units = move |word: u64| {
        (0..8).step_by(width).map(move |byte| (word >> (8 * byte)) as u32 & !0 >> (32 - 8 * width))
    };
    let units = words.take(length.div_ceil(8)).flat_map(units).take(length / width);
    Some(units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)))
}
