//! Whether the machine and the process's control group have a core and memory to spare.

use crate::protocol::boost::Outcome;
use crate::protocol::residency::{kib_field, leading_number};
use crate::shim::os::sys;
use crate::shim::os::text::Text;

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
    let groups = sys::read_file(c"/proc/self/cgroup", &mut buffer).unwrap_or_default();
    let own = groups.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"0::"));
    // A limit can sit on any group above ours.
    core::iter::successors(own.or(Some(b"")), |path| {
        path.get(..path.iter().rposition(|&byte| byte == b'/')?)
    })
    .try_for_each(|path| check_group(core::str::from_utf8(path).unwrap_or("")))
}

fn check_group(path: &str) -> Result<(), Outcome> {
    let numbers = |file: &str| {
        let mut buffer = [0; 48];
        let path = Text::<300>::of(format_args!("/sys/fs/cgroup{path}/{file}"));
        let mut words = sys::read_file(path.as_c_str(), &mut buffer)
            .unwrap_or_default()
            .split(|&byte| byte == b' ');
        [(); 2].map(|()| words.next().and_then(leading_number))
    };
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
