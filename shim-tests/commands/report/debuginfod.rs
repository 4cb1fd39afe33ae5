//! Debug files from a server, which each test starts on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};

use super::{folded, orders, record, report};
use crate::support::{Run, command, mishim, scratch};

const WANTED: &str = "/buildid/abcdef0123456789/debuginfo";
const NAMED: &str = "take_order;make_line;xmalloc 48000";

fn whole() -> PathBuf {
    orders(&["-g", "-rdynamic", "-Wl,--build-id=0xabcdef0123456789"])
}

fn stripped(folder: &Path) -> PathBuf {
    command("strip").arg(whole()).arg("-o").arg(folder.join("orders")).succeeds();
    folder.join("orders")
}

/// Returns its URL, and the paths that it is asked for.
fn serve(file: Option<PathBuf>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (asked, requests)) =
        (format!("http://{}/", listener.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let content = file.as_ref().filter(|_| path == WANTED).map(|it| fs::read(it).unwrap());
            let _ = asked.send(path.to_owned());
            let (status, content) = content.map_or((404, Vec::new()), |content| (200, content));
            let head = format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\n\r\n", content.len());
            client.write_all(&[head.as_bytes(), &content].concat()).unwrap();
        }
    });
    (url, requests)
}

fn asking(mut runner: Command, urls: &str, folder: &Path) -> Command {
    runner.env("DEBUGINFOD_URLS", urls).env("DEBUGINFOD_CACHE_PATH", folder.join("cache"));
    runner.env("no_proxy", "127.0.0.1").current_dir(folder);
    runner
}

#[test]
#[ignore = "needs curl"]
fn a_profile_is_named_by_the_first_server_that_has_the_file() {
    let folder = scratch();
    let ((empty, _), (full, requests)) = (serve(None), serve(Some(whole())));
    stripped(folder.path());
    for times_asked in [1, 0] {
        let profile = mishim(["profile", "--exact", "-o", "saved", "./orders"]);
        asking(profile, &format!("{empty}  {full}"), folder.path()).succeeds().says("make_line");
        assert_eq!(requests.try_iter().filter(|path| path == WANTED).count(), times_asked);
    }
    assert!(folded(&mut report(&folder.path().join("saved"), &[])).contains(&NAMED.to_owned()));
}

#[test]
#[ignore = "needs curl"]
fn a_report_asks_for_what_the_recording_lacked_and_outlives_bad_servers() {
    let folder = scratch();
    let profile = record(folder.path(), &stripped(folder.path()), &[]);
    let ask =
        |urls: &str| asking(report(&profile, &["--format=folded"]), urls, folder.path()).succeeds();
    assert!(!ask(" ").stdout.contains(NAMED) && !folder.path().join("cache").exists());

    let (wrong, _) = serve(Some(orders(&["-g"])));
    assert!(!ask(&wrong).says("some other file").stdout.contains(NAMED));
    ask("nonsense://").says("DEBUGINFOD_URLS: no debug file for");
    ask(&serve(Some(whole())).0).says("downloaded the debug file of orders").prints(NAMED);
}

#[test]
#[ignore = "needs curl"]
fn a_file_that_no_server_has_is_not_asked_for_again_at_once() {
    let folder = scratch();
    let profile = record(folder.path(), &stripped(folder.path()), &[]);
    let (url, requests) = serve(None);
    for _ in 0..2 {
        assert_eq!(asking(report(&profile, &[]), &url, folder.path()).succeeds().stderr, "");
    }
    assert_eq!(requests.try_iter().filter(|path| path == WANTED).count(), 1);
}
