//! Where each version of CPython keeps what a stack needs, in bytes, on 64-bit processors.
//!
//! The offsets come from each version's headers, under the names in the comments.

use super::lines::Encoding;

pub const OBJECT_TYPE: usize = 8;
pub const TYPE_NAME: usize = 24;
/// Of both `bytes` and `str`.
pub const LENGTH: usize = 16;
pub const BYTES_CONTENT: usize = 32;
pub const STR_HASH: usize = 24;
pub const STR_STATE: usize = 32;

#[derive(Clone, Copy)]
pub struct Layout {
    /// `PyThreadState.thread_id`
    pub thread_id: usize,
    /// `PyThreadState.frame`, `.cframe` or `.current_frame`
    pub thread_frame: usize,
    /// `_PyCFrame.current_frame`
    pub c_frame: Option<usize>,
    /// A frame's `f_back` or `previous`
    pub caller: usize,
    /// A frame's `f_code` or `f_executable`
    pub code: usize,
    /// A frame's `f_lasti`, `prev_instr` or `instr_ptr`
    pub instruction: usize,
    /// None before 3.11, when each frame has a call of the evaluator to itself.
    pub inlined: Option<Inlined>,
    /// `co_qualname`, or `co_name` before 3.11
    pub name: usize,
    /// `co_filename`
    pub file: usize,
    /// `co_firstlineno`
    pub first_line: usize,
    /// `co_lnotab` or `co_linetable`
    pub line_table: usize,
    pub line_encoding: Encoding,
    /// The sizes of `PyASCIIObject` and `PyCompactUnicodeObject`
    pub str_headers: (usize, usize),
}

/// For versions in which one call of the evaluator runs many frames.
#[derive(Clone, Copy)]
pub struct Inlined {
    /// A frame's `owner`
    pub owner: usize,
    /// A frame's `is_entry`. From 3.12 a frame without code marks the evaluator's entry instead.
    pub is_entry: Option<usize>,
    /// `co_code_adaptive`
    pub bytecode: usize,
    /// `_co_firsttraceable`
    pub first_traceable: usize,
}

const V3_9: Layout = Layout {
    thread_id: 176,
    thread_frame: 24,
    c_frame: None,
    caller: 24,
    code: 32,
    instruction: 104,
    inlined: None,
    name: 112,
    file: 104,
    first_line: 40,
    line_table: 120,
    line_encoding: Encoding::Starts,
    str_headers: (48, 72),
};

const V3_10: Layout = Layout { instruction: 96, line_encoding: Encoding::Ranges, ..V3_9 };

const V3_11: Layout = Layout {
    thread_id: 152,
    thread_frame: 56,
    c_frame: Some(8),
    caller: 48,
    code: 32,
    instruction: 56,
    inlined: Some(Inlined { owner: 69, is_entry: Some(68), bytecode: 184, first_traceable: 168 }),
    name: 128,
    file: 112,
    first_line: 72,
    line_table: 136,
    line_encoding: Encoding::Locations,
    str_headers: (48, 72),
};

const V3_12: Layout = Layout {
    thread_id: 136,
    c_frame: Some(0),
    caller: 8,
    code: 0,
    inlined: Some(Inlined { owner: 70, is_entry: None, bytecode: 192, first_traceable: 176 }),
    first_line: 68,
    str_headers: (40, 56),
    ..V3_11
};

const V3_13: Layout = Layout {
    thread_id: 152,
    thread_frame: 72,
    c_frame: None,
    inlined: Some(Inlined { owner: 70, is_entry: None, bytecode: 200, first_traceable: 184 }),
    ..V3_12
};

const V3_14: Layout = Layout {
    inlined: Some(Inlined { owner: 74, is_entry: None, bytecode: 208, first_traceable: 192 }),
    ..V3_13
};

/// The layout of Python 3.`minor`.
pub fn of(minor: usize) -> Option<Layout> {
    [V3_9, V3_10, V3_11, V3_12, V3_13, V3_14].get(minor.checked_sub(9)?).copied()
}
