//! The counters on standard error at exit, for a process that has no runner to print them.

use core::ffi::c_void;
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU64};

use super::counters;
use crate::protocol::readable::{Bytes, Count};
use crate::protocol::session::{COMMAND_BYTES, HeapState, Process, class_limit, thread_summary};
use crate::protocol::settings::{ZONE_MODEL_LABEL, ZoneModel};
#[cfg(target_os = "linux")]
use crate::shim::loader::glibc::before_exit_handlers;
#[cfg(target_os = "macos")]
use crate::shim::os::sys::before_exit_handlers;
use crate::shim::os::text::{Printable, Text};
use crate::shim::os::{sandbox, sys};
use crate::shim::session::record;

/// Which file standard error was at load.
static IDENTITY: AtomicU64 = AtomicU64::new(0);
static DESCRIPTOR: AtomicI32 = AtomicI32::new(libc::STDERR_FILENO);

/// Call this at load, before counting starts.
pub fn arrange() {
    IDENTITY.store(sys::identity(libc::STDERR_FILENO).unwrap_or(0), Relaxed);
}

/// Many programs close standard error in an `atexit` handler, and thread destructors run earlier.
/// This allocates.
pub fn outlast_closing() {
    before_exit_handlers(keep_standard_error);
}

extern "C" fn keep_standard_error(_: *mut c_void) {
    if let Some(Ok(copy)) = sandbox::unless_filtered(|| sys::duplicate(libc::STDERR_FILENO)) {
        DESCRIPTOR.store(copy, Relaxed);
    }
    // libc is about to free its note of this handler.
    counters::skip_next_call();
}

pub fn print() {
    let descriptor = DESCRIPTOR.load(Relaxed);
    // A daemon may have put one of its data files on that descriptor.
    let is_same_file =
        sandbox::unless_filtered(|| sys::identity(descriptor) == Some(IDENTITY.load(Relaxed)));
    if let (Some(record), Some(true)) = (record::own(), is_same_file) {
        sys::write_all(descriptor, describe(record).as_bytes());
    }
}

fn describe(record: &Process) -> Text<2048> {
    let command: [u8; COMMAND_BYTES] = record.command.each_ref().map(|byte| byte.load(Relaxed));
    let command = Printable(command.split(|&byte| byte == 0).next().unwrap_or_default());
    let mut text =
        Text::of(format_args!("mishim: process {}: {command}\n", record.pid.load(Relaxed)));
    let mut line =
        |label: &str, value: core::fmt::Arguments| _ = writeln!(text, "  {label:<17}{value}");
    match HeapState::from_code(record.heap.load(Relaxed)) {
        _ if record.shadowed.load(Relaxed) != 0 => {
            line("heap", format_args!("another malloc comes before the shim's"))
        }
        Some(HeapState::Mimalloc) | None => line("heap", format_args!("mimalloc")),
        Some(state) => line("heap", format_args!("system, because {}", state.reason())),
    }
    let route = ZoneModel::from_code(record.zone_model.load(Relaxed));
    if let Some(route) = route.filter(|&route| route != ZoneModel::Off) {
        line("zone model", format_args!("{} ({ZONE_MODEL_LABEL})", route.name()));
    }
    let tally = counters::tally();
    line("allocations", format_args!("{}", Count(tally.allocations())));
    line("reallocations", format_args!("{}", Count(tally.reallocations)));
    line("frees", format_args!("{}", Count(tally.frees)));
    line("bytes requested", format_args!("{}", Bytes(tally.bytes_requested)));
    line(
        "live bytes",
        format_args!(
            "{} at the end, {} at the peak",
            Bytes(tally.live_bytes(record)),
            Bytes(tally.peak_live_bytes(record))
        ),
    );
    if cfg!(target_os = "linux") && record.used_mimalloc.load(Relaxed) != 0 {
        let [free, returned] =
            [&record.free_resident_bytes, &record.returned_bytes].map(|it| Bytes(it.load(Relaxed)));
        line("free bytes", format_args!("{free} still resident at the end"));
        line("returned bytes", format_args!("{returned} given back to the kernel"));
        let has_run = record.ran_thread.load(Relaxed) != 0;
        line("thread", format_args!("{}", thread_summary(has_run)));
    }
    let (resident, huge) =
        (record.final_anonymous_bytes.load(Relaxed), record.final_huge_bytes.load(Relaxed));
    if resident > 0 {
        line(
            "huge pages",
            format_args!("{} of {} private memory at the end", Bytes(huge), Bytes(resident)),
        );
    }
    if let uncounted @ 1.. = record.threads_without_slot.load(Relaxed) {
        line("not counted", format_args!("{uncounted} threads past the limit"));
    }
    for (class, &count) in tally.size_classes.iter().enumerate().filter(|&(_, &count)| count > 0) {
        let label = match class_limit(class) {
            Some(limit) => Text::<24>::of(format_args!("up to {}", Bytes(limit))),
            None => Text::of(format_args!("larger")),
        };
        line(
            core::str::from_utf8(label.as_bytes()).unwrap_or_default(),
            format_args!("{}", Count(count)),
        );
    }
    text
}
