//! The boosts, and how the shim tells the runner what each one did.

use core::sync::atomic::{AtomicU8, AtomicU64};

use super::values::{Invalid, choice, list, parse_switch, same_word};

/// The value that `builtin-pages` gives MIMALLOC_LARGE_OS_PAGES. A program's own
/// mimalloc reads it as 1, and the shim takes exactly this spelling as unset.
pub const FOR_BUILTIN_MIMALLOC: &str = "01";

choice! {
    Boost {
        DirectCalls = "direct-calls",
        FaultAhead = "fault-ahead",
        BuiltinPages = "builtin-pages",
        PgJson = "pg-json",
        RuntimeHeaps = "runtime-heaps",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boosts(u8);

impl Boosts {
    pub const NONE: Self = Self(0);
    /// What a bare `--boost` takes.
    pub const USUAL: Self =
        Self::NONE.with(Boost::DirectCalls).with(Boost::FaultAhead).with(Boost::RuntimeHeaps);

    pub const fn with(self, boost: Boost) -> Self {
        Self(self.0 | 1 << boost as u8)
    }

    pub const fn contains(self, boost: Boost) -> bool {
        self.0 & 1 << boost as u8 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Boost> {
        Boost::ALL.iter().copied().filter(move |&boost| self.contains(boost))
    }

    /// Reads a list of names, in which `on` stands for the usual boosts.
    pub fn parse(text: &str) -> Result<Self, Invalid<'_>> {
        list(text).try_fold(Self::NONE, |chosen, entry| match parse_switch(entry) {
            Ok(true) => Ok(Self(chosen.0 | Self::USUAL.0)),
            Ok(false) => Ok(Self::NONE),
            Err(_) if same_word(entry, "none") => Ok(Self::NONE),
            Err(_) => Ok(chosen.with(Boost::parse(entry)?)),
        })
    }
}

choice! {
    /// What a boost did in one process, or why it was skipped.
    Outcome {
        NotAsked = "not-asked",
        Applied = "applied",
        WrongProcessor = "wrong-processor",
        Refused = "refused",
        Sandboxed = "sandboxed",
        HeapSmall = "heap-small",
        OneCpu = "one-cpu",
        MemoryTight = "memory-tight",
        NoHugePages = "no-huge-pages",
        OtherThreads = "other-threads",
        StartedLate = "started-late",
        Audited = "audited",
        NotWorthwhile = "not-worthwhile",
        ShortLived = "short-lived",
        NoBuildId = "no-build-id",
        NoPlanFolder = "no-plan-folder",
        NoPlan = "no-plan",
        StalePlan = "stale-plan",
        UntrustedPlan = "untrusted-plan",
        NotPostgres = "not-postgres",
        OtherServer = "other-server",
        NoDenseMappings = "no-dense-mappings",
        HugeAlready = "huge-already",
        Limited = "limited",
        OwnPaging = "own-paging",
        NoThread = "no-thread",
    }
}

impl Outcome {
    /// Completes "skipped: ...".
    pub fn reason(self) -> &'static str {
        match self {
            Self::NotAsked => "it was not asked for in this process",
            Self::Applied => "",
            Self::WrongProcessor => "it works only on x86-64",
            Self::Refused => "the system refused it",
            Self::Sandboxed => "the program installed a seccomp filter",
            Self::HeapSmall => "the heap stayed small or did not grow steadily",
            Self::OneCpu => "only one CPU is allowed",
            Self::MemoryTight => "memory is tight",
            Self::NoHugePages => "the heap is not on transparent huge pages",
            Self::OtherThreads => "another thread was already running",
            Self::StartedLate => "another library started before the shim",
            Self::Audited => "an audit library or UCX may be watching the calls",
            Self::NotWorthwhile => "no library would gain more than patching costs",
            Self::ShortLived => "the program's latest runs were too brief to repay patching",
            Self::NoBuildId => "a library has no build ID",
            Self::NoPlanFolder => "MISHIM_PLAN_DIR is not set",
            Self::NoPlan => "a library has no plan yet; the next run will have it",
            Self::StalePlan => "a plan is stale or damaged; the next run will have a new one",
            Self::UntrustedPlan => "a plan is unreadable, or another user could have written it",
            Self::NotPostgres => "the program is not a PostgreSQL server",
            Self::OtherServer => "the server is not the build that was recognised before launch",
            Self::NoDenseMappings => "the program mapped no dense heap of a kind that it can serve",
            Self::HugeAlready => "the kernel gives huge pages to all memory",
            Self::Limited => "the program's address space is limited, or its memory is locked",
            Self::OwnPaging => "the program handles its own page faults",
            Self::NoThread => "background-thread is off",
        }
    }
}

/// A boost's entry in a process's record.
#[repr(C)]
pub struct BoostReport {
    /// An [`Outcome`].
    pub outcome: AtomicU8,
    /// How much it did, in its own unit: calls patched, bytes faulted in.
    pub amount: AtomicU64,
    /// Memory that it cost.
    pub private_bytes: AtomicU64,
}
