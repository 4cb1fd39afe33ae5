//! programs/service.c, running beside a test.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

use super::{functions, list};
use crate::support::postgres::eventually;
use crate::support::{mishim, preloaded, program};

pub struct Service {
    pub launcher: Child,
    output: BufReader<ChildStdout>,
    pub pid: u32,
}

pub fn path() -> PathBuf {
    program("service")
}

impl Service {
    pub fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut launcher, mut line) = (command.spawn().unwrap(), String::new());
        let mut output = BufReader::new(launcher.stdout.take().unwrap());
        output.read_line(&mut line).unwrap();
        Self { launcher, output, pid: line.trim().parse().unwrap() }
    }

    pub fn preloaded(kind: &str) -> Self {
        Self::start(preloaded(path()).arg(kind))
    }

    pub fn profiled(file: &Path, options: &[&str], kind: &str) -> Self {
        let mut runner = mishim(["profile", "-o"]);
        Self::start(runner.arg(file).args(options).arg("--").arg(path()).arg(kind))
    }

    #[track_caller]
    pub fn order(&mut self, order: char) {
        assert_eq!(self.answer(order), "done\n");
    }

    pub fn answer(&mut self, order: char) -> String {
        self.launcher.stdin.as_ref().unwrap().write_all(&[order as u8]).unwrap();
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    /// In bytes, by its label in /proc/PID/status.
    pub fn size(&self, label: &str) -> u64 {
        let sizes = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        let mut words = sizes.split_whitespace().skip_while(|&word| word != label);
        words.nth(1).unwrap().parse::<u64>().unwrap() << 10
    }

    /// Asserts that it has come to no harm.
    #[track_caller]
    pub fn ends_well(mut self) {
        let status = self.launcher.wait().unwrap();
        assert!(status.success(), "{status}");
    }

    pub fn maps(&self) -> String {
        fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap()
    }

    pub fn is_in_session(&self) -> bool {
        self.maps().contains("mishim-session")
    }

    /// The library's mailbox: its address and first words.
    pub fn mailbox(&self) -> (u64, Vec<u64>) {
        let maps = self.maps();
        let line =
            maps.lines().find(|it| it.contains(" rw-p ") && it.contains("libmishim")).unwrap();
        let mut bounds = line.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16).unwrap());
        let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
        let mut data = vec![0; (end - start) as usize];
        let memory = File::open(format!("/proc/{}/mem", self.pid)).unwrap();
        memory.read_exact_at(&mut data, start).unwrap();
        let place = data.windows(14).position(|it| it == b"mishim mailbox").unwrap();
        let words = data[place..].as_chunks().0.iter().take(6);
        (start + place as u64, words.map(|&word| u64::from_le_bytes(word)).collect())
    }

    /// Waits until it neither counts nor polls, and has given back the session and its descriptor.
    #[track_caller]
    pub fn returns_to_normal(&self) {
        let is_normal = || !self.is_in_session() && self.mailbox().1[4..] == [0, 0];
        assert!(eventually(is_normal), "{:?}\n{}", self.mailbox(), self.maps());
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid)).unwrap().flatten();
        let mut targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
        assert!(!targets.any(|target| target.to_string_lossy().contains("mishim-session")));
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.launcher.wait();
    }
}

/// The live bytes of the stacks that end in `function`.
pub fn live_in(report: &Value, function: &str) -> u64 {
    let sites = list(&report["sites"]).iter().filter(|site| functions(site)[0] == function);
    sites.map(|site| site["live"]["bytes"].as_u64().unwrap()).sum()
}
