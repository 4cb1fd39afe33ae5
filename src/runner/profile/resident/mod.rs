//! Following the resident memory of a session's processes from outside, so that an idle process
//! is seen too.

mod smaps;
mod split;
mod unexplained;

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::time::Duration;

use rustix::thread::futex;
use rustix::time::{ClockId, clock_gettime};

use self::split::Split;
use self::unexplained::Unexplained;
use super::recording::Runtime;
use super::recording::resident::Reading;
use crate::protocol::profile::clock::Clock;
use crate::protocol::profile::{Frame, View};
use crate::protocol::session::Process;
use crate::runner::os::proc;
use crate::runner::session::{Session, members};

/// Reading takes at most about this fraction of one core.
const DUTY: u32 = 50;
/// Of a process whose memory stands still, only one reading in this many is taken.
const READINGS_WHILE_STILL: u32 = 8;
const MOST_READINGS: usize = 256;

/// What has been seen of one record's process.
#[derive(Default)]
pub struct History {
    /// In our namespace. None until the process has been found.
    pub pid: Option<u32>,
    has_searched: bool,
    /// Its anonymous and live bytes at the latest reading, and the readings left out since.
    glimpse: [u64; 2],
    skipped: u32,
    readings: Vec<Reading>,
    peak: Reading,
    pub latest_by_bin: Option<HashMap<u32, u64>>,
    pub peak_by_bin: Option<HashMap<u32, u64>>,
    pub runtime: Option<Runtime>,
    /// The first working folders of a Node.
    pub folders: BTreeSet<PathBuf>,
    pub has_second_libc: bool,
}

impl History {
    fn add(&mut self, Split { reading, by_bin }: Split) {
        if reading.total() >= self.peak.total() {
            (self.peak, self.peak_by_bin) = (reading, by_bin.clone());
        }
        self.latest_by_bin = by_bin;
        if self.readings.len() >= MOST_READINGS {
            let span = reading.time_ns.saturating_sub(self.readings[0].time_ns);
            let step = 2 * span / MOST_READINGS as u64 + 1;
            self.readings.dedup_by_key(|it| it.time_ns / step);
        }
        self.readings.push(reading);
    }

    /// Whether a reading would show the same as the last, to within a hundredth. This costs far less.
    fn stands_still(&mut self, anonymous: u64, live: u64) -> bool {
        let now = [anonymous, live];
        let is_near = |(now, then): (&u64, u64)| now.abs_diff(then) < anonymous / 100;
        self.skipped += 1;
        if self.skipped >= READINGS_WHILE_STILL || !now.iter().zip(self.glimpse).all(is_near) {
            (self.glimpse, self.skipped) = (now, 0);
        }
        self.skipped > 0
    }

    fn note_code(&mut self, folder: &Path, areas: &[smaps::Area]) {
        let code = || areas.iter().filter(|it| it.permissions == "r-xp").map(|it| it.file_name());
        self.runtime = code().find_map(|name| match name.split('.').next()? {
            "node" | "nodejs" | "libnode" => Some(Runtime::Node),
            "libjvm" => Some(Runtime::Java),
            _ => None,
        });
        if self.runtime == Some(Runtime::Node) && self.folders.len() < 4 {
            self.folders.extend(folder.join("cwd").read_link());
        }
        // Advice or a patch can split a library's code, but the pieces touch.
        let libc: Vec<_> =
            areas.iter().filter(|it| it.permissions == "r-xp" && it.is_libc()).collect();
        self.has_second_libc |=
            libc.windows(2).any(|pair| pair[0].range.end != pair[1].range.start);
    }

    /// They include the first, the largest and the last.
    pub fn readings(&self) -> Vec<Reading> {
        let mut all = self.readings.clone();
        if let Err(place @ 1..) = all.binary_search_by_key(&self.peak.time_ns, |it| it.time_ns) {
            all.insert(place, self.peak);
        }
        all
    }
}

pub struct ResidentWatch<'a> {
    session: &'a Session,
    tables: View<'a>,
    unexplained: Unexplained,
    clock: Clock,
    /// By the index of the record.
    histories: Vec<History>,
    /// The records whose processes have not been seen to end.
    running: Vec<usize>,
    rounds: u32,
}

impl<'a> ResidentWatch<'a> {
    pub fn new(session: &'a Session, tables: View<'a>, clock: Clock) -> Self {
        Self {
            session,
            tables,
            unexplained: Unexplained::default(),
            clock,
            histories: Vec::new(),
            running: Vec::new(),
            rounds: 0,
        }
    }

    pub fn history(&self, index: usize) -> Option<&History> {
        self.histories.get(index)
    }

    pub fn is_running(&self, index: usize) -> bool {
        self.running.contains(&index)
    }

    pub fn histories(&self) -> impl Iterator<Item = (usize, &History)> {
        self.histories.iter().enumerate()
    }

    /// Returns how long to wait before doing it again, if that many sessions do the same.
    pub fn post_unexplained(&mut self, sessions: u32) -> Duration {
        let before = cpu_time();
        for &index in &self.running {
            let tables =
                self.tables.processes.get(index).filter(|it| it.has_script.load(Relaxed) != 0);
            if let Some((tables, pid)) = tables.zip(self.histories[index].pid) {
                self.unexplained.look(index, pid, &self.session.view().processes[index], tables);
            }
        }
        self.unexplained.pause().max(cpu_time().saturating_sub(before) * DUTY * sessions)
    }

    /// Returns how long to wait before reading again, if that many sessions do the same.
    pub fn read_changed(&mut self, sessions: u32) -> Duration {
        let before = cpu_time();
        self.read_if(|record, history| {
            let live = record.live_bytes.load(Relaxed).max(0) as u64;
            let anonymous = history.pid.and_then(unexplained::anonymous_bytes);
            anonymous.is_none_or(|anonymous| !history.stands_still(anonymous, live))
        });
        self.rounds = (self.rounds + 1).min(50);
        (Duration::from_millis(4) * self.rounds)
            .max(cpu_time().saturating_sub(before) * DUTY * sessions)
    }

    pub fn read_all(&mut self) {
        self.read_if(|_, _| true);
    }

    /// Reads the processes that are waiting for it as they exit, and lets them go.
    pub fn read_exiting(&mut self) {
        let records = self.session.view().processes;
        for index in self.read_if(|record, _| record.awaits_reading.load(SeqCst) != 0) {
            self.running.retain(|&other| other != index);
            records[index].awaits_reading.store(0, SeqCst);
            let _ = futex::wake(&records[index].awaits_reading, futex::Flags::empty(), 1);
        }
    }

    /// Returns the records that were wanted.
    fn read_if(&mut self, is_wanted: impl Fn(&Process, &mut History) -> bool) -> Vec<usize> {
        let view = self.session.view();
        let (records, known) = (view.processes, self.histories.len());
        let claimed = view.claimed_processes().len().max(known);
        self.running.extend(known..claimed);
        self.histories.resize_with(claimed, History::default);
        let own_pid = |index: usize| records[index].pid.load(Acquire);
        // After an exec or the reuse of a PID, the last record is the running one.
        let latest: HashMap<_, _> = self.running.iter().map(|&it| (own_pid(it), it)).collect();
        self.running.retain(|&it| own_pid(it) == 0 || latest.get(&own_pid(it)) == Some(&it));

        let is_due = |&index: &usize| {
            own_pid(index) != 0 && is_wanted(&records[index], &mut self.histories[index])
        };
        let wanted: Vec<_> = self.running.iter().copied().filter(is_due).collect();
        let mut outer_pids = None;
        for &index in &wanted {
            let found = self.histories[index].pid;
            let has_exited = records[index].exited.load(Relaxed) != 0
                && records[index].awaits_reading.load(Relaxed) == 0;
            let mut is_running = self.read(index, found.unwrap_or(own_pid(index)));
            // In a PID namespace, a process knows itself by another number.
            let has_searched = std::mem::replace(&mut self.histories[index].has_searched, true);
            if self.histories[index].pid.is_none() && !has_exited && !has_searched {
                let pids = outer_pids.get_or_insert_with(|| self.outer_pids());
                is_running |= pids.get(&own_pid(index)).is_some_and(|&pid| self.read(index, pid));
            }
            if !is_running {
                self.running.retain(|&other| other != index);
            }
        }
        wanted
    }

    fn outer_pids(&self) -> HashMap<u32, u32> {
        let members = members::by_session().ok().and_then(|mut all| all.remove(&self.session.id()));
        let inner = |pid| Some((members::describe(pid)?.own_pid, pid));
        members.iter().flatten().filter_map(|member| inner(member.pid)).collect()
    }

    /// Returns whether that process is in the session, or may be.
    fn read(&mut self, index: usize, pid: u32) -> bool {
        let (folder, text) = match proc::memory_file(pid, "smaps") {
            Ok(found) => found,
            Err(error) => return error.kind() == ErrorKind::PermissionDenied,
        };
        let text = String::from_utf8_lossy(&text);
        let (areas, id) = (smaps::parse(&text), self.session.id());
        if pid == std::process::id()
            || !areas.iter().any(|area| area.inode == id && area.name.starts_with("/memfd:"))
        {
            return false;
        }
        self.histories[index].pid = Some(pid);
        // The list breaks off if the process ends meanwhile.
        if areas.iter().any(|area| area.name == "[stack]") {
            let record = &self.session.view().processes[index];
            let mut split =
                split::split(&folder, &areas, record, |bin| is_allocators(self.tables, bin));
            split.reading.time_ns = self.clock.now();
            self.histories[index].add(split);
            self.histories[index].note_code(&folder, &areas);
        }
        true
    }
}

fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Whether an allocator behind the shim made a bin's mappings, to carve `malloc`'s blocks from them.
pub fn is_allocators(tables: View, bin: u32) -> bool {
    let caller = || {
        let first = tables.bins.get(bin as usize)?.first_frame.load(Relaxed);
        let module = tables
            .modules
            .get(Frame(tables.frames.get(first as usize)?.load(Relaxed)).module()?)?;
        let path = module.path.iter().take(module.path_length.load(Acquire) as usize);
        Some(
            String::from_utf8_lossy(&path.map(|byte| byte.load(Relaxed)).collect::<Vec<_>>())
                .into_owned(),
        )
    };
    caller().is_some_and(|path| smaps::is_allocator(&path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_that_stands_still_is_read_less_often() {
        let readings = |figures: fn(u64) -> (u64, u64)| {
            let mut history = History::default();
            (0..80).map(figures).filter(|it| !history.stands_still(it.0, it.1)).count()
        };
        assert_eq!(readings(|turn| (10_000 + turn % 2 * 50, 5000)), 10);
        assert_eq!(readings(|turn| (10_000 + turn * 500, 5000)), 80);
        assert_eq!(readings(|turn| (10_000, turn * 100)), 80);
    }

    #[test]
    fn a_long_history_stays_short_and_keeps_its_ends_and_its_peak() {
        let mut history = History::default();
        for time_ns in 1..=100_000 {
            let live_bytes = if time_ns == 777 { 900 } else { 10 };
            let reading = Reading { time_ns, live_bytes, ..Reading::default() };
            history.add(Split { reading, by_bin: None });
        }
        let times: Vec<_> = history.readings().iter().map(|it| it.time_ns).collect();
        assert!(times.len() <= MOST_READINGS + 1 && times.is_sorted() && times.contains(&777));
        assert_eq!((times[0], times[times.len() - 1]), (1, 100_000));
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] < 3000), "{times:?}");
    }
}
