//! How the profiler's tables hold the frames of Python and Ruby.
//!
//! A function is its name and then its file, written once into the table of frames.

use super::Frame;

/// A longer name or path loses its end.
pub const MAX_TEXT_BYTES: usize = 1024;
/// In place of the width of a character.
pub const UTF_8: usize = 3;

/// Why a process's profile lacks something of its script's. Each is a bit of a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    UnknownVersion = 1,
    FreeThreaded = 2,
    DebugBuild = 4,
    /// Small objects came from neither pymalloc nor `malloc`.
    OwnAllocator = 8,
    UnknownRuby = 16,
    /// Ruby's objects are charged by the page.
    RubyByPage = 32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptFrame {
    /// Where its function starts in the table of frames.
    pub index: u32,
    pub line: u32,
}

const MARK: u64 = 1 << 63;
const LINE_BITS: u32 = 30;
const MAX_LINE: u32 = (1 << LINE_BITS) - 1;

impl From<ScriptFrame> for Frame {
    fn from(ScriptFrame { index, line }: ScriptFrame) -> Self {
        Self(MARK | u64::from(index) << LINE_BITS | u64::from(line.min(MAX_LINE)))
    }
}

impl Frame {
    pub fn script(self) -> Option<ScriptFrame> {
        let (index, line) = ((self.0 >> LINE_BITS) as u32, self.0 as u32 & MAX_LINE);
        (self.0 & MARK != 0).then_some(ScriptFrame { index, line })
    }
}

/// A text as it is stored: a word for its length and the `width` of a character, then its bytes.
pub fn words(bytes: &[u8], width: usize) -> impl Iterator<Item = u64> {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    core::iter::once((bytes.len() << 8 | width) as u64).chain(bytes.chunks(8).map(word))
}

/// Takes one text from the front of `words`: its width and its bytes. None if they cannot be one.
pub fn text(words: &mut impl Iterator<Item = u64>) -> Option<(usize, impl Iterator<Item = u8>)> {
    let first = words.next()? as usize;
    let (length, width) = (first >> 8, first & 255);
    (length <= MAX_TEXT_BYTES && matches!(width, 1..=4)).then_some(())?;
    Some((width, words.take(length.div_ceil(8)).flat_map(u64::to_le_bytes).take(length)))
}
