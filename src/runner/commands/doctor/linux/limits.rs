//! A process's limits on memory, and what the shim does under them.

use serde::Serialize;

use super::field;
use crate::protocol::window::SHARE_OF_LIMIT;
use crate::runner::base::units::Bytes;
use crate::runner::inspect::Finding;
use crate::runner::inspect::Severity::{Info, Warning};

/// What mimalloc maps when it starts.
const FIRST_MAPPING: u64 = 64 << 20;

/// Soft limits; none means unlimited.
#[derive(Serialize)]
pub struct Limits {
    address_space_bytes: Option<u64>,
    data_bytes: Option<u64>,
    locked_bytes: Option<u64>,
}

impl Limits {
    /// Reads the text of /proc/PID/limits.
    pub fn parse(text: &str) -> Self {
        let soft = |label| field(text, label)?.split_whitespace().next()?.parse().ok();
        Self {
            address_space_bytes: soft("Max address space"),
            data_bytes: soft("Max data size"),
            locked_bytes: soft("Max locked memory"),
        }
    }

    /// A warning for each limit that holds mimalloc back.
    pub fn on_heap(&self) -> Vec<Finding> {
        let limits = [
            ("address-space-limit", "address space", 'v', self.address_space_bytes),
            ("data-limit", "data", 'd', self.data_bytes),
        ];
        let finding = |(id, what, flag, limit): (_, _, _, Option<u64>)| {
            let effect = match limit? / SHARE_OF_LIMIT {
                ..FIRST_MAPPING => "programs stay on glibc's heap".to_owned(),
                share => {
                    format!("mimalloc stops growing at {} and glibc serves the rest", Bytes(share))
                }
            };
            let cause = format!("{what} is limited to {}, so {effect}", Bytes(limit?));
            Some(Warning.finding(id, cause, format!("to lift the limit: ulimit -{flag} unlimited")))
        };
        limits.into_iter().filter_map(finding).collect()
    }

    pub fn on_locking(&self) -> Option<Finding> {
        let limit = Bytes(self.locked_bytes?);
        Some(Info.finding(
            "locked-memory-limit",
            format!("locked memory is limited to {limit}; a program that calls mlockall needs a few MiB more under the shim"),
            "to lift the limit for this shell: sudo prlimit --memlock=unlimited --pid $$",
        ))
    }
}
