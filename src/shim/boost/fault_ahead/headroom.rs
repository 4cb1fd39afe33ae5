//! Whether the machine and the process's control group have a core and memory to spare.

use crate::protocol::boost::Outcome;
use crate::protocol::residency::kib_field;
use crate::shim::os::control_group::{self, Group};
use crate::shim::os::sys;

const LEAST_SPARE_BYTES: u64 = 256 << 20;

#[inline(never)]
pub fn check() -> Result<(), Outcome> {
    let mut buffer = [0; 256];
    if sys::allowed_cpus() < 2 {
        return Err(Outcome::OneCpu);
    }
    let status = sys::read_file(c"/proc/meminfo", &mut buffer).unwrap_or_default();
    if kib_field(status, b"MemAvailable:").is_some_and(|spare| spare < LEAST_SPARE_BYTES) {
        return Err(Outcome::MemoryTight);
    }
    control_group::groups("", &mut buffer).try_for_each(check_group)
}

fn check_group(group: Group) -> Result<(), Outcome> {
    let numbers = |file: &str| group.numbers(format_args!("{file}"));
    if let [Some(quota), Some(period)] = numbers("cpu.max")
        && quota <= period
    {
        return Err(Outcome::OneCpu);
    }
    let limit = ["memory.max", "memory.high"].into_iter().filter_map(|file| numbers(file)[0]).min();
    match limit.map(|limit| limit.saturating_sub(numbers("memory.current")[0].unwrap_or(0))) {
        Some(..LEAST_SPARE_BYTES) => Err(Outcome::MemoryTight),
        _ => Ok(()),
    }
}
