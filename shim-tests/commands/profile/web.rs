//! A web server under `mishim profile`, on a Unix socket in a folder of its own.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::input;
use crate::support::postgres::eventually;
use crate::support::{Run, command, mishim, scratch};

pub struct WebServer {
    runner: Child,
    folder: TempDir,
}

impl WebServer {
    /// `server` finds `app` in its folder, and listens on `socket` there.
    pub fn start(app: &str, server: &str) -> Self {
        let folder = scratch();
        fs::copy(input(app), folder.path().join(app)).unwrap();
        let mut runner = mishim(["profile", "-o", "end", "--"]);
        runner.args(server.split(' ')).stdout(Stdio::null()).stderr(Stdio::null());
        let server = Self { runner: runner.current_dir(&folder).spawn().unwrap(), folder };
        assert!(eventually(|| server.folder.path().join("socket").exists()));
        server
    }

    /// Each request has a connection of its own, so that the workers share them.
    pub fn serve(&self, requests: usize) {
        let mut curl = command("curl");
        curl.args(["-fsS", "--noproxy", "*", "-H", "Connection: close", "--unix-socket", "socket"]);
        curl.arg(format!("http://localhost/orders?[1-{requests}]"));
        curl.current_dir(&self.folder).stdout(Stdio::null()).succeeds();
    }

    pub fn snapshot(&self, name: &str) -> PathBuf {
        super::snapshot(self.runner.id(), &self.folder, name)
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.runner), Signal::TERM);
        let _ = self.runner.wait();
    }
}
