//! `--listen`, with plain clients and with the tools that it is for.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::service::{self, Service};
use crate::support::postgres::eventually;
use crate::support::{Run, command, mishim, scratch};

/// Ends with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Starts a server on a port that the kernel picks, and reads the address from what it says.
fn start(server: &mut Command, folder: &TempDir, before_address: &str) -> (Running, SocketAddr) {
    let log = tempfile::NamedTempFile::new_in(folder).unwrap().keep().unwrap();
    let running = Running(server.current_dir(folder).stderr(log.0).spawn().unwrap());
    let address = || {
        let said = fs::read_to_string(&log.1).unwrap();
        said.split_once(before_address)?.1.split(['/', '\n', ' ']).next()?.parse().ok()
    };
    assert!(
        eventually(|| address().is_some()),
        "{:?}",
        File::open(&log.1).map(std::io::read_to_string)
    );
    (running, address().unwrap())
}

/// The service ends when its input closes.
fn profiled(folder: &TempDir) -> (Running, SocketAddr) {
    let mut runner = mishim(["profile", "--listen=0", "--service=shop", "-o", "end", "--"]);
    runner
        .arg(service::path())
        .args(["leak", "secret"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let (mut running, address) = start(&mut runner, folder, "http://");
    BufReader::new(running.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    (running, address)
}

fn ask(address: SocketAddr, request: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
    // A request that is refused may be cut off.
    let _ = write!(stream, "{request} HTTP/1.0\r\n\r\n");
    let _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into_owned()
}

fn figure(page: &str, series: &str) -> u64 {
    let line = page.lines().find(|line| line.starts_with(series));
    line.unwrap_or_else(|| panic!("{page}")).rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn pages_are_read_only_bounded_and_never_held_up() {
    let folder = scratch();
    let (_running, address) = profiled(&folder);
    assert!(address.ip().is_loopback());
    let mut stuck: Vec<_> = (0..100).map(|_| TcpStream::connect(address).unwrap()).collect();
    stuck.iter_mut().for_each(|stream| _ = stream.write(b"GET /met"));

    let page = ask(address, "GET /metrics");
    assert!(figure(&page, "mishim_service_pss_bytes{service=\"shop\"}") > 16_000_000);
    assert!(figure(&page, "mishim_live_bytes{") > 16_000_000 && !page.contains("secret"));
    for (request, status) in [
        ("GET /debug/pprof/heap?seconds=1", "200"),
        ("POST /metrics", "405"),
        ("GET /end", "404"),
        (&format!("GET /{}", "x".repeat(9000)), "431"),
    ] {
        let answer = ask(address, request);
        assert_eq!(answer.split(' ').nth(1), Some(status), "{answer}");
    }
    // Even the latest of them is let go.
    assert!(stuck.pop().unwrap().read_to_end(&mut Vec::new()).is_ok());
    let mut again = mishim(["profile", "--listen", &address.to_string(), "true"]);
    again.current_dir(&folder).exits_with(125).says("cannot listen on");
}

#[test]
fn top_serves_one_tree() {
    let folder = scratch();
    let counted =
        || Service::start(mishim(["run", "--stats", "--"]).arg(service::path()).arg("steady"));
    let (chosen, _other) = (counted(), counted());
    let mut top = mishim(["top", "--listen=0", "--pid", &chosen.launcher.id().to_string()]);
    let (_running, address) = start(&mut top, &folder, "http://");
    let page = ask(address, "GET /metrics");
    assert_eq!(figure(&page, "mishim_processes "), 1);
    assert!(figure(&page, &format!("mishim_pss_bytes{{pid=\"{}\"", chosen.pid)) > 16_000_000);

    let uncounted = Service::preloaded("idle");
    mishim(["top", "--once", "--pid", &uncounted.pid.to_string()])
        .succeeds()
        .prints("setup --stats");
}

#[test]
#[ignore = "needs go"]
fn pprof_reads_the_heap_from_its_url() {
    let folder = scratch();
    let (_running, address) = profiled(&folder);
    let mut pprof = command("go");
    pprof.args(["tool", "pprof", "-top", &format!("http://{address}/debug/pprof/heap")]);
    pprof.env("PPROF_TMPDIR", folder.path()).succeeds().prints("inuse_space").prints("fill_cache");
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_the_service() {
    let folder = scratch();
    let (_running, address) = profiled(&folder);
    let jobs = format!(
        "scrape_configs: [{{job_name: mishim, scrape_interval: 1s, static_configs: [{{targets: ['{address}']}}]}}]"
    );
    fs::write(folder.path().join("jobs.yml"), jobs).unwrap();
    let mut prometheus = command("prometheus");
    prometheus.args([
        "--config.file=jobs.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let (_prometheus, address) = start(&mut prometheus, &folder, "msg=\"Listening on\" address=");
    let query = || ask(address, "GET /api/v1/query?query=mishim_service_pss_bytes%3E16000000");
    assert!(eventually(|| query().contains(r#""service":"shop""#)), "{}", query());
}
