//! hyperfine's options.

use serde_json::json;

use super::Fixture;
use crate::support::Run;

#[test]
fn hooks_surround_every_run() {
    let fixture = Fixture::new();
    let say = |word| format!("printf {word} >> log");
    let hooks = ["-s", &say("S"), "-p", &say("p"), "-C", &say("c"), "-c", &say("C"), &say("R")];
    fixture.compare("-w 1 -r 2 -a mishim", &hooks);
    // Each of the two candidates has one check, one warm-up and two timed runs.
    assert_eq!(fixture.read("log"), format!("S{}C", "pRc".repeat(8)));
}

#[test]
fn each_command_finds_its_own_setup_and_prepare() {
    let fixture = Fixture::new();
    fixture.compare(
        "-r 5 -L x a,b",
        &["-s", "mkdir d; echo {x} > d/f", "-c", "rm -r d", "grep -q {x} d/f"],
    );
    fixture
        .compare("-r 5", &["-p", "echo a > f", "-p", "echo b > f", "grep -q a f", "grep -q b f"]);
    assert_eq!(fixture.column("exit_codes"), json!([[0, 0, 0, 0, 0], [0, 0, 0, 0, 0]]));
}

#[test]
fn parameters_compare_commands_on_the_system_allocator() {
    let fixture = Fixture::new();
    fixture.compare("-r 1 -P n 1 2 -L word a,b -n {word}{n}", &["echo {word} {n}"]);
    assert_eq!(fixture.column("command"), json!(["a1", "b1", "a2", "b2"]));
    assert_eq!(fixture.column("allocator"), json!(["system", "system", "system", "system"]));
    assert_eq!(fixture.column("parameters")[1], json!({"word": "b", "n": "1"}));
    assert_eq!(fixture.column("output_matches"), json!([true, false, false, false]));
}

#[test]
fn commands_pair_or_cross_with_allocators() {
    let fixture = Fixture::new();
    fixture.compare("-r 1 -a system -a mishim true ls", &[]);
    assert_eq!(
        fixture.column("name"),
        json!(["true [system]", "true [mishim]", "ls [system]", "ls [mishim]"])
    );
    fixture.compare("-r 1 --pair -a system -a mishim -n rebuilt -n stock true ls", &[]);
    assert_eq!(fixture.column("name"), json!(["rebuilt", "stock"]));
    assert_eq!(fixture.column("allocator"), json!(["system", "mishim"]));
}

#[test]
fn the_least_and_most_runs_bound_the_budget() {
    let fixture = Fixture::new();
    let cases = [
        ("-M 3", 3),
        ("--time-budget 1ms", 10),
        ("-m 12 --time-budget 1ms", 12),
        ("-M 15 --time-budget 1h", 15),
    ];
    for (options, rounds) in cases {
        fixture.compare(options, &["true", "true"]);
        assert_eq!(fixture.document()["rounds"], rounds, "{options}");
    }
}

#[test]
fn input_output_and_shells_are_honoured() {
    let fixture = Fixture::new();
    std::fs::write(fixture.0.path().join("in"), "given\n").unwrap();
    fixture.compare("-r 2 -a mishim --input in --output ./out cat", &[]);
    assert_eq!(fixture.read("out"), "given\n");
    fixture.compare("-r 1 -a mishim -N --show-output", &["echo $HOME | x"]).prints("$HOME | x\n");
    fixture.compare(
        "-r 1 -a mishim --output pipe --shell",
        &["env MARK=1 sh", "test $MARK = 1 -a -p /dev/stdout"],
    );
}

#[test]
fn senseless_options_are_usage_errors() {
    let cases = [
        ("-r 0 true", "0"),
        ("-m 5 -M 2 true", "--min-runs"),
        ("-p a -p b true", "--prepare"),
        ("-P n 1 99999999 true", "at most 1000"),
        ("-L x 1 -L x 2 true", "twice"),
        ("--pair -a system true ls", "--pair"),
        ("-n a -n b -n c true ls", "-n"),
        ("-a mishim:huge-pages=nevr true", "did you mean 'never'"),
        ("--metric rate=( true", "--metric"),
        ("--server ls true", "--ready"),
    ];
    for (options, cause) in cases {
        Fixture::new().command(options, &[]).exits_with(2).says(cause);
    }
}
