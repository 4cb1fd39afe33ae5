//! Joining profiles whose tables of code are numbered apart.

use super::{Code, Frame, Interner, Place, Process, Profile, StackId};

impl Code {
    /// Also gives the new ID of each stack of each.
    pub fn merged<'a>(all: impl IntoIterator<Item = &'a Code>) -> (Self, Vec<Vec<StackId>>) {
        fn intern<T: Eq + std::hash::Hash>(
            into: &mut Interner<T>,
            items: impl Iterator<Item = T>,
        ) -> Vec<u32> {
            items.map(|item| into.intern(item)).collect()
        }
        let (mut modules, mut functions, mut frames, mut stacks) = Default::default();
        let add = |code: &Code| {
            let module_ids = intern(&mut modules, code.modules.iter().cloned());
            let function_ids = intern(&mut functions, code.functions.iter().cloned());
            let place = |it: &Place| Place { function: function_ids[it.function as usize], ..*it };
            let frame = |it: &Frame| Frame {
                module: it.module.map(|id| module_ids[id as usize]),
                address: it.address,
                places: it.places.iter().map(place).collect(),
            };
            let frame_ids = intern(&mut frames, code.frames.iter().map(frame));
            let stack =
                |it: &Vec<u32>| it.iter().map(|&id| frame_ids[id as usize]).collect::<Vec<_>>();
            intern(&mut stacks, code.stacks.iter().map(stack))
        };
        let ids = all.into_iter().map(add).collect();
        let (modules, functions) = (modules.into_values(), functions.into_values());
        (
            Self {
                modules,
                functions,
                frames: frames.into_values(),
                stacks: stacks.into_values(),
                shows_packages: false,
            },
            ids,
        )
    }
}

impl Process {
    pub fn renumber_stacks(&mut self, ids: &[StackId]) {
        let mapped = self.mappings.iter_mut().map(|site| &mut site.stack);
        let stacks = self.sites.iter_mut().map(|site| &mut site.stack).chain(mapped);
        stacks.for_each(|stack| *stack = ids[*stack as usize]);
    }
}

impl Profile {
    /// The parts are of one run, and share its clock.
    pub fn merged(mut parts: Vec<Self>) -> Option<Self> {
        if parts.len() <= 1 {
            return parts.pop();
        }
        parts.sort_by_key(|part| part.processes.first().map(|process| process.pid));
        let (code, ids) = Code::merged(parts.iter().map(|part| &part.code));
        let mut whole = Self { code, ..Self::default() };
        for (mut part, ids) in parts.into_iter().zip(ids) {
            part.processes.iter_mut().for_each(|process| process.renumber_stacks(&ids));
            part.notes.retain(|note| !whole.notes.contains(note));
            whole = Self {
                duration_ns: whole.duration_ns.max(part.duration_ns),
                dropped_processes: whole.dropped_processes + part.dropped_processes,
                notes: [whole.notes, part.notes].concat(),
                processes: whole.processes.into_iter().chain(part.processes).collect(),
                code: whole.code,
                ..part
            };
        }
        Some(whole)
    }
}
