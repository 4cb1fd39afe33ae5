//! The kinds of allocation that a program can ask for.

#[derive(Clone, Copy)]
pub enum Request {
    Plain,
    Zeroed,
    /// Each keeps its function, because allocators differ in what they make of odd alignments.
    Memalign(usize),
    AlignedAlloc(usize),
    PosixMemalign(usize),
}
