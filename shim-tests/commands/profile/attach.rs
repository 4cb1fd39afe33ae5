//! `mishim profile --pid`.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::service::{self, Service, live_in};
use super::{list, report};
use crate::support::postgres::eventually;
use crate::support::{RUNNER, Run, command, library, mishim, preloaded, scratch};

const NOBODY: u32 = 65534;

/// A runner that samples until it is told to stop.
struct Sampling {
    runner: Child,
    folder: TempDir,
}

fn runner(pid: u32, folder: &TempDir) -> Command {
    let mut runner = mishim(["profile", "--pid", &pid.to_string(), "-o", "saved"]);
    runner.current_dir(folder);
    runner
}

impl Sampling {
    /// Waits for the runner to say `text`.
    #[track_caller]
    fn until_it_says(text: &str, pid: u32, options: &[&str]) -> Self {
        let folder = scratch();
        let mut runner = runner(pid, &folder).args(options).stderr(Stdio::piped()).spawn().unwrap();
        let (lines, mut said) = (BufReader::new(runner.stderr.take().unwrap()).lines(), Vec::new());
        let mut lines = lines.map(Result::unwrap).inspect(|line| said.push(line.clone()));
        assert!(lines.any(|line| line.contains(text)), "{said:?}");
        Self { runner, folder }
    }

    #[track_caller]
    fn start(pid: u32) -> Self {
        Self::until_it_says("sampling process", pid, &["--exact"])
    }

    fn wait_for(&self, is_enough: impl Fn(&Value) -> bool) {
        let file = self.folder.path().join("snapshot");
        let mut snapshot = mishim(["snapshot", &self.runner.id().to_string(), "-o"]);
        snapshot.arg(&file);
        assert!(eventually(|| snapshot.finishes().status.success() && is_enough(&report(&file))));
    }

    fn stop(mut self) -> Value {
        kill_process(Pid::from_child(&self.runner), Signal::TERM).unwrap();
        assert!(self.runner.wait().unwrap().success());
        report(&self.folder.path().join("saved"))
    }
}

#[track_caller]
fn sample_leak(pid: u32) -> Value {
    let sampling = Sampling::start(pid);
    sampling.wait_for(|it| live_in(it, "leak") > 0);
    sampling.stop()
}

#[track_caller]
fn is_refused(service: &Service, text: &str) {
    let folder = scratch();
    runner(service.pid, &folder).arg("--duration=20s").exits_with(125).says(text);
    assert!(!folder.path().join("saved").exists());
}

#[test]
fn a_service_is_sampled_again_and_again_on_either_heap() {
    for (variable, value, heap) in [
        ("MISHIM_HEAP", "mimalloc", "mimalloc"),
        ("MISHIM_HEAP", "system", "system"),
        ("MISHIM_START_AFTER", "1G", "system"),
    ] {
        let service = Service::start(preloaded(service::path()).arg("leak").env(variable, value));
        for _ in 0..2 {
            let profile = sample_leak(service.pid);
            assert_eq!(profile["processes"][0]["pid"], service.pid);
            assert_eq!((live_in(&profile, "leak") % 512, live_in(&profile, "fill_cache")), (0, 0));
            assert!(live_in(&profile, "handle_request") < 64 << 10);
            service.returns_to_normal();
        }
        assert_eq!(service.mailbox().1[3] != 0, heap == "mimalloc", "the plain fast path");
        service.ends_well();
    }
}

#[test]
#[ignore = "needs python3"]
fn a_running_python_names_its_small_objects_and_gets_its_allocator_back() {
    let script = "import ctypes, os, select, sys
allocator = ctypes.pythonapi._PyMem_GetCurrentAllocatorName
allocator.restype = ctypes.c_char_p
head = None
def leak(rest): return [rest]
print(os.getpid(), flush=True)
while True:
    head, buffer = leak(head), bytes(1000)
    if select.select([0], [], [], 0.002)[0]:
        if not os.read(0, 1): os._exit(0)
        print('done' if allocator() == b'pymalloc' else 'wrapped', flush=True)";
    let mut service = Service::start(preloaded("/usr/bin/python3").args(["-ISc", script]));
    for _ in 0..2 {
        assert!(live_in(&sample_leak(service.pid), "leak") > 0);
        service.returns_to_normal();
        service.order('?');
    }
    service.ends_well();
}

/// Obeys orders as programs/service.c does.
fn python_service() -> Service {
    let script = "import ctypes, mmap, os, select, tracemalloc
allocator = ctypes.pythonapi._PyMem_GetCurrentAllocatorName
allocator.restype = ctypes.c_char_p
size, kept = 1000, []
print(os.getpid(), flush=True)
while True:
    buffer, small = bytes(size), [str(i) for i in range(10, 20)]
    if not select.select([0], [], [], 0.002)[0]: continue
    order = os.read(0, 1)
    if not order: os._exit(0)
    if order == b's': size = 10
    if order == b'+': tracemalloc.start()
    if order == b'-': tracemalloc.stop()
    if order == b'm':
        len([bytes(400) for _ in range(100000)])
        for _ in range(32):
            kept.append(mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE))
            kept[-1][::4096] = bytes(256)
    os.write(1, b'wrapped\\n' if order == b'?' and allocator() != b'pymalloc' else b'done\\n')";
    Service::start(preloaded("/usr/bin/python3").args(["-ISc", script]))
}

#[test]
#[ignore = "needs python3"]
fn mappings_in_the_place_of_pythons_freed_arenas_are_the_programs_own() {
    let mut service = python_service();
    let sampling = Sampling::until_it_says("sampling process", service.pid, &[]);
    service.order('m');
    sampling.wait_for(|it| {
        it["processes"][0]["resident"]["last"]["mappings_bytes"].as_u64() >= Some(32 << 20)
    });
    sampling.stop();
    service.ends_well();
}

#[test]
#[ignore = "needs python3"]
fn a_python_that_makes_only_small_objects_notices_the_runners_end() {
    let mut service = python_service();
    let sampling = Sampling::start(service.pid);
    service.order('s');
    sampling.stop();
    service.returns_to_normal();
    service.order('?');
    service.ends_well();
}

#[test]
#[ignore = "needs python3"]
fn tracemalloc_during_one_attach_leaves_no_mark_on_the_next() {
    let mut service = python_service();
    let notes_with = |service: &mut Service, order| {
        let sampling = Sampling::start(service.pid);
        service.order(order);
        sampling.wait_for(|it| !list(&it["sites"]).is_empty());
        let notes = sampling.stop()["notes"].to_string();
        service.returns_to_normal();
        notes
    };
    service.order('+');
    assert!(notes_with(&mut service, ' ').contains("tracemalloc"));
    service.order('-');
    assert!(!notes_with(&mut service, '+').contains("tracemalloc"));
    service.order('-');
    notes_with(&mut service, ' ');
    service.order('?');
    service.ends_well();
}

#[test]
fn a_handler_may_fork_for_a_signal_that_came_during_the_attach() {
    let mut service = Service::preloaded("leak");
    service.order('h');
    // On a busy machine the thread that sends the signal can miss an attach.
    assert!(eventually(|| {
        Sampling::until_it_says("sampling process", service.pid, &[]).stop();
        service.returns_to_normal();
        service.answer('H') == "done\n"
    }));
    service.ends_well();
}

#[test]
#[ignore = "needs root, to lock memory"]
fn an_attach_leaves_little_locked_in_a_process_that_locks_its_memory() {
    let mut service = Service::preloaded("steady");
    service.order('l');
    let [first, second] = [(); 2].map(|()| {
        Sampling::start(service.pid).stop();
        service.returns_to_normal();
        ["VmLck:", "VmRSS:"].map(|label| service.size(label))
    });
    let is_little = |place: usize| second[place] < first[place] + (1 << 20);
    assert!(is_little(0) && is_little(1), "{first:?} {second:?}");
}

#[test]
fn older_blocks_may_be_freed_and_count_in_the_heap() {
    let mut service = Service::preloaded("steady");
    let sampling = Sampling::until_it_says("sampling process", service.pid, &[]);
    service.order('d');
    let process = &sampling.stop()["processes"][0];
    let last = list(&process["timeline"]).last().unwrap()["live_bytes"].as_u64().unwrap();
    assert!(process["peak_bytes"].as_u64() > Some(15 << 20) && last < 1 << 20, "{process}");
    service.ends_well();
}

#[test]
fn busy_threads_on_small_stacks_outlast_many_attaches() {
    let (service, folder) = (Service::preloaded("threads"), scratch());
    for options in [&["--exact"][..], &["--sample-bytes=4K"]].repeat(3) {
        let sampling = Sampling::until_it_says("sampling process", service.pid, options);
        sampling.wait_for(|it| !list(&it["sites"]).is_empty());
        assert!(live_in(&sampling.stop(), "handle_request") < 1 << 20);
    }
    runner(service.pid, &folder).arg("--duration=300ms").succeeds();
    service.returns_to_normal();
    service.ends_well();
}

#[test]
fn an_attach_leaves_little_behind() {
    let service = Service::preloaded("steady");
    let address_space_after_attach = || {
        Sampling::until_it_says("sampling process", service.pid, &[]).stop();
        service.returns_to_normal();
        service.size("VmSize:")
    };
    let (first, second) = (address_space_after_attach(), address_space_after_attach());
    assert!(second - first < 12 << 20, "{first} {second}");
}

#[test]
fn a_counted_process_keeps_its_counters() {
    let (folder, mut run) = (scratch(), mishim(["run", "--stats-json", "stats", "--"]));
    let service = Service::start(run.arg(service::path()).arg("leak").current_dir(&folder));
    let leaked = live_in(&sample_leak(service.pid), "leak");
    service.ends_well();
    let stats = crate::support::read_json(&folder.path().join("stats"));
    assert!(stats["processes"][0]["live_bytes"].as_u64() >= Some(4096 * 4000 + leaked), "{stats}");
}

#[test]
fn a_second_runner_is_refused_and_a_killed_one_is_forgotten() {
    let mut service = Service::preloaded("leak");
    let mut sampling = Sampling::start(service.pid);
    is_refused(&service, "being profiled already");
    service.order('f');
    sampling.wait_for(|it| it["processes"][1]["total"]["live"]["bytes"].as_u64() > Some(0));
    let worker = &report(&sampling.folder.path().join("snapshot"))["processes"][1]["pid"];
    sampling.runner.kill().unwrap();
    sampling.runner.wait().unwrap();
    service.returns_to_normal();
    let worker_maps = || fs::read_to_string(format!("/proc/{worker}/maps")).unwrap();
    assert!(eventually(|| !worker_maps().contains("mishim-session")));
    let again = Sampling::start(service.pid);
    again.wait_for(|it| list(&it["processes"]).iter().any(|process| process["pid"] == *worker));
    again.stop();
    service.ends_well();
}

#[test]
fn a_runner_that_was_stopped_saves_what_it_has() {
    let service = Service::preloaded("leak");
    let mut sampling = Sampling::start(service.pid);
    kill_process(Pid::from_child(&sampling.runner), Signal::STOP).unwrap();
    service.returns_to_normal();
    kill_process(Pid::from_child(&sampling.runner), Signal::CONT).unwrap();
    assert!(sampling.runner.wait().unwrap().success());
    let profile = report(&sampling.folder.path().join("saved"));
    assert!(profile["notes"].to_string().contains("ended early"), "{}", profile["notes"]);
    assert_eq!(profile["processes"][0]["ending"], "running");
    service.ends_well();
}

#[test]
fn an_idle_process_gives_an_empty_profile_and_recovers_at_its_next_call() {
    let (mut service, folder) = (Service::preloaded("idle"), scratch());
    runner(service.pid, &folder).arg("--duration=200ms").succeeds().says("made no call");
    assert_eq!(report(&folder.path().join("saved"))["sites"], Value::Array(Vec::new()));
    service.order('a');
    service.returns_to_normal();
    service.ends_well();
}

#[test]
fn the_end_of_the_process_ends_the_profile() {
    let service = Service::preloaded("leak");
    let mut sampling = Sampling::start(service.pid);
    service.ends_well();
    assert!(sampling.runner.wait().unwrap().success());
    assert_eq!(report(&sampling.folder.path().join("saved"))["processes"][0]["ending"], "ended");
}

#[test]
fn a_process_that_cannot_be_sampled_is_left_alone() {
    let folder = scratch();
    let plain = Service::start(command(service::path()).arg("steady"));
    is_refused(&plain, "has not loaded mishim's library");
    let profiled = Service::profiled(&folder.path().join("profile"), &[], "steady");
    is_refused(&profiled, "being profiled already");

    let other = Service::preloaded("steady");
    let memory = File::options().write(true).open(format!("/proc/{}/mem", other.pid)).unwrap();
    memory.write_all_at(b"another!", other.mailbox().0 + 16).unwrap();
    is_refused(&other, "another release");

    let mut filtered = Service::preloaded("steady");
    filtered.order('s');
    is_refused(&filtered, "seccomp");
    let mut unchecked = runner(filtered.pid, &folder);
    unchecked.arg("--ignore-seccomp").exits_with(125).says("has restricted itself");
    filtered.returns_to_normal();
    [plain, profiled, other, filtered].into_iter().for_each(Service::ends_well);
}

#[test]
fn a_filter_that_comes_during_sampling_does_no_harm() {
    let orders = if cfg!(target_arch = "x86_64") { "st" } else { "s" };
    for order in orders.chars() {
        let mut service = Service::preloaded("steady");
        let sampling = Sampling::start(service.pid);
        service.order(order);
        sampling.stop();
        assert!(eventually(|| service.mailbox().1[4..] == [0, 0]));
        service.ends_well();
    }
}

#[test]
fn an_inherited_filter_is_read_first() {
    let under = |filter| {
        let mut wrapper = preloaded(service::path());
        Service::start(wrapper.arg(filter).arg(service::path()).arg("leak"))
    };
    let (strict, lenient) = (under("without-memfd"), under("without-reboot"));
    let said = runner(strict.pid, &scratch()).exits_with(125).stderr;
    if said.contains("--ignore-seccomp") {
        Sampling::until_it_says("sampling process", lenient.pid, &["--ignore-seccomp"]).stop();
    } else {
        assert!(said.contains("(memfd_create)"), "{said}");
        sample_leak(lenient.pid);
    }
    [strict, lenient].into_iter().for_each(Service::ends_well);
}

/// Copies that any user can run.
fn public_copies<const N: usize>(folder: &TempDir, files: [PathBuf; N]) -> [PathBuf; N] {
    fs::set_permissions(folder, Permissions::from_mode(0o777)).unwrap();
    files.map(|file| {
        let copy = folder.path().join(file.file_name().unwrap());
        assert!(command("cp").args([&file, &copy]).finishes().status.success());
        copy
    })
}

#[test]
#[ignore = "needs root"]
fn only_a_user_who_may_trace_the_process_can_sample_it() {
    let folder = scratch();
    let [program, library, own_runner] =
        public_copies(&folder, [service::path(), library().into(), RUNNER.into()]);
    let mut unprivileged = command(program);
    unprivileged.arg("leak").env("LD_PRELOAD", library).uid(NOBODY).gid(NOBODY);
    let (nobodys, roots) = (Service::start(&mut unprivileged), Service::preloaded("steady"));
    sample_leak(nobodys.pid);
    let mut refused = command(own_runner);
    refused.args(["profile", "--pid", &roots.pid.to_string()]).current_dir(&folder);
    refused.uid(NOBODY).gid(NOBODY).exits_with(125).says("sudo");
    [nobodys, roots].into_iter().for_each(Service::ends_well);
}

#[test]
#[ignore = "needs root, to mount file systems"]
fn a_service_in_namespaces_of_its_own_is_sampled_with_its_names() {
    let namespaces = ["--mount", "--pid", "--net", "--fork", "--mount-proc"];
    // The program exists only inside.
    let script =
        r#"mount -t tmpfs none "$1" && cp "$2" "$1/inner" && LD_PRELOAD=$3 exec "$1/inner" leak"#;
    let (folder, mut unshare) = (scratch(), command("unshare"));
    unshare.args(namespaces).args(["sh", "-c", script, "sh"]);
    let mut service = Service::start(unshare.args([folder.path(), &service::path(), library()]));
    let parent = format!("\nPPid:\t{}\n", service.launcher.id());
    let is_child = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|it| it.contains(&parent))
    };
    let names = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
    service.pid = names.filter_map(|name| name.to_str()?.parse().ok()).find(is_child).unwrap();
    let process = &sample_leak(service.pid)["processes"][0];
    assert!(process["pid"] == service.pid && process["ending"] == "running", "{process}");
    service.returns_to_normal();
    service.ends_well();
}
