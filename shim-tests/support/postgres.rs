//! A temporary PostgreSQL cluster that listens only on a Unix socket.
//!
//! PostgreSQL refuses to run as root, so for root the server, and the command in front of it, run
//! as `postgres` or `nobody`.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{RUNNER, Run, command, is_root, scratch};

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The programs of Debian's newest version, which it keeps off the search path.
pub fn programs() -> Option<PathBuf> {
    let installed = (10..40).rev().map(|major| format!("/usr/lib/postgresql/{major}/bin"));
    installed.map(PathBuf::from).find(|folder| folder.join("initdb").exists())
}

/// One of PostgreSQL's programs, from Debian's newest version or else from `PATH`.
pub fn tool(name: &str) -> PathBuf {
    programs().unwrap_or_default().join(name)
}

pub struct Cluster {
    folder: TempDir,
    /// The user and group to run as, if not our own.
    pub owner: Option<(u32, u32)>,
}

impl Cluster {
    /// `encoding` is a name that `initdb` knows, such as `UTF8` or `LATIN1`.
    pub fn create(encoding: &str) -> Self {
        let cluster = Self { folder: scratch(), owner: is_root().then(unprivileged_user) };
        if let Some((user, group)) = cluster.owner {
            chown(cluster.folder(), Some(user), Some(group)).unwrap();
        }
        cluster
            .as_owner(tool("initdb"))
            .args(["--no-sync", "--auth=trust", "--username=postgres", "--locale=C"])
            .args(["--encoding", encoding])
            .succeeds();
        let socket = format!("unix_socket_directories = '{}'", cluster.folder().display());
        for line in ["listen_addresses = ''", &socket, "fsync = off", "shared_buffers = 32MB"] {
            cluster.configure(line);
        }
        cluster
    }

    /// Adds a line to postgresql.conf.
    pub fn configure(&self, line: &str) {
        let file = self.data().join("postgresql.conf");
        fs::write(&file, fs::read_to_string(&file).unwrap() + line + "\n").unwrap();
    }

    /// A folder in which the server's user can write, for the runner's output files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs `PREFIX... postgres`, and waits until it takes connections.
    pub fn start(&self, prefix: &[impl AsRef<OsStr>]) -> Server<'_> {
        self.launch(prefix, &[tool("postgres").into()])
    }

    /// Runs `PREFIX... pg_ctl start`, and waits until the server takes connections.
    pub fn start_with_pg_ctl(&self, prefix: &[impl AsRef<OsStr>]) -> Server<'_> {
        let server = self.launch(prefix, &[tool("pg_ctl").into(), "start".into()]);
        // pg_ctl fails if the server is stopped before it has seen it ready.
        assert!(eventually(|| server.log().contains("server started")), "{}", server.log());
        server
    }

    /// A command run by the server's user. [`RUNNER`] stands for a copy that this user can reach.
    pub fn as_owner(&self, program: impl AsRef<OsStr>) -> Command {
        let program = program.as_ref();
        let mut command =
            if program == RUNNER { command(self.reachable_runner()) } else { command(program) };
        command.current_dir(self.folder()).stdin(Stdio::null()).env("LC_ALL", "C");
        for name in ["XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "PGOPTIONS", "PGHOSTADDR", "PGSERVICE"] {
            command.env_remove(name);
        }
        command.envs(self.variables());
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    /// What points the server and its clients to this cluster.
    pub fn variables(&self) -> Vec<(&'static str, PathBuf)> {
        vec![
            ("HOME", self.folder().into()),
            ("PGHOST", self.folder().into()),
            ("PGDATA", self.data()),
            ("PGUSER", "postgres".into()),
            ("PGDATABASE", "postgres".into()),
            ("PGPORT", "5432".into()),
        ]
    }

    fn launch(&self, prefix: &[impl AsRef<OsStr>], program: &[OsString]) -> Server<'_> {
        let mut words = prefix.iter().map(AsRef::as_ref).chain(program.iter().map(AsRef::as_ref));
        let log = File::create(self.folder().join("log")).unwrap();
        let mut launcher = self.as_owner(words.next().unwrap());
        launcher.args(words).stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = Server { cluster: self, launcher: launcher.spawn().unwrap() };
        let ready = eventually(|| {
            let failed = server.launcher.try_wait().unwrap().is_some_and(|end| !end.success());
            assert!(!failed, "{launcher:?} failed\n{}", server.log());
            server.client("pg_isready").finishes().status.success()
        });
        assert!(ready, "PostgreSQL did not start\n{}", server.log());
        server
    }

    fn reachable_runner(&self) -> PathBuf {
        let copy = self.folder().join("mishim");
        if !copy.exists() && fs::hard_link(RUNNER, &copy).is_err() {
            // In a process of its own, or a child forked by another test could keep the file busy.
            command("install").args(["-m", "755", RUNNER]).arg(&copy).succeeds();
        }
        copy
    }

    fn data(&self) -> PathBuf {
        self.folder().join("data")
    }
}

/// A running server, which stops when it is dropped.
pub struct Server<'a> {
    cluster: &'a Cluster,
    launcher: Child,
}

impl Server<'_> {
    /// A client such as `psql` or `pgbench`, set to connect to this server.
    pub fn client(&self, name: &str) -> Command {
        self.cluster.as_owner(tool(name))
    }

    /// The rows that `query` returns, one to a line.
    pub fn sql(&self, query: &str) -> String {
        let mut psql = self.client("psql");
        psql.env("PGCLIENTENCODING", "UTF8").args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", query]);
        psql.succeeds().stdout.trim_end().to_owned()
    }

    /// The postmaster's process, while it runs.
    pub fn pid(&self) -> Option<i32> {
        let file = fs::read_to_string(self.cluster.data().join("postmaster.pid")).ok()?;
        file.lines().next()?.parse().ok()
    }

    /// All that the server and the command in front of it have written.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.cluster.folder().join("log")).unwrap()).into_owned()
    }

    /// Stops the server, checks that the command in front of it succeeded, and returns the log.
    pub fn stop(mut self) -> String {
        let status = self.shut_down(Signal::INT);
        assert!(status.is_some_and(|status| status.success()), "{status:?}\n{}", self.log());
        self.log()
    }

    fn shut_down(&mut self, signal: Signal) -> Option<ExitStatus> {
        if let Some(postmaster) = self.pid().and_then(Pid::from_raw)
            && kill_process(postmaster, signal).is_ok()
        {
            eventually(|| self.pid().is_none());
        }
        eventually(|| !matches!(self.launcher.try_wait(), Ok(None)));
        self.launcher.try_wait().ok()?
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        if self.shut_down(Signal::QUIT).is_none() {
            let _ = self.launcher.kill();
            let _ = self.launcher.wait();
        }
    }
}

/// Polls until `done` holds, and says whether it came to.
pub fn eventually(mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + TIME_LIMIT;
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        sleep(Duration::from_millis(25));
    }
    true
}

fn unprivileged_user() -> (u32, u32) {
    let id = |flag, name| command("id").args([flag, name]).finishes().stdout.trim().parse().ok();
    let ids = |name| Some((id("-u", name)?, id("-g", name)?));
    ids("postgres").or_else(|| ids("nobody")).expect("neither postgres nor nobody is a user")
}
