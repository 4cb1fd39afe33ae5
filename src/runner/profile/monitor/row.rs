//! What is known of one process. The names of these fields are the keys of the JSON.

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    pub pid: u32,
    pub parent: u32,
    pub program: String,
    pub command: String,
    pub heap: &'static str,
    pub allocations: u64,
    pub reallocations: u64,
    pub frees: u64,
    pub bytes_requested: u64,
    pub live_bytes: u64,
    pub peak_live_bytes: u64,
    /// None unless mimalloc has served the process.
    pub free_resident_bytes: Option<u64>,
    pub returned_bytes: Option<u64>,
    /// None until the process has been seen twice.
    pub allocations_per_second: Option<u64>,
    pub bytes_per_second: Option<u64>,
    /// How far the live bytes have moved since the process was first seen. None until the second time.
    pub live_growth_bytes: Option<i64>,
    /// The same for the resident memory that no file backs, which includes a runtime's own heap.
    pub resident_growth_bytes: Option<i64>,
    /// None if the system will not say.
    pub pss_bytes: Option<u64>,
    pub resident_bytes: Option<u64>,
    pub anonymous_bytes: Option<u64>,
    pub huge_bytes: Option<u64>,
    /// None without the profiler.
    pub sites: Option<Vec<TopSite>>,
}

impl Row {
    /// The more alarming of the two.
    pub fn growth_bytes(&self) -> Option<i64> {
        self.live_growth_bytes.max(self.resident_growth_bytes.filter(|&bytes| bytes > 0))
    }
}

/// A function that asks for memory. The errors are half of the 95% interval.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TopSite {
    pub function: String,
    /// For as long as all its stacks agree.
    pub callers: Vec<String>,
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub allocated_bytes_error: u64,
    pub live_bytes: u64,
    pub live_bytes_error: u64,
    /// Since the process's sites were first read. None that first time.
    pub live_growth_bytes: Option<i64>,
    pub live_growth_bytes_error: Option<u64>,
}
