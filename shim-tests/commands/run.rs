//! `mishim run` is transparent, both when it execs the program and when it stays to count.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::support::{RUNNER, Run, command, library, mishim, program, run_counted, scratch};

const BOTH_WAYS: [&str; 2] = ["--stats=off", "--stats-json=/dev/null"];

fn shell(way: &str, script: &str) -> Command {
    mishim(["run", way, "--", "sh", "-c", script])
}

fn send(pid: u32, signal: i32) {
    // SAFETY: kill touches no memory.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0);
}

/// Starts a program that waits for one signal, and returns once it is waiting.
fn waiting(mut command: Command) -> (Child, u32, BufReader<ChildStdout>) {
    let mut child =
        command.arg(program("process_state")).arg("wait").stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    let mut pid = String::new();
    output.read_line(&mut pid).unwrap();
    (child, pid.trim().parse().unwrap(), output)
}

fn rest_of(mut output: impl Read) -> String {
    let mut text = String::new();
    output.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn streams_and_exit_status_carry_through() {
    let folder = scratch();
    std::fs::write(folder.path().join("input"), "in\n").unwrap();
    for way in BOTH_WAYS {
        let input = std::fs::File::open(folder.path().join("input")).unwrap();
        let outcome =
            shell(way, "cat; grep -c libmishim /proc/$$/maps >/dev/null && echo err >&2; exit 7")
                .stdin(input)
                .exits_with(7);
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("in\n", "err\n"));
    }
}

#[test]
fn death_by_a_signal_carries_through() {
    for (way, signal) in BOTH_WAYS
        .into_iter()
        .flat_map(|way| [libc::SIGTERM, libc::SIGKILL, libc::SIGPIPE].map(|signal| (way, signal)))
    {
        assert_eq!(
            shell(way, &format!("kill -{signal} $$")).finishes().status.signal(),
            Some(signal)
        );
    }
}

#[test]
fn without_statistics_the_pid_stays() {
    let (mut child, pid, _output) = waiting(mishim(["run", "--"]));
    assert_eq!(pid, child.id());
    send(pid, libc::SIGTERM);
    assert!(child.wait().unwrap().success());
}

#[test]
fn signals_sent_to_the_runner_reach_the_program() {
    for signal in
        [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGWINCH, libc::SIGRTMIN()]
    {
        let (mut runner, _, output) = waiting(mishim(["run", BOTH_WAYS[1], "--"]));
        send(runner.id(), signal);
        assert_eq!(rest_of(output), format!("{signal}\n"));
        assert!(runner.wait().unwrap().success());
    }
}

#[test]
fn killing_the_runner_kills_the_program() {
    let (mut runner, _, output) = waiting(mishim(["run", BOTH_WAYS[1], "--"]));
    runner.kill().unwrap();
    runner.wait().unwrap();
    assert_eq!(rest_of(output), "");
}

#[test]
fn the_runner_stops_and_continues_with_its_program() {
    // The second does as `top` does.
    for script in ["kill -TSTP $$; exit 5", "trap 'kill -STOP $$' TSTP; kill -TSTP 0; exit 5"] {
        let mut runner = shell(BOTH_WAYS[1], script).process_group(0).spawn().unwrap();
        let mut status = 0;
        // SAFETY: `status` is writable.
        unsafe { libc::waitpid(runner.id() as i32, &mut status, libc::WUNTRACED) };
        assert_eq!(
            std::process::ExitStatus::from_raw(status).stopped_signal(),
            Some(libc::SIGTSTP)
        );
        send(runner.id(), libc::SIGCONT);
        assert_eq!(runner.wait().unwrap().code(), Some(5));
    }
}

#[test]
fn dispositions_masks_and_descriptors_are_inherited_unchanged() {
    let unusual = |mut command: Command| {
        // SAFETY: these calls are async-signal-safe, and zeros are an empty set.
        let prepare = || unsafe {
            let mut blocked = std::mem::zeroed();
            libc::sigaddset(&mut blocked, libc::SIGUSR2);
            libc::sigprocmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
            for signal in [libc::SIGPIPE, libc::SIGCHLD, libc::SIGHUP] {
                libc::signal(signal, libc::SIG_IGN);
            }
            libc::dup2(1, 9);
            libc::close(0);
            Ok(())
        };
        // SAFETY: the closure neither allocates nor takes a lock.
        unsafe { command.pre_exec(prepare) };
        command
    };
    let state = program("process_state");
    for way in BOTH_WAYS {
        let under_runner = || mishim(["run", way, state.to_str().unwrap()]);
        assert_eq!(under_runner().succeeds().stdout, command(&state).succeeds().stdout);
        let expected = unusual(command(&state)).succeeds().stdout;
        assert!(expected.contains("ignored 13") && !expected.contains("open 0"));
        assert_eq!(unusual(under_runner()).succeeds().stdout, expected);
    }
}

#[test]
#[ignore = "needs script(1)"]
fn the_program_keeps_the_terminal() {
    for way in BOTH_WAYS {
        let inner = format!(
            "{RUNNER} run {way} -- sh -c 'test -t 0 && test -t 1 && stty -echo && echo on a terminal >/dev/tty'"
        );
        command("script").args(["-qec", &inner, "/dev/null"]).succeeds().prints("on a terminal");
    }
}

#[test]
fn an_existing_preload_stays_and_the_shim_is_listed_once() {
    let nested = ["run", "--", RUNNER, "run", "--", "printenv", "LD_PRELOAD"];
    let outcome = mishim(nested).env("LD_PRELOAD", "libm.so.6 libdl.so.2").succeeds();
    assert_eq!(outcome.stdout, format!("{}:libm.so.6:libdl.so.2\n", library().display()));
}

#[test]
fn its_own_failures_exit_as_env_does() {
    for way in BOTH_WAYS {
        mishim(["run", way, "no-such-program"]).exits_with(127).says("no-such-program");
        mishim(["run", way, "/etc/passwd"]).exits_with(126).says("Permission denied");
    }
    mishim(["run"]).exits_with(2);
    let refused =
        mishim(["run", "--stats-json=/no/such/folder/stats.json", "echo", "ran"]).exits_with(125);
    assert_eq!(refused.says("/no/such/folder/stats.json").stdout, "");
}

#[test]
fn a_daemon_is_mentioned_and_with_wait_all_followed() {
    let folder = scratch();
    let daemon = format!(
        "(while test -d {}; do sleep 0.05; done) >/dev/null 2>&1 &",
        folder.path().display()
    );
    let (outcome, stats) = run_counted(["sh", "-c", &daemon]);
    outcome.says("still running").says("--wait-all");
    assert_eq!(stats["still_running"], true);

    let (outcome, stats) =
        run_counted(["--wait-all", "sh", "-c", "(sleep 0.3; ls /) >/dev/null 2>&1 & exit 4"]);
    assert_eq!((outcome.status.code(), &stats["still_running"]), (Some(4), &false.into()));
    assert!(
        stats["processes"].as_array().unwrap().iter().any(|process| process["command"] == "ls /")
    );
}

#[test]
fn with_wait_all_signals_go_to_the_daemon() {
    // The daemon starts only once the command itself has ended and been reaped.
    let script = r#"(while kill -0 $$ 2>/dev/null; do sleep 0.02; done; exec "$0" "$@") &"#;
    let (mut runner, _, output) = waiting(shell("--wait-all", script));
    send(runner.id(), libc::SIGTERM);
    assert_eq!(rest_of(output), format!("{}\n", libc::SIGTERM));
    assert!(runner.wait().unwrap().success());
}
