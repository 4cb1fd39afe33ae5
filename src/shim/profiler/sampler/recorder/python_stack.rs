//! A stack in which Python's frames take the place of the interpreter's.

use core::sync::atomic::Ordering::Relaxed;

use super::{Recorder, mix};
use crate::protocol::profile::python::{self as stored, PythonFrame};
use crate::protocol::profile::{Frame, MAX_DEPTH};
use crate::shim::os::thread_state::StackBounds;
use crate::shim::profiler::sampler::python::{Call, Frames, Interpreter, Text};
use crate::shim::profiler::sampler::recursion_guard::RecursionGuard;
use crate::shim::profiler::sampler::table::Value;
use crate::shim::profiler::sampler::unwind::{Known, Registers, Step};

impl Recorder {
    #[inline(never)]
    pub(super) fn walk_with_python(
        &self,
        guard: &mut RecursionGuard,
        interpreter: &Interpreter,
        start: Registers,
        bounds: &StackBounds,
        visit: &mut dyn FnMut(Frame),
    ) {
        let mut room = MAX_DEPTH;
        let mut push = |frame| {
            if room > 0 {
                visit(frame);
                room -= 1;
            }
            room > 0
        };
        let (mut python, mut met_interpreter, mut met_signal) = (None, false, false);
        let resolve = |guard: &mut RecursionGuard, pc| self.resolve(guard, pc);
        let is_whole = self.walker.walk(start, bounds, guard, resolve, |guard, step: Step| {
            met_signal |= step.is_signal;
            if !interpreter.contains(step.pc) {
                return push(step.frame);
            }
            if !core::mem::replace(&mut met_interpreter, true) {
                // SAFETY: the interpreter has called this code, and the frames end with the walk.
                python = unsafe { Frames::of_this_thread(interpreter, met_signal) };
            }
            match &mut python {
                Some(frames) if interpreter.evaluates_at(step.pc) => {
                    let mut has_room = true;
                    frames.visit_next_group(|call| {
                        has_room = push(self.python_frame(guard, call));
                        has_room
                    });
                    has_room
                }
                Some(_) if interpreter.is_whole_module => true,
                _ => push(step.frame),
            }
        });
        // Code without unwind tables can hide the evaluator, but not the frames that it runs.
        if !met_interpreter && !is_whole {
            // SAFETY: every read is probed, and the frames end with this function.
            python = unsafe { Frames::of_this_thread(interpreter, true) };
        }
        while let Some(frames) = python.as_mut().filter(|frames| !frames.is_done()) {
            frames.visit_next_group(|call| push(self.python_frame(guard, call)));
        }
    }

    /// A code object's address can come to hold another, so the keys are made of its contents.
    #[inline(never)]
    fn python_frame(&self, guard: &mut RecursionGuard, call: &Call) -> Frame {
        const TABLE_BYTES_HASHED: usize = 32;
        let function = mix(mix(0, hash_of(&call.name)), hash_of(&call.file));
        let table = call.line_table;
        let words = [
            hash_bytes(table.get(..TABLE_BYTES_HASHED).unwrap_or(table)),
            table.as_ptr() as u64 ^ (table.len() as u64) << 48,
            (call.first_line as u64) << 32 | call.position.map_or(0, |at| at as u64 + 1),
        ];
        let key = (words.into_iter().fold(function, mix) >> 16) as usize;
        if let Some(known) = self.python_frames.get(key) {
            return known.frame;
        }
        let line = call.line();
        self.guarded.with(guard, |_| {
            let known = self.places.get(function).map(|function| function.index);
            let index = known.or_else(|| self.write_function(function, call));
            let frame = index.map_or(Frame::UNKNOWN, |index| PythonFrame { index, line }.into());
            self.python_frames.put(key, Known { frame, rule: Default::default() });
            frame
        })
    }

    /// Only the holder of the lock may call this.
    #[cold]
    fn write_function(&self, key: u64, call: &Call) -> Option<u32> {
        let words = || {
            [&call.name, &call.file].into_iter().flat_map(|it| stored::words(it.bytes, it.width))
        };
        let (index, places) =
            self.shared.frames.claim(&self.shared.header.frames_claimed, words().count() as u32)?;
        places.iter().zip(words()).for_each(|(place, word)| place.store(word, Relaxed));
        self.places.insert(key, Value { index, ..Value::default() });
        Some(index)
    }
}

fn hash_of(text: &Text) -> u64 {
    text.hash.unwrap_or_else(|| hash_bytes(text.bytes) ^ text.width as u64)
}

fn hash_bytes(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let last = rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte));
    words.iter().map(|&word| u64::from_ne_bytes(word)).fold(mix(0, last), mix)
}
