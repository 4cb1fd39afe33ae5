//! Applies the runner's plans, turning calls through the PLT and the GOT into direct ones.

mod binding;
pub mod lifetimes;
mod plans;
mod rewrite;

use core::ops::ControlFlow;

use binding::Scope;
use plans::Folder;
use rewrite::{Code, Target};

use super::code::{self, Mapping, SingleThreaded, Unlocked};
use super::{Attempt, Patched};
use crate::protocol::boost::Outcome;
use crate::protocol::plan::{FOLDER_VARIABLE, Header, PAGE_BYTES, Plan, cost};
use crate::shim::loader::elf::{self, Object};
use crate::shim::loader::hooks;
use crate::shim::os::environment::Environment;
use crate::shim::os::sys;

const DT_DEPAUDIT: usize = 0x6fff_fefb;
const DT_AUDIT: usize = 0x6fff_fefc;

pub fn apply(environment: Environment) -> Attempt {
    let folder = environment.file_variable(FOLDER_VARIABLE).ok_or(Outcome::NoPlanFolder)?;
    let program = measure_program(environment)?;
    let mut patcher =
        Patcher { environment, folder: Folder(folder), program, brief_runs: None, alone: None };
    let mut total = Err(Outcome::NotWorthwhile);
    elf::each_object(|library| {
        if is_candidate(&library, program) {
            total = combine(total, patcher.patch(&library));
        }
        ControlFlow::Continue(())
    });
    total.inspect(|_| hooks::watch_free())
}

/// Any success stands. Failing that, the first reason that the user could do something about.
fn combine(so_far: Attempt, next: Attempt) -> Attempt {
    match (so_far, next) {
        (Ok(one), Ok(other)) => Ok(Patched {
            places: one.places + other.places,
            private_bytes: one.private_bytes + other.private_bytes,
        }),
        (Err(Outcome::NotWorthwhile), _) | (Err(_), Ok(_)) => next,
        _ => so_far,
    }
}

/// Sizes up the program, unless something asked to see its calls.
fn measure_program(environment: Environment) -> Result<cost::Program, Outcome> {
    // A loader that was run as a command may have been given `--audit`.
    let mut audited = sys::auxiliary(libc::AT_BASE) == 0
        || sets_any(environment, &[b"LD_AUDIT=", b"LD_PROFILE="]);
    let mut code_bytes = 0;
    elf::each_object(|object| {
        if object.path.is_empty() {
            audited |= object.dynamic().any(|[tag, _]| tag == DT_AUDIT || tag == DT_DEPAUDIT);
        }
        // UCX may hook calls through the GOT.
        let file = object.path.to_bytes().rsplit(|&byte| byte == b'/').next();
        audited |= file.is_some_and(|file| file.starts_with(b"libucm."));
        code_bytes += own_code_bytes(&object).unwrap_or(0);
        ControlFlow::Continue(())
    });
    if audited { Err(Outcome::Audited) } else { Ok(cost::Program { code_bytes }) }
}

fn sets_any(environment: Environment, prefixes: &[&[u8]]) -> bool {
    environment
        .variables()
        .any(|it| prefixes.iter().any(|prefix| it.to_bytes().starts_with(prefix)))
}

fn own_code_bytes(object: &Object) -> Option<u64> {
    let is_own = !cost::is_runtime(object.path.to_bytes()) && !object.is_shim();
    code::segment(object).filter(|_| is_own).map(|segment| segment.p_memsz)
}

/// The executable is none: the kernel maps it too far from the libraries for a direct call.
fn is_candidate(object: &Object, program: cost::Program) -> bool {
    !object.path.is_empty()
        && own_code_bytes(object).is_some_and(|bytes| program.considers(bytes))
        && !serves_the_shim(object)
}

/// Whether the object holds a function that the compiler may call at any point.
fn serves_the_shim(object: &Object) -> bool {
    let implicit = [libc::memcpy as *const (), libc::memset as _, libc::memcmp as _];
    implicit.iter().any(|&function| object.segment_at(function as usize).is_some())
}

struct Patcher<'a> {
    environment: Environment<'a>,
    folder: Folder<'a>,
    program: cost::Program,
    brief_runs: Option<u8>,
    /// Checked only when there is something to patch, since it takes longer than all else.
    alone: Option<Result<SingleThreaded, Outcome>>,
}

impl Patcher<'_> {
    fn patch(&mut self, library: &Object) -> Attempt {
        let build_id = library.build_id().ok_or(Outcome::NoBuildId)?;
        let attempt = self.folder.open(build_id).and_then(|file| {
            self.weigh(&file.header)?;
            file.with_plan(build_id, |plan| self.follow(plan, library))
        });
        if let Err(Outcome::NoPlan | Outcome::StalePlan | Outcome::UntrustedPlan) = attempt {
            self.folder.ask_for(build_id, library.path);
        }
        attempt
    }

    fn weigh(&mut self, plan: &Header) -> Result<(), Outcome> {
        if !self.program.gains_from(plan) {
            return Err(Outcome::NotWorthwhile);
        }
        if self.program.is_small() {
            return Ok(());
        }
        lifetimes::add_pages(plan.pages);
        let read =
            || elf::with_program(|it| Some(self.folder.brief_runs(it.build_id()?))).flatten();
        let brief_runs = *self.brief_runs.get_or_insert_with(|| read().unwrap_or(0));
        if brief_runs < cost::MAX_BRIEF_RUNS { Ok(()) } else { Err(Outcome::ShortLived) }
    }

    fn follow(&mut self, plan: &Plan, library: &Object) -> Attempt {
        let alone = (*self.alone.get_or_insert_with(SingleThreaded::check))?;
        // Constructors can load and unload libraries, and can point slots at hooks of their own.
        if !code::nothing_has_run() {
            return Err(Outcome::StartedLate);
        }
        let count = plan.header.routes as usize;
        let memory = Mapping::zeroed(count * size_of::<Target>()).map_err(|_| Outcome::Refused)?;
        // SAFETY: the mapping is ours, holds this many zeros, and outlives the slice.
        let targets = unsafe { core::slice::from_raw_parts_mut(memory.address as *mut _, count) };
        self.find_targets(plan, library, targets).ok_or(Outcome::StalePlan)?;
        let keeps_entries = may_patch_itself();
        // SAFETY: the program has not started, and `rewrite` calls nothing outside the shim.
        rewrite(unsafe { Unlocked::new(library, alone) }?, plan, targets, keeps_entries)
    }

    /// Fails if a slot of the plan lies outside the library.
    fn find_targets(&self, plan: &Plan, library: &Object, targets: &mut [Target]) -> Option<()> {
        let mut scope = None;
        for ((route, _), target) in plan.routes().zip(targets) {
            let slot = library.bias + route.slot as usize;
            library.segment_at(slot).filter(|_| slot.is_multiple_of(size_of::<usize>()))?;
            // SAFETY: the slot is an aligned word in one of the library's segments.
            let mut address = unsafe { (slot as *const usize).read() };
            if route.unbound != 0 && address == library.bias + route.unbound as usize {
                let scope = scope.get_or_insert_with(|| Scope::of(library, self.environment));
                address = scope.as_ref().and_then(|scope| scope.bind(&route)).unwrap_or(0);
            }
            if address != 0 {
                *target = address.wrapping_sub(library.bias) as Target;
            }
        }
        Some(())
    }
}

/// Mock and hook libraries overwrite a function's first bytes, and need `mprotect` for that.
fn may_patch_itself() -> bool {
    let mut found = false;
    elf::each_object(|object| {
        let own_symbols = own_code_bytes(&object).and_then(|_| object.symbols());
        found =
            own_symbols.is_some_and(|symbols| symbols.imports().any(|name| name == c"mprotect"));
        if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}

fn rewrite(
    mut unlocked: Unlocked,
    plan: &Plan,
    targets: &[Target],
    keeps_entries: bool,
) -> Attempt {
    // Before the check, which would map each page only for the copy to replace it.
    for run in plan.runs() {
        let start = run.address as usize;
        unlocked.prepare(start..start + run.pages as usize * PAGE_BYTES);
    }
    let mut code =
        Code { address: unlocked.address() as u32, bytes: unlocked.bytes(), keeps_entries };
    if !code.fits(plan) {
        return Err(Outcome::StalePlan);
    }
    let private_bytes = u64::from(plan.header.pages) * PAGE_BYTES as u64;
    Ok(Patched { places: code.rewrite(plan, targets), private_bytes })
}
