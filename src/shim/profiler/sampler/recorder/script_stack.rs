//! A stack in which a script's frames take the place of its interpreter's.

use core::sync::atomic::Ordering::Relaxed;

use super::{Recorder, mix};
use crate::protocol::profile::script::{self as stored, ScriptFrame};
use crate::protocol::profile::{Frame, MAX_DEPTH};
use crate::shim::os::thread_state::StackBounds;
use crate::shim::profiler::runtimes::{Call, Frames, Role, Runtime, Text, python, ruby};
use crate::shim::profiler::sampler::recursion_guard::RecursionGuard;
use crate::shim::profiler::sampler::table::Value;
use crate::shim::profiler::unwind::{self, Known, Registers, Step};

impl Recorder {
    /// A process with both interpreters shows Python's frames.
    pub(super) fn walk_with_script(
        &self,
        guard: &mut RecursionGuard,
        start: Registers,
        bounds: &StackBounds,
        visit: &mut dyn FnMut(Frame),
    ) {
        match (python::FOUND.loaded(), ruby::FOUND.loaded()) {
            (Some(python), _) => self.walk_with(guard, python, start, bounds, visit),
            (_, Some(ruby)) => self.walk_with(guard, ruby, start, bounds, visit),
            _ => self.walk(guard, start, bounds, visit),
        }
    }

    #[inline(never)]
    fn walk_with(
        &self,
        guard: &mut RecursionGuard,
        runtime: &impl Runtime,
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
        let (mut script, mut met_interpreter, mut is_unsure) = (None, false, false);
        let resolve = |guard: &mut RecursionGuard, pc| self.resolve(guard, pc);
        let is_whole = self.walker.walk(start, bounds, guard, resolve, |guard, step: Step| {
            is_unsure |= step.is_signal || unwind::is_in_loader(step.pc);
            let role = runtime.role_of(step.pc);
            if role.is_some() && !core::mem::replace(&mut met_interpreter, true) {
                // SAFETY: the interpreter has called this code, and the frames end with the walk.
                script = unsafe { runtime.frames(is_unsure) };
            }
            let Some(frames) = &mut script else { return push(step.frame) };
            match role {
                // Generated code stands for frames that the script has already. What seems to lie
                // beyond it is a guess, which may pass over evaluators.
                None if step.frame.module().is_none() && !frames.is_done() => false,
                None | Some(Role::Itself) => push(step.frame),
                Some(Role::Nothing) => true,
                Some(Role::Rest) => false,
                Some(Role::NextGroup) => {
                    let mut has_room = true;
                    frames.visit_next_group(|call| {
                        has_room = push(self.script_frame(guard, call));
                        has_room
                    });
                    has_room
                }
            }
        });
        // Code without unwind tables can hide the evaluator, but not the frames that it runs.
        if !met_interpreter && !is_whole {
            // SAFETY: the frames end with this function.
            script = unsafe { runtime.frames(true) };
        }
        while let Some(frames) = script.as_mut().filter(|frames| !frames.is_done()) {
            frames.visit_next_group(|call| push(self.script_frame(guard, call)));
        }
    }

    /// A code object's address can come to hold another, so the keys are made of its contents.
    #[inline(never)]
    fn script_frame(&self, guard: &mut RecursionGuard, call: &Call) -> Frame {
        let function = mix(mix(0, hash_of(&call.name)), hash_of(&call.file));
        let (bytes, words) = call.position;
        let key = (words.into_iter().fold(mix(function, hash_bytes(bytes)), mix) >> 16) as usize;
        if let Some(known) = self.script_frames.get(key) {
            return known.frame;
        }
        let line = (call.line)();
        self.guarded.with(guard, |_| {
            let known = self.places.get(function).map(|function| function.index);
            let index = known.or_else(|| self.write_function(function, call));
            let frame = index.map_or(Frame::UNKNOWN, |index| ScriptFrame { index, line }.into());
            self.script_frames.put(key, Known { frame, rule: Default::default() });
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
