//! Checks a plan against a library's code and rewrites its sites. Nothing here calls out, since the
//! library cannot run while its code is writable.

use crate::protocol::plan::x86::{self, Branch, Form, Window};
use crate::protocol::plan::{Plan, Route, Shortcut};

/// Where a route leads, counted from the library's load address. Zero leaves the route alone.
pub type Target = i64;

pub struct Code<'a> {
    /// Where `bytes` start, counted from the library's load address.
    pub address: u32,
    pub bytes: &'a mut [u8],
    /// Whether every call must still enter its function, where the program may put a hook.
    pub keeps_entries: bool,
}

impl Code<'_> {
    /// Whether every byte that the plan relies on is as the runner saw it.
    pub fn fits(&self, plan: &Plan) -> bool {
        plan.routes().all(|(route, mut sites)| {
            let stub = route.stub;
            (stub == 0 || x86::stub_slot(self.from(stub), stub.into()) == Some(route.slot.into()))
                && self.has_shortcut(&route, plan)
                && sites.all(|site| self.calls(site, stub) || self.takes(site, &route))
        })
    }

    /// Applies a plan that [fits](Self::fits), with a target for each route. Counts the sites.
    pub fn rewrite(&mut self, plan: &Plan, targets: &[Target]) -> u64 {
        let mut rewritten = 0;
        for ((route, sites), &bound) in plan.routes().zip(targets) {
            let is_own = bound == route.definition.into();
            let shortcut =
                if is_own && !self.keeps_entries { route.shortcut } else { Shortcut::None };
            let onward = match shortcut {
                Shortcut::Forward(index) => targets.get(index as usize).copied(),
                _ => None,
            };
            let target = onward.filter(|&onward| self.reaches(onward)).unwrap_or(bound);
            if self.reaches(target) {
                rewritten += sites.filter_map(|it| self.patch(it, target, shortcut)).count() as u64;
            }
        }
        rewritten
    }

    fn patch(&mut self, site: u32, target: Target, shortcut: Shortcut) -> Option<()> {
        let offset = site.checked_sub(self.address)? as usize;
        let window: &mut Window = self.bytes.get_mut(offset..)?.first_chunk_mut()?;
        let distance = (target - i64::from(site)) as i32;
        match (shortcut, window) {
            (Shortcut::None, [x86::CALL, operand @ .., _]) => {
                *operand = distance.wrapping_sub(Form::Call.len() as i32).to_le_bytes();
            }
            (_, window) => *window = rewritten(*window, distance, shortcut)?,
        }
        Some(())
    }

    /// Whether a direct branch from anywhere in the code can get to `target`.
    fn reaches(&self, target: Target) -> bool {
        let start = i64::from(self.address);
        let near = |from: i64| i32::try_from(target.saturating_sub(from)).is_ok();
        target != 0 && near(start) && near(start + self.bytes.len() as i64)
    }

    fn has_shortcut(&self, route: &Route, plan: &Plan) -> bool {
        let entry = || route.definition + x86::entry_offset(self.from(route.definition)) as u32;
        match route.shortcut {
            Shortcut::None => true,
            Shortcut::Inline(body) => body.starts(self.from(entry())),
            Shortcut::Forward(index) => (self.branch(entry()).zip(plan.route(index)))
                .is_some_and(|(branch, onward)| branch.form.is_jump() && follows(branch, &onward)),
        }
    }

    /// Nearly every site is a plain call, which is quicker to compare than to decode.
    fn calls(&self, site: u32, stub: u32) -> bool {
        let expected = stub.wrapping_sub(site).wrapping_sub(Form::Call.len() as u32).to_le_bytes();
        matches!(self.from(site).first_chunk::<6>(), Some(&[x86::CALL, distance @ .., _]) if distance == expected && stub != 0)
    }

    fn takes(&self, site: u32, route: &Route) -> bool {
        self.branch(site).is_some_and(|branch| follows(branch, route))
    }

    fn branch(&self, address: u32) -> Option<Branch> {
        Branch::read(*self.from(address).first_chunk()?, address.into())
    }

    fn from(&self, address: u32) -> &[u8] {
        let offset = address.checked_sub(self.address);
        offset.and_then(|offset| self.bytes.get(offset as usize..)).unwrap_or_default()
    }
}

#[inline(never)]
fn rewritten(window: Window, distance: i32, shortcut: Shortcut) -> Option<Window> {
    let form = Branch::read(window, 0)?.form;
    Some(match shortcut {
        Shortcut::Inline(body) if form.is_call() => body.replace(window, form),
        _ => x86::direct(window, form, distance),
    })
}

fn follows(branch: Branch, route: &Route) -> bool {
    if branch.form.uses_slot() {
        branch.operand == route.slot.into()
    } else {
        route.stub != 0 && branch.operand == route.stub.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::plan::Draft;
    use crate::protocol::plan::x86::Body;

    const START: u32 = 0x1000;
    /// Each has a stub, and is called once.
    const OUTSIDE: usize = 0;
    const TINY: usize = 1;
    const WRAPPER: usize = 2;
    const DEFINITIONS: [u32; 3] = [0, START + 0x60, START + 0x70];
    const TINY_BODY: [u8; 5] = [0x89, 0xf8, 0x83, 0xe0, 0x0f];

    fn stub(function: usize) -> u32 {
        START + 16 * function as u32
    }

    fn slot(function: usize) -> u32 {
        0x4000 + 8 * function as u32
    }

    fn site(function: usize) -> u32 {
        START + 0x40 + 5 * function as u32
    }

    fn branch(opcode: &[u8], from: u32, to: u32) -> Vec<u8> {
        [opcode, &to.wrapping_sub(from + opcode.len() as u32 + 4).to_le_bytes()].concat()
    }

    fn library() -> Vec<u8> {
        let mut bytes = vec![0xcc; 0x80];
        let mut put = |at: u32, code: &[u8]| {
            bytes[(at - START) as usize..][..code.len()].copy_from_slice(code);
        };
        for function in [OUTSIDE, TINY, WRAPPER] {
            put(stub(function), &branch(&[0xff, 0x25], stub(function), slot(function)));
            put(site(function), &branch(&[0xe8], site(function), stub(function)));
        }
        put(DEFINITIONS[TINY], &[&TINY_BODY[..], &[x86::RET]].concat());
        put(DEFINITIONS[WRAPPER], &branch(&[0xe9], DEFINITIONS[WRAPPER], stub(OUTSIDE)));
        bytes
    }

    fn plan_file() -> Vec<u8> {
        let shortcuts =
            [Shortcut::None, Shortcut::Inline(Body::new(TINY_BODY, 5)), Shortcut::Forward(0)];
        let routes = [OUTSIDE, TINY, WRAPPER].map(|function| Route {
            slot: slot(function),
            stub: stub(function),
            sites: 1,
            definition: DEFINITIONS[function],
            shortcut: shortcuts[function],
            ..Route::default()
        });
        Draft { routes: &routes, sites: &[OUTSIDE, TINY, WRAPPER].map(site), runs: &[] }.encode(&[])
    }

    /// The three call sites after patching, and how many were changed.
    fn patched(targets: [Target; 3]) -> ([Vec<u8>; 3], u64) {
        let (file, mut bytes) = (plan_file(), library());
        let plan = Plan::read(&file, &[]).unwrap();
        let mut code = Code { address: START, bytes: &mut bytes, keeps_entries: false };
        assert!(code.fits(&plan));
        let count = code.rewrite(&plan, &targets);
        ([OUTSIDE, TINY, WRAPPER].map(|function| code.from(site(function))[..5].to_vec()), count)
    }

    fn call(function: usize, to: u32) -> Vec<u8> {
        branch(&[0xe8], site(function), to)
    }

    #[test]
    fn shortcuts_are_taken_into_the_librarys_own_functions() {
        let (sites, count) =
            patched([0x9000, DEFINITIONS[TINY].into(), DEFINITIONS[WRAPPER].into()]);
        assert_eq!(sites, [call(OUTSIDE, 0x9000), TINY_BODY.into(), call(WRAPPER, 0x9000)]);
        assert_eq!(count, 3);
    }

    #[test]
    fn interposed_functions_are_called() {
        let (sites, _) = patched([0x9000, 0xa000, 0xb000]);
        assert_eq!(sites, [call(OUTSIDE, 0x9000), call(TINY, 0xa000), call(WRAPPER, 0xb000)]);
    }

    #[test]
    fn unknown_and_distant_targets_keep_their_stubs() {
        let wrapper = DEFINITIONS[WRAPPER];
        for distant in [1 << 32, -(1 << 31), Target::MIN] {
            let (sites, count) = patched([distant, 0, wrapper.into()]);
            let kept = [OUTSIDE, TINY].map(|function| call(function, stub(function)));
            assert_eq!((&sites[..2], &sites[2], count), (&kept[..], &call(WRAPPER, wrapper), 1));
        }
    }

    #[test]
    fn a_change_to_any_byte_that_matters_is_noticed() {
        let file = plan_file();
        let plan = Plan::read(&file, &[]).unwrap();
        for (offset, byte) in library().into_iter().enumerate() {
            let mut bytes = library();
            bytes[offset] ^= 0x40;
            let fits = Code { address: START, bytes: &mut bytes, keeps_entries: false }.fits(&plan);
            assert_eq!(fits, byte == 0xcc, "offset {offset:#x}");
        }
    }
}
