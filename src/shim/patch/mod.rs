//! The boosts that change a program's code as it loads.

#[cfg(target_arch = "x86_64")]
mod code;
#[cfg(target_arch = "x86_64")]
mod direct_calls;
#[cfg(target_arch = "x86_64")]
mod pg_json;

use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::settings::Settings;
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
