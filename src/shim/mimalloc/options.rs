//! mimalloc's options. They may be read and set before it starts.

use core::ffi::{CStr, c_char, c_int, c_long};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr};

use crate::protocol::boost::FOR_BUILTIN_MIMALLOC;
use crate::protocol::mimalloc_options::{self, NAMES};
use crate::protocol::settings::{HugePages, Settings};
use crate::shim::os::environment::{Environment, is_privileged};

unsafe extern "C" {
    safe fn mi_option_get(option: c_int) -> c_long;
    safe fn mi_option_set(option: c_int, value: c_long);
    safe fn mi_option_set_default(option: c_int, value: c_long);
    fn _mi_options_init();
}

/// mimalloc's `environ`. It is empty except at load, because by the time mimalloc starts another
/// thread could be changing the real one.
#[unsafe(export_name = "mishim_environ")]
static ENVIRON: AtomicPtr<*const c_char> = AtomicPtr::new(NO_VARIABLES.as_ptr().cast());
static NO_VARIABLES: AtomicPtr<c_char> = AtomicPtr::new(core::ptr::null_mut());

static HAS_PURGE_DELAY: AtomicBool = AtomicBool::new(false);

/// One of mimalloc's options, by its number.
#[derive(Clone, Copy)]
pub struct OptionId(c_int);

impl OptionId {
    const fn named(name: &str) -> Option<Self> {
        let mut number = 0;
        while number < NAMES.len() {
            if NAMES[number].eq_ignore_ascii_case(name) {
                return Some(Self(number as c_int));
            }
            number += 1;
        }
        None
    }

    pub fn get(self) -> c_long {
        mi_option_get(self.0)
    }

    pub fn set(self, value: c_long) {
        mi_option_set(self.0, value);
    }

    /// Sets it unless the user has.
    pub fn prefer(self, value: c_long) {
        mi_option_set_default(self.0, value);
    }
}

/// Declares a constant for each option. A misspelt name fails the build.
macro_rules! options {
    ($($name:ident)*) => {$(
        pub const $name: OptionId = OptionId::named(stringify!($name)).expect("mimalloc has no such option");
    )*};
}

options! {
    ALLOW_LARGE_OS_PAGES ALLOW_THP ARENA_PURGE_MULT DISALLOW_ARENA_ALLOC MAX_VABITS
    PAGE_RECLAIM_ON_FREE PURGE_DELAY RESERVE_HUGE_OS_PAGES RESERVE_OS_MEMORY SHOW_STATS
    USE_NUMA_NODES VERBOSE
}

pub fn ask_for_statistics() -> bool {
    SHOW_STATS.get() != 0 || VERBOSE.get() != 0
}

/// The milliseconds after which the user wants free memory to go back, if any were chosen.
/// `usize::MAX` is never.
pub fn chosen_purge_delay() -> Option<usize> {
    HAS_PURGE_DELAY.load(Relaxed).then(|| {
        let [delay, factor] = [PURGE_DELAY, ARENA_PURGE_MULT].map(|it| usize::try_from(it.get()));
        delay.and_then(|delay| Ok(delay.saturating_mul(factor?))).unwrap_or(usize::MAX)
    })
}

/// Call this just before mimalloc starts, where its pages come from the shim.
pub fn leave_memory_to_shim() {
    DISALLOW_ARENA_ALLOC.set(0);
    RESERVE_OS_MEMORY.set(0);
    // Only mimalloc's own arenas are placed by node, and counting nodes takes a call for each.
    USE_NUMA_NODES.prefer(1);
    // A thread that inherits blocks adopts some of their pages, and then frees without atomics.
    PAGE_RECLAIM_ON_FREE.prefer(1);
}

/// Applies `MIMALLOC_*` variables and then the `mimalloc` setting. Returns the huge-page mode,
/// which those can imply.
pub fn read(environment: Environment, settings: &Settings) -> HugePages {
    // Some options make mimalloc print addresses, which a privileged program must keep to itself.
    if is_privileged() {
        return settings.huge_pages;
    }
    // No user would choose this, so it shows whether one has chosen the usual delay.
    const UNCHOSEN: c_long = c_long::MIN;
    const USUAL_DELAY: c_long = 1000;
    if settings.mimalloc.is_empty() && own_variables(environment).next().is_none() {
        return settings.huge_pages;
    }
    PURGE_DELAY.prefer(UNCHOSEN);
    read_variables(environment);
    for option in mimalloc_options::parse(settings.mimalloc).flatten() {
        let kib = (option.value.max(0) as u64).div_ceil(1024) as i64;
        let value = if option.is_held_in_kib() { kib } else { option.value };
        OptionId::named(option.name).inspect(|id| id.set(value));
    }
    HAS_PURGE_DELAY.store(PURGE_DELAY.get() != UNCHOSEN || ARENA_PURGE_MULT.get() != 4, Relaxed);
    if PURGE_DELAY.get() == UNCHOSEN {
        PURGE_DELAY.set(USUAL_DELAY);
    }
    let implied = take_huge_page_options();
    if settings.huge_pages == HugePages::Auto { implied } else { settings.huge_pages }
}

fn own_variables(environment: Environment<'_>) -> impl Iterator<Item = &CStr> {
    let ours = environment.variables().filter(|entry| {
        entry
            .to_bytes()
            .first_chunk::<9>()
            .is_some_and(|prefix| prefix.eq_ignore_ascii_case(b"MIMALLOC_"))
    });
    // That spelling is the builtin-pages boost's, for a program's own mimalloc.
    ours.filter(|entry| {
        entry.to_bytes().strip_prefix(b"MIMALLOC_LARGE_OS_PAGES=")
            != Some(FOR_BUILTIN_MIMALLOC.as_bytes())
    })
}

fn read_variables(environment: Environment) {
    let mut list = [core::ptr::null(); 2 * NAMES.len()];
    let slots = list.split_last_mut().map_or(&mut [][..], |(_end, slots)| slots);
    slots
        .iter_mut()
        .zip(own_variables(environment))
        .for_each(|(slot, entry)| *slot = entry.as_ptr());
    let empty = ENVIRON.swap(list.as_mut_ptr(), Relaxed);
    // SAFETY: the list ends with a null pointer, and mimalloc keeps only the values.
    unsafe { _mi_options_init() };
    ENVIRON.store(empty, Relaxed);
}

/// Takes over the options that ask for huge pages, since the shim places all memory itself.
fn take_huge_page_options() -> HugePages {
    let take = |option: OptionId, neutral| {
        let value = option.get();
        option.set(neutral);
        value
    };
    let gigantic = take(RESERVE_HUGE_OS_PAGES, 0) > 0;
    let large = take(ALLOW_LARGE_OS_PAGES, 0) != 0;
    // At zero mimalloc would switch them off for the process and all its descendants.
    let forbidden = ALLOW_THP.get() == 0 && take(ALLOW_THP, 1) == 0;
    match (gigantic, large, forbidden) {
        (true, ..) => HugePages::Hugetlb1G,
        (_, true, _) => HugePages::Hugetlb,
        (.., true) => HugePages::Never,
        _ => HugePages::Auto,
    }
}
