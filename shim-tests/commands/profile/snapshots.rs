//! `mishim snapshot`, `profile --every` and growth in `top`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::service::{Service, live_in};
use super::{list, report};
use crate::support::postgres::eventually;
use crate::support::{Run, mishim, scratch};

fn snapshot(pid: u32, file: &Path) -> Value {
    mishim(["snapshot", &pid.to_string(), "-o"]).arg(file).succeeds().says("Saved");
    report(file)
}

fn names_in(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string());
    let mut names: Vec<_> = names.flatten().filter(|name| !name.starts_with('.')).collect();
    names.sort();
    names
}

#[test]
fn snapshots_show_a_running_process_and_its_growth() {
    let folder = scratch();
    let [end, first, second] = ["end", "first", "second"].map(|name| folder.path().join(name));
    let mut service = Service::profiled(&end, &["--exact"], "leak");
    let before = snapshot(service.pid, &first);
    assert_eq!(live_in(&before, "fill_cache"), 4096 * 4000);
    assert_eq!(before["processes"][0]["ending"], "running");
    service.order('f');
    let has_grown = |pid| live_in(&snapshot(pid, &second), "leak") > live_in(&before, "leak");
    assert!(eventually(|| has_grown(service.launcher.id())));
    assert_eq!(report(&second)["started_unix_ns"], before["started_unix_ns"]);

    let worker = report(&second)["processes"][1]["pid"].as_u64().unwrap();
    assert_eq!(list(&snapshot(worker as u32, &first)["processes"]).len(), 1);
    let top = mishim(["top", "--format=json", "--sort=growth", "--interval=0.5"]).succeeds();
    let top: Value = serde_json::from_str(&top.stdout).unwrap();
    let row = list(&top["processes"]).iter().find(|row| row["pid"] == service.pid).unwrap();
    assert!(row["live_growth_bytes"].as_i64() > Some(0), "{row}");
    assert_eq!(row["sites"][0]["function"], "leak", "{row}");
    let cache = list(&row["sites"]).iter().find(|site| site["function"] == "fill_cache");
    assert_eq!(cache.unwrap()["live_growth_bytes"], 0);
    service.ends_well();
}

#[test]
fn a_process_that_is_not_profiled_has_no_snapshot() {
    let (folder, service) = (scratch(), Service::preloaded("idle"));
    let pid = service.pid.to_string();
    mishim(["snapshot", &pid]).current_dir(&folder).exits_with(125).says("profile --pid");
    service.ends_well();
    mishim(["snapshot", &pid]).current_dir(&folder).exits_with(125).says("no process");
    assert_eq!(names_in(folder.path()), [] as [&str; 0]);
}

#[test]
#[ignore = "needs root"]
fn a_daemon_has_snapshots_after_its_runner_has_gone() {
    let (folder, script) = (scratch(), r#"exec 3<&0; "$0" steady <&3 & sleep 0.5"#);
    let mut runner = mishim(["profile", "--exact", "-o", "end", "--", "sh", "-c", script]);
    let mut service = Service::start(runner.arg(super::service::path()).current_dir(&folder));
    assert!(eventually(|| service.launcher.try_wait().unwrap().is_some()));
    let taken = snapshot(service.pid, &folder.path().join("now"));
    assert_eq!(live_in(&taken, "fill_cache"), 4096 * 4000);
    let daemon = list(&taken["processes"]).last().unwrap();
    assert_eq!(list(&daemon["resident"]["timeline"]).len(), 1);
}

#[test]
fn a_series_is_bounded_and_outlasts_a_killed_runner() {
    let folder = scratch();
    let (file, earlier) = (folder.path().join("app.profile"), "app.0002.profile");
    fs::write(folder.path().join(earlier), "an earlier run's").unwrap();
    let mut service = Service::profiled(&file, &["--every=100ms", "--keep=3"], "leak");
    let is_far_enough = |name: &String| ("app.0009".."app.p").contains(&name.as_str());
    assert!(eventually(|| names_in(folder.path()).iter().any(is_far_enough)));
    service.launcher.kill().unwrap();
    service.launcher.wait().unwrap();

    // The kill can fall between saving a snapshot and removing an old one.
    let names = names_in(folder.path());
    assert!((5..=6).contains(&names.len()), "{names:?}");
    assert_eq!(names[..2], [earlier, "app.0003.profile"]);
    let reports: Vec<_> = names[1..].iter().map(|it| report(&folder.path().join(it))).collect();
    assert!(reports.is_sorted_by_key(|it| it["duration_ns"].as_u64()));
    assert!(live_in(&reports[reports.len() - 1], "fill_cache") > 0);
}

#[test]
fn flags_that_do_not_go_together_are_refused() {
    for arguments in [
        "--every=1s -o /dev/stdout true",
        "--every=1ms true",
        "--keep=5 true",
        "--duration=1s true",
        "--pid=0 true",
        "--pid=0 --heap=system",
    ] {
        mishim(["profile"]).args(arguments.split(' ')).exits_with(2);
    }
}
