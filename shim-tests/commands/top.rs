//! `mishim top`. Other tests' processes show in it too, so each test looks only for its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::postgres::{Cluster, eventually};
use crate::support::{RUNNER, Run, command, mishim, preloaded, program, scratch};

/// programs/steady.c, running until this is dropped.
struct Steady {
    launcher: Child,
    pid: u32,
}

impl Steady {
    fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut launcher, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(launcher.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { launcher, pid: line.trim().parse().unwrap() }
    }

    fn counted() -> Self {
        Self::start(mishim(["run", "--stats", "--"]).arg(program("steady")))
    }
}

impl Drop for Steady {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.launcher.wait();
    }
}

fn rows_of(pid: u32) -> Vec<Value> {
    let json = mishim(["top", "--once", "--format", "json", "--interval", "0.2"]).succeeds().stdout;
    let all: Value = serde_json::from_str(&json).unwrap();
    all["processes"].as_array().unwrap().iter().filter(|row| row["pid"] == pid).cloned().collect()
}

/// Its one row, from a look during which it got to run.
fn busy_row(steady: &Steady) -> Value {
    let mut rows = Vec::new();
    let is_busy = eventually(|| {
        rows = rows_of(steady.pid);
        rows.len() != 1 || rows[0]["allocations_per_second"].as_u64() > Some(0)
    });
    assert!(is_busy && rows.len() == 1, "{rows:?}");
    let figure = |key| rows[0][key].as_f64().unwrap();
    assert!((figure("live_bytes") / f64::from(4 << 20) - 1.0).abs() < 0.05, "{rows:?}");
    assert!(figure("resident_bytes") > figure("live_bytes"), "{rows:?}");
    let mean_size = figure("bytes_per_second") / figure("allocations_per_second");
    assert!((mean_size - 1000.0).abs() < 50.0, "{rows:?}");
    rows.remove(0)
}

#[test]
fn a_counted_process_shows_while_it_runs() {
    let steady = Steady::counted();
    let row = busy_row(&steady);
    assert!(
        row["heap"] == "mimalloc" && row["program"] == "steady" && row["sites"].is_null(),
        "{row}"
    );
    mishim(["top", "--interval=0.1"])
        .succeeds()
        .prints("ALLOCS/S")
        .prints(&format!("\n{:>7} ", steady.pid));
    let pid = steady.pid;
    drop(steady);
    assert_eq!(rows_of(pid), [] as [Value; 0]);
}

#[test]
fn a_bare_preload_shows_only_with_counters() {
    busy_row(&Steady::start(preloaded(program("steady")).env("MISHIM_STATS", "1")));
    let uncounted = Steady::start(&mut preloaded(program("steady")));
    assert_eq!(rows_of(uncounted.pid), [] as [Value; 0]);
}

#[test]
fn a_daemon_shows_after_its_runner_has_gone() {
    let mut steady =
        Steady::start(mishim(["run", "--stats", "--"]).arg(program("steady")).arg("detach"));
    assert!(eventually(|| steady.launcher.try_wait().unwrap().is_some()));
    busy_row(&steady);
}

#[test]
fn a_profiled_process_shows_its_sites_after_an_exec() {
    let folder = scratch();
    let mut profile = mishim(["profile", "--exact", "-o", "saved", "--", "env"]);
    let steady = Steady::start(profile.arg(program("steady")).current_dir(&folder));
    let row = busy_row(&steady);
    let site = |name| row["sites"].as_array().unwrap().iter().find(|site| site["function"] == name);
    assert_eq!(site("hold").unwrap()["live_bytes"], 4 << 20, "{row}");
    assert_eq!(site("churn").unwrap()["callers"][0], "main", "{row}");
}

#[test]
fn prometheus_labels_stay_text_and_leave_arguments_out() {
    let folder = scratch();
    let (odd, file) = (folder.path().join("a\"b\\c\nd"), folder.path().join("mishim.prom"));
    std::os::unix::fs::symlink(program("steady"), &odd).unwrap();
    let steady = Steady::start(mishim(["run", "--stats", "--"]).arg(odd).arg("--password=secret"));
    mishim(["top", "--format", "prometheus", "-o"]).arg(&file).succeeds();
    let text = fs::read_to_string(file).unwrap();
    let series = format!(
        r#"mishim_live_bytes{{pid="{}",program="a\"b\\c d",service="a\"b\\c d"}} "#,
        steady.pid
    );
    let live = text.lines().find_map(|line| line.strip_prefix(&series)?.parse::<u64>().ok());
    assert!(live >= Some(4 << 20) && !text.contains("secret"), "{text}");
    assert!(text.contains("# TYPE mishim_allocations_total counter\n"), "{text}");
}

#[test]
fn an_impossible_interval_is_refused() {
    for seconds in ["0", "nan", "1e99", "soon"] {
        mishim(["top", "--interval", seconds]).exits_with(2).says("from 0.1 to 3600 seconds");
    }
}

/// A tmux server of the test's own, with one window.
struct Window(TempDir);

impl Window {
    fn open(shell_command: &mut Command) -> Self {
        let window = Self(scratch());
        let words = std::iter::once(shell_command.get_program()).chain(shell_command.get_args());
        window.tmux(&["new-session", "-d", "-x", "140", "-y", "200"]).args(words).succeeds();
        window
    }

    fn socket(&self) -> PathBuf {
        self.0.path().join("socket")
    }

    fn tmux(&self, arguments: &[&str]) -> Command {
        let mut tmux = command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.socket()).args(arguments);
        tmux
    }

    /// Presses `keys` in turn, over and over, until the window's text passes.
    #[track_caller]
    fn press_until(&self, keys: &[&str], passes: impl Fn(&str) -> bool) {
        let (mut text, mut keys) = (String::new(), keys.iter().cycle());
        let passed = eventually(|| {
            text = self.tmux(&["capture-pane", "-p"]).succeeds().stdout;
            if !passes(&text) {
                self.tmux(&["send-keys", keys.next().unwrap()]).succeeds();
            }
            passes(&text)
        });
        assert!(passed, "{text}");
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]).finishes();
    }
}

#[test]
#[ignore = "needs tmux and PostgreSQL"]
fn the_live_view_follows_postgresql_under_pgbench() {
    let cluster = Cluster::create("UTF8");
    let saved = cluster.folder().join("saved");
    let server = cluster.start(&[
        RUNNER,
        "profile",
        "--sample-bytes=4K",
        "-o",
        saved.to_str().unwrap(),
        "--",
    ]);
    server.client("pgbench").args(["-i", "-q"]).succeeds();
    let mut load = server.client("pgbench");
    load.args(["-S", "-T", "120", "-R", "200"]).stdout(Stdio::null()).stderr(Stdio::null());
    let mut load = load.spawn().unwrap();
    let query = "select pid from pg_stat_activity where query like 'SELECT abalance%'";
    assert!(eventually(|| !server.sql(query).is_empty()));
    let backend = server.sql(query);

    let script = "\"$0\" top --interval 0.2; echo left with $?; read line";
    let window = Window::open(command("sh").args(["-c", script, RUNNER]));
    let is_busy = |line: &str| {
        let cells: Vec<_> = line.split_whitespace().collect();
        cells.first() == Some(&&*backend)
            && !["0", "-"].contains(&cells[1])
            && line.contains("postgres: ")
    };
    window.press_until(&["Home"], |text| text.lines().any(is_busy));
    let sweep = [&["Down"; 40][..], &["Home"]].concat();
    window.press_until(&sweep, |text| {
        text.contains(&format!("Top sites of {backend},")) && text.contains(" ← ")
    });
    window.press_until(&["q"], |text| text.contains("left with 0") && !text.contains("ALLOCS/S"));
    load.kill().unwrap();
    load.wait().unwrap();
    server.stop();
}
