//! Getting hold of the files that name a program's code, while it runs. By its end they may have
//! been deleted or replaced.

mod exports;
pub mod perf_map;

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::thread;

use rustix::thread::futex::{self, Flags, Timespec};

use super::recording::kept::{self, Kept};
use super::recording::{self, code::hexadecimal};
use crate::protocol::profile::{Module, View};
use crate::runner::os::signals::Blocked;

/// A process under a seccomp filter wakes nobody.
const LOOK_ANYWAY: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// Opens each module's file as soon as a process has a frame in it, for as long as `work` takes.
/// They are taken from process `pid` if that is given, since a PID namespace hides the right one.
pub fn keep_during<T>(view: View, pid: Option<u32>, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let started = {
            let _inherited = Blocked::all();
            thread::Builder::new().spawn_scoped(scope, || watch(view, pid, &done))
        };
        view.header.modules_watched.store(started.is_ok().into(), Relaxed);
        let _stop = Stop { view, done: &done };
        work()
    })
}

struct Stop<'a> {
    view: View<'a>,
    done: &'a AtomicBool,
}

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.done.store(true, SeqCst);
        self.view.header.modules_published.fetch_add(1, SeqCst);
        let _ = futex::wake(&self.view.header.modules_published, Flags::empty(), u32::MAX >> 1);
    }
}

fn watch(view: View, pid: Option<u32>, done: &AtomicBool) {
    let header = view.header;
    loop {
        let published = header.modules_published.load(SeqCst);
        let is_last = done.load(SeqCst);
        header.modules_watched.store((!is_last).into(), Relaxed);
        for module in modules(view).filter(|module| module.opened.load(Relaxed) == 0) {
            let kept = keep(module, pid);
            module.opened.store(1, Release);
            let _ = futex::wake(&module.opened, Flags::empty(), 1);
            recording::read_ahead(kept);
        }
        if is_last {
            return;
        }
        let _ =
            futex::wait(&header.modules_published, Flags::empty(), published, Some(&LOOK_ANYWAY));
    }
}

/// For a reader that was not there from the start: takes what the processes still have.
pub fn keep_all(view: View) {
    modules(view).for_each(|module| _ = keep(module, None));
}

fn modules(view: View<'_>) -> impl Iterator<Item = &Module> {
    let claimed = view.modules.iter().take(view.header.modules_claimed.load(Relaxed) as usize);
    claimed.filter(|module| module.path_length.load(Acquire) != 0)
}

fn keep(module: &Module, pid: Option<u32>) -> recording::Module {
    let bytes = |stored: &[std::sync::atomic::AtomicU8], length: u32| -> Vec<u8> {
        stored.iter().take(length as usize).map(|byte| byte.load(Relaxed)).collect()
    };
    let path = bytes(&module.path, module.path_length.load(Acquire));
    let path = String::from_utf8_lossy(&path);
    let build_id = bytes(&module.build_id, module.build_id_length.load(Relaxed));
    let process = PathBuf::from(format!("/proc/{}", pid.unwrap_or(module.pid.load(Relaxed))));
    kept::add(&path, &build_id, || {
        from_process(&process, module.address.load(Relaxed))
            .or_else(|| open(Path::new(&*path)).map(Kept::File))
    });
    recording::Module { path: path.into(), build_id: hexadecimal(&build_id), ..Default::default() }
}

fn from_process(process: &Path, address: u64) -> Option<Kept> {
    let maps = fs::read(process.join("maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let (range, path) = maps.lines().find_map(|line| {
        let range = line.split(' ').next()?;
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).ok());
        let (start, end) = (start?, end?);
        let path = &line[line.find('/').filter(|_| (start..end).contains(&address))?..];
        Some((format!("{start:x}-{end:x}"), path))
    })?;
    if !path.ends_with(" (deleted)") {
        let in_container = || open(&process.join("root").join(&path[1..]));
        return in_container().or_else(|| open(Path::new(path))).map(Kept::File);
    }
    // Only root may open what is in map_files.
    let links = [process.join("exe"), process.join("map_files").join(range)];
    let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    (links.into_iter().chain(descriptors.map(|entry| entry.path())))
        .filter(|link| fs::read_link(link).is_ok_and(|target| target == Path::new(path)))
        .find_map(|link| open(&link).map(Kept::File))
        .or_else(|| {
            exports::read(&File::open(process.join("mem")).ok()?, address).map(Kept::Exports)
        })
}

/// The path comes from another process, and could name a pipe or a device.
fn open(path: &Path) -> Option<File> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}
