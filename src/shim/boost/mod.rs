//! Speed-ups beyond the allocator. Two change a program's code as it loads, and two follow the page
//! manager.

#[cfg(target_arch = "x86_64")]
mod code;
#[cfg(target_arch = "x86_64")]
mod direct_calls;
mod fault_ahead;
#[cfg(target_arch = "x86_64")]
mod pg_json;
pub mod runtime_heaps;

use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::settings::{BackgroundThread, Settings};
use crate::shim::memory::observer::{self, Observer};
use crate::shim::os::environment::Environment;
use crate::shim::session::record;

/// What a boost that patches code has done, or why it was skipped.
type Attempt = Result<Patched, Outcome>;
type Patcher = fn(Environment) -> Attempt;

#[derive(Clone, Copy, Default)]
struct Patched {
    places: u64,
    private_bytes: u64,
}

#[cfg(target_arch = "x86_64")]
const PATCHERS: [(Boost, Patcher); 2] =
    [(Boost::DirectCalls, direct_calls::apply), (Boost::PgJson, pg_json::apply)];
#[cfg(not(target_arch = "x86_64"))]
const PATCHERS: [(Boost, Patcher); 2] = [
    (Boost::DirectCalls, |_| Err(Outcome::WrongProcessor)),
    (Boost::PgJson, |_| Err(Outcome::WrongProcessor)),
];

static OBSERVER: Observer = Observer {
    entered_range: fault_ahead::heap_grew,
    mapped_block: runtime_heaps::watch,
    before_mapped_block_changes: runtime_heaps::before_block,
    before_limit: || runtime_heaps::stop(Outcome::Limited),
    thread_began: runtime_heaps::begin_thread,
    // Faulting ahead is the more urgent, and its pause is zero while it has more to do.
    take_turn: |is_last| match fault_ahead::take_turn(is_last) {
        Some(0) => Some(0),
        pause => pause.into_iter().chain(runtime_heaps::take_turn(is_last)).min(),
    },
};

/// Call this at load. Returns what `background-thread` comes to with these boosts.
pub fn prepare(settings: &Settings) -> BackgroundThread {
    let faults_ahead = settings.boosts.contains(Boost::FaultAhead);
    if faults_ahead || settings.boosts.contains(Boost::RuntimeHeaps) {
        observer::set(&OBSERVER);
    }
    match settings.background_thread {
        BackgroundThread::Off if faults_ahead => {
            record::boost(Boost::FaultAhead, Outcome::NoThread, 0, 0);
            BackgroundThread::Off
        }
        _ if faults_ahead => {
            fault_ahead::enable();
            BackgroundThread::On
        }
        chosen => chosen,
    }
}

pub fn apply_at_load(environment: Environment, settings: &Settings) {
    for (boost, apply) in PATCHERS {
        if settings.boosts.contains(boost) {
            match apply(environment) {
                Ok(done) => record::boost(boost, Outcome::Applied, done.places, done.private_bytes),
                Err(outcome) => record::boost(boost, outcome, 0, 0),
            }
        }
    }
}

pub fn at_exit() {
    #[cfg(target_arch = "x86_64")]
    direct_calls::lifetimes::at_exit();
}
