//! The calling thread's Python frames, read without the GIL.
//!
//! Only a thread itself changes its frames, and each keeps its code and names alive. The exception
//! is finalization, which frees other threads' states. It announces that first, so no address is
//! followed unless the interpreter was still running after that address was read. Nor does
//! finalization unmap anything while a thread is reading; see [`wait_for_readers`].

use core::sync::atomic::Ordering::{Acquire, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize, fence};

use super::interpreter::Interpreter;
use super::layout::{BYTES_CONTENT, LENGTH, OBJECT_TYPE, STR_HASH, STR_STATE, TYPE_NAME};
use super::lines::{self, Encoding};
use crate::protocol::profile::script::MAX_TEXT_BYTES;
use crate::shim::os::{futex, thread};
use crate::shim::profiler::runtimes::{self, Call, Text};

const OWNED_BY_GENERATOR: u8 = 1;
/// From this owner on, a frame only marks where the evaluator was entered.
const OWNED_BY_EVALUATOR: u8 = 3;
/// A `pthread_t` is the address of a record that starts or ends at the thread pointer.
const MAX_THREAD_RECORD_BYTES: usize = 4096;
/// Bounds a walk through frames that are left out.
const MAX_FRAMES: usize = 4096;
const TABLE_BYTES_HASHED: usize = 32;

static READERS: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn wait_for_readers(interpreter: fn() -> Option<&'static Interpreter>) {
    #[cold]
    #[inline(never)]
    fn wait(interpreter: Option<&Interpreter>) {
        // A reader may have been stopped for good, or lost in a fork.
        static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
        let is_awaited = |_: &_| READERS.load(SeqCst) != 0 && !HAS_GIVEN_UP.load(SeqCst);
        if interpreter.is_some_and(|it| (it.is_finalizing)() != 0)
            && (0..50_000).take_while(is_awaited).inspect(|_| futex::pause()).count() == 50_000
        {
            HAS_GIVEN_UP.store(true, SeqCst);
        }
    }
    if READERS.load(SeqCst) != 0 {
        wait(interpreter());
    }
}

impl Drop for Frames<'_> {
    fn drop(&mut self) {
        READERS.fetch_sub(1, SeqCst);
    }
}

pub struct Frames<'a> {
    interpreter: &'a Interpreter,
    /// Whether to ask the kernel before each read.
    probes: bool,
    next: usize,
    seen: usize,
}

struct Running<'a> {
    name: Text<'a>,
    file: Text<'a>,
    first_line: i32,
    line_table: &'a [u8],
    /// None before its first instruction.
    position: Option<usize>,
    encoding: Encoding,
}

impl Running<'_> {
    fn line(&self) -> u32 {
        let offset = |position| lines::offset(self.encoding, self.line_table, position);
        self.first_line.saturating_add(self.position.map_or(0, offset)).max(0) as u32
    }

    #[inline(always)]
    fn show_to(&self, visit: impl FnOnce(&Call) -> bool) -> bool {
        let Self { name, file, line_table: table, .. } = *self;
        let words = [
            table.as_ptr() as u64 ^ (table.len() as u64) << 48,
            (self.first_line as u64) << 32 | self.position.map_or(0, |at| at as u64 + 1),
        ];
        let position = (table.get(..TABLE_BYTES_HASHED).unwrap_or(table), words);
        visit(&Call { name, file, position, line: &|| self.line() })
    }
}

impl runtimes::Frames for Frames<'_> {
    fn is_done(&self) -> bool {
        self.next == 0
    }

    #[inline(always)]
    fn visit_next_group(&mut self, mut visit: impl FnMut(&Call) -> bool) {
        while self.next != 0 {
            let frame = core::mem::take(&mut self.next);
            let Some((caller, is_last)) = self.link(frame) else { return };
            self.seen += 1;
            if self.call(frame).is_some_and(|it| !it.show_to(&mut visit)) || self.seen == MAX_FRAMES
            {
                return;
            }
            self.next = caller;
            if is_last {
                return;
            }
        }
    }
}

impl<'a> Frames<'a> {
    /// None if the thread is running no Python code.
    ///
    /// # Safety
    /// The result is dropped before the thread goes back to the interpreter. Without `probes`, the
    /// interpreter has called the current code, and no signal has interrupted it.
    pub unsafe fn of_this_thread(interpreter: &'a Interpreter, probes: bool) -> Option<Self> {
        let (layout, state) = (&interpreter.layout, (interpreter.thread_state)());
        READERS.fetch_add(1, SeqCst);
        let mut frames = Self { interpreter, probes, next: 0, seen: 0 };
        // Another thread may have deleted this one's state.
        let owner = frames.field(state, layout.thread_id)?;
        (thread::pointer().wrapping_sub(owner) < MAX_THREAD_RECORD_BYTES).then_some(())?;
        frames.next = frames.field(state, layout.thread_frame)?;
        if let Some(offset) = layout.c_frame {
            frames.next = frames.field(frames.next, offset)?;
        }
        (frames.next != 0).then_some(frames)
    }

    /// A frame's caller, and whether that belongs to another call of the evaluator.
    fn link(&self, frame: usize) -> Option<(usize, bool)> {
        let layout = &self.interpreter.layout;
        let is_last = match layout.inlined.map(|inlined| (inlined.is_entry, inlined.owner)) {
            None => true,
            Some((Some(is_entry), _)) => self.field::<u8>(frame, is_entry)? != 0,
            Some((None, owner)) => self.field::<u8>(frame, owner)? >= OWNED_BY_EVALUATOR,
        };
        Some((self.field(frame, layout.caller)?, is_last))
    }

    /// None for a frame that a traceback would leave out.
    fn call(&self, frame: usize) -> Option<Running<'_>> {
        const TAG_BITS: usize = 3;
        let layout = &self.interpreter.layout;
        let owner = layout.inlined.map_or(Some(0), |inlined| self.field(frame, inlined.owner));
        let owner = owner.filter(|&owner: &u8| owner < OWNED_BY_EVALUATOR)?;
        let code = self.field::<usize>(frame, layout.code)? & !TAG_BITS;
        let type_name = self.field(self.field(code, OBJECT_TYPE)?, TYPE_NAME)?;
        (self.bytes(type_name, 5)? == b"code\0").then_some(())?;
        let position = match layout.inlined {
            None => self.field::<i32>(frame, layout.instruction)? as isize,
            Some(inlined) => {
                let instruction: usize = self.field(frame, layout.instruction)?;
                let position = instruction.wrapping_sub(code + inlined.bytecode) as isize / 2;
                let first = self.field::<i32>(code, inlined.first_traceable)? as isize;
                (position >= first || owner == OWNED_BY_GENERATOR).then_some(position)?
            }
        };
        let table: usize = self.field(code, layout.line_table)?;
        Some(Running {
            name: self.text(self.field(code, layout.name)?)?,
            file: self.text(self.field(code, layout.file)?)?,
            first_line: self.field(code, layout.first_line)?,
            line_table: self
                .bytes(table.wrapping_add(BYTES_CONTENT), self.field(table, LENGTH)?)?,
            position: position.try_into().ok(),
            encoding: layout.line_encoding,
        })
    }

    fn text(&self, object: usize) -> Option<Text<'_>> {
        const COMPACT: u8 = 0x20;
        const ASCII: u8 = 0x40;
        let (ascii_header, header) = self.interpreter.layout.str_headers;
        let state: u8 = self.field(object, STR_STATE)?;
        let width = Some(usize::from(state >> 2) & 7).filter(|width| width.is_power_of_two())?;
        let start = match (state & COMPACT != 0, state & ASCII != 0) {
            (true, true) => object + ascii_header,
            (true, false) => object + header,
            (false, _) => self.field(object, header)?,
        };
        let length = self.field::<usize>(object, LENGTH)?.saturating_mul(width);
        let hash = Some(self.field(object, STR_HASH)?).filter(|&hash| hash != u64::MAX);
        Some(Text { bytes: self.bytes(start, length.min(MAX_TEXT_BYTES))?, width, hash })
    }

    /// `T` is an integer.
    #[inline(always)]
    fn field<T: Copy>(&self, object: usize, offset: usize) -> Option<T> {
        let address = object.wrapping_add(offset);
        let is_sound = object != 0 && object.is_multiple_of(8);
        // SAFETY: the field is aligned, in an object that this thread's frames keep alive or in
        // memory that the kernel has found readable, and any bytes are a valid integer.
        (is_sound && self.may_read(address, size_of::<T>()))
            .then(|| unsafe { (address as *const T).read_volatile() })
    }

    #[inline(always)]
    fn bytes(&self, start: usize, length: usize) -> Option<&[u8]> {
        let is_sound = start != 0 && length <= i32::MAX as usize;
        // SAFETY: as in `field`, and these objects are immutable.
        (is_sound && self.may_read(start, length))
            .then(|| unsafe { core::slice::from_raw_parts(start as *const u8, length) })
    }

    #[inline(always)]
    fn may_read(&self, start: usize, length: usize) -> bool {
        fence(Acquire);
        (!self.probes || futex::can_read_all(start, length))
            && (self.interpreter.is_finalizing)() == 0
    }
}
