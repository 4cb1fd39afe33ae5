//! Processes, as libproc shows them.

use std::ffi::{OsString, c_int};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::runner::os::Usage;
use crate::runner::os::tree::with_descendants;

/// A process's place among the others.
pub struct Entry {
    pub pid: u32,
    pub parent: u32,
    group: u32,
}

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// The program's file name.
    pub name: String,
    pub own: Usage,
    /// Of the children that it has waited for.
    pub reaped: Usage,
    footprint: u64,
}

impl Process {
    /// A process that we may not inspect gets zeros.
    fn of(&Entry { pid, parent, .. }: &Entry) -> Self {
        // SAFETY: zeros are valid for this C structure.
        let usage = usage_of(pid).unwrap_or(unsafe { std::mem::zeroed() });
        // SAFETY: that is the structure of this flavour.
        let task: Option<libc::proc_taskinfo> = unsafe { ask(pid, libc::PROC_PIDTASKINFO) };
        let faults = task.map_or(0, |task| u64::from(task.pti_faults as u32));
        let path = executable_of(pid).unwrap_or_default();
        Self {
            pid,
            parent,
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            own: Usage {
                user: seconds(usage.ri_user_time),
                system: seconds(usage.ri_system_time),
                minor_faults: faults.saturating_sub(usage.ri_pageins),
                major_faults: usage.ri_pageins,
            },
            reaped: Usage {
                user: seconds(usage.ri_child_user_time),
                system: seconds(usage.ri_child_system_time),
                minor_faults: 0,
                major_faults: usage.ri_child_pageins,
            },
            footprint: usage.ri_phys_footprint,
        }
    }

    pub fn program(&self) -> Option<String> {
        Some(self.name.clone()).filter(|name| !name.is_empty())
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.own.seconds()
    }

    pub fn resident_bytes(&self) -> u64 {
        self.footprint
    }

    /// Its physical footprint, which leaves out pages that files back.
    pub fn memory(&self) -> u64 {
        self.footprint
    }
}

/// The living members of a process group, and their descendants in other groups.
pub fn of_group(group: u32) -> Vec<Process> {
    let is_in_group = |entry: &Entry| entry.group == group;
    let tree = with_descendants(everyone(), is_in_group, |entry| (entry.pid, entry.parent));
    tree.iter().map(Process::of).collect()
}

/// Every living process.
pub fn everyone() -> Vec<Entry> {
    // SAFETY: the first call only counts, and the second writes within the buffer.
    let pids = unsafe {
        let room = libc::proc_listallpids(std::ptr::null_mut(), 0).max(0) as usize + 256;
        let mut pids = vec![0u32; room];
        let bytes = size_of_val(&pids[..]) as c_int;
        let count = libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes);
        pids.truncate(count.max(0) as usize);
        pids
    };
    let describe = |pid| {
        // SAFETY: that is the structure of this flavour, which may be asked of any user's process.
        let info: libc::proc_bsdshortinfo = unsafe { ask(pid, libc::PROC_PIDT_SHORTBSDINFO) }?;
        let entry = Entry { pid, parent: info.pbsi_ppid, group: info.pbsi_pgid };
        (info.pbsi_status != libc::SZOMB).then_some(entry)
    };
    pids.into_iter().filter_map(describe).collect()
}

/// # Safety
/// `T` is the plain C structure that `proc_pidinfo` fills for `flavour`.
unsafe fn ask<T>(pid: u32, flavour: c_int) -> Option<T> {
    let (mut answer, size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as c_int);
    // SAFETY: the kernel writes within the structure, and says whether it filled it.
    unsafe {
        let written =
            libc::proc_pidinfo(pid as c_int, flavour, 0, answer.as_mut_ptr().cast(), size);
        (written == size).then(|| answer.assume_init())
    }
}

pub fn usage_of(pid: u32) -> Option<libc::rusage_info_v2> {
    let mut usage = MaybeUninit::<libc::rusage_info_v2>::zeroed();
    // SAFETY: the call takes the structure's own address, although its declaration suggests not.
    unsafe {
        let failure =
            libc::proc_pid_rusage(pid as c_int, libc::RUSAGE_INFO_V2, usage.as_mut_ptr().cast());
        (failure == 0).then(|| usage.assume_init())
    }
}

fn executable_of(pid: u32) -> Option<PathBuf> {
    let mut path = vec![0; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the kernel writes within the buffer.
    let length =
        unsafe { libc::proc_pidpath(pid as c_int, path.as_mut_ptr().cast(), path.len() as u32) };
    path.truncate(length.max(0) as usize);
    (length > 0).then(|| OsString::from_vec(path).into())
}

/// libproc counts in Mach ticks, which are nanoseconds only on Intel.
fn seconds(ticks: u64) -> f64 {
    unsafe extern "C" {
        safe fn mach_timebase_info(fraction: &mut [u32; 2]) -> c_int;
    }
    let mut fraction = [1, 1];
    mach_timebase_info(&mut fraction);
    ticks as f64 * f64::from(fraction[0]) / f64::from(fraction[1]) / 1e9
}
