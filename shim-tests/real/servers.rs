//! Servers, which fork workers and outlive the command that starts them.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Mode, maps_mimalloc, maps_of};
use crate::support::postgres::{Cluster, Server, eventually};
use crate::support::{Run, command, scratch, source};

/// Runs pgbench with a fixed seed. The sums do not depend on how its clients interleave.
fn bank_balances(server: &Server) -> String {
    server.client("pgbench").args(["--initialize", "--quiet"]).succeeds();
    let load = ["--client=4", "--jobs=1", "--transactions=25", "--random-seed=7", "--connect"];
    server.client("pgbench").args(load).succeeds().prints("processed: 100/100");
    server.sql(
        "select sum(abalance), (select sum(delta) from pgbench_history), \
         md5(string_agg(row_to_json(a)::text, '' order by abalance, aid)) from pgbench_accounts a",
    )
}

#[test]
#[ignore = "needs postgresql"]
fn postgresql_with_pgbench() {
    let cluster = Cluster::create("UTF8");
    let on_glibc = bank_balances(&cluster.start(&["env"]));
    for (way, through_pg_ctl) in Mode::ALL.into_iter().zip([false, true, false]) {
        let prefix = way.prefix();
        let server =
            if through_pg_ctl { cluster.start_with_pg_ctl(prefix) } else { cluster.start(prefix) };
        assert_eq!(bank_balances(&server), on_glibc, "{way:?}");
        let maps = server.sql(
            "select count(distinct aid) from pgbench_accounts; \
             select pg_read_file('/proc/self/maps')",
        );
        assert!(maps_mimalloc(&maps), "{way:?}\n{maps}");
        let log = server.stop();
        assert!(!log.contains("terminated by signal"), "{log}");
        way.check_counted(cluster.folder(), "postgres", 2);
    }
}

struct Nginx {
    folder: TempDir,
    address: SocketAddr,
    launcher: Child,
}

impl Nginx {
    fn start(prefix: &[&str]) -> Self {
        let folder = scratch();
        let path = folder.path();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let settings = fs::read_to_string(source("real/inputs/nginx.conf")).unwrap();
        fs::write(path.join("nginx.conf"), settings.replace("ADDRESS", &address.to_string()))
            .unwrap();
        fs::write(path.join("page.html"), "<p>plain words</p>\n".repeat(5000)).unwrap();
        let launcher = command(prefix[0])
            .args(&prefix[1..])
            .args(["/usr/sbin/nginx", "-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(path)
            .current_dir(path)
            .stderr(File::create(path.join("log")).unwrap())
            .spawn()
            .unwrap();
        let mut nginx = Self { folder, address, launcher };
        eventually(|| nginx.master().is_some() || nginx.launcher.try_wait().unwrap().is_some());
        assert!(nginx.master().is_some(), "{}", nginx.log());
        nginx
    }

    fn get(&self, path: &str) -> Vec<u8> {
        let mut connection = TcpStream::connect(self.address).unwrap();
        write!(connection, "GET {path} HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n").unwrap();
        let mut response = Vec::new();
        connection.read_to_end(&mut response).unwrap();
        assert!(response.starts_with(b"HTTP/1.1 200"), "{}", self.log());
        let headers = response.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
        response.split_off(headers + 4)
    }

    /// The process that answers a request.
    fn worker(&self) -> String {
        String::from_utf8(self.get("/pid")).unwrap()
    }

    fn master(&self) -> Option<Pid> {
        let file = fs::read_to_string(self.folder.path().join("nginx.pid")).ok()?;
        Pid::from_raw(file.trim().parse().ok()?)
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    fn stop(&mut self) -> bool {
        let _ =
            kill_process(self.master().unwrap_or(Pid::from_child(&self.launcher)), Signal::TERM);
        self.launcher.wait().unwrap().success()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        if let Ok(None) = self.launcher.try_wait() {
            self.stop();
        }
    }
}

#[test]
#[ignore = "needs nginx and root"]
fn nginx_with_unprivileged_workers() {
    let on_glibc = Nginx::start(&["env"]).get("/page.html");
    for way in Mode::ALL {
        let mut nginx = Nginx::start(way.prefix());
        for _generation in 0..2 {
            assert!((0..30).all(|_| nginx.get("/page.html") == on_glibc), "{way:?}");
            let worker = nginx.worker();
            assert_ne!(fs::metadata(format!("/proc/{worker}")).unwrap().uid(), 0);
            assert!(maps_mimalloc(&maps_of(&worker)), "{way:?}");
            kill_process(nginx.master().unwrap(), Signal::HUP).unwrap();
            assert!(eventually(|| fs::metadata(format!("/proc/{worker}")).is_err()));
        }
        assert!(nginx.stop() && !nginx.log().contains("[alert]"), "{way:?}\n{}", nginx.log());
        way.check_counted(nginx.folder.path(), "nginx", 2);
    }
}
