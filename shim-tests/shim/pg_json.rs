//! The pg-json boost, on a real PostgreSQL server and on stand-ins for those that it must refuse.
#![cfg(target_arch = "x86_64")]

use std::fs;
use std::path::PathBuf;

use object::{Object, ObjectSymbol};
use tempfile::TempDir;

use crate::support::postgres::{Cluster, Server};
use crate::support::*;

const BOOSTED: [&str; 4] = [RUNNER, "run", "--boost=pg-json", "--"];
const UNBOOSTED: [&str; 0] = [];
/// What the stand-in prints with our routine, and with its own.
const ESCAPED: &str = "<\"a\\tb\">\n";
const UNESCAPED: &str = "<a\tb>\n";

/// A folder with a stand-in named `postgres`.
struct StandIn(TempDir);

impl StandIn {
    fn built_with(flags: &[&str]) -> Self {
        let flags = [&["-rdynamic", "-Wl,--build-id"], flags].concat();
        let stand_in = Self(scratch());
        stand_in.install(compile(&source("support/programs/fake_postgres.c"), &flags), "postgres");
        stand_in
    }

    fn install(&self, program: PathBuf, name: &str) {
        // In a process of its own, or a child forked by another test could keep the file busy.
        command("cp").arg(program).arg(self.0.path().join(name)).succeeds();
    }

    fn run(&self, arguments: &[&str]) -> Outcome {
        mishim(["run"]).args(arguments).current_dir(self.0.path()).succeeds()
    }
}

#[test]
fn a_recognised_server_is_redirected() {
    for flags in [["-fcf-protection=none", "-pie"], ["-fcf-protection", "-no-pie"]] {
        let server = StandIn::built_with(&flags).0;
        let program = server.path().join("postgres");
        let (outcome, stats) = run_counted(["--boost=pg-json".as_ref(), "--".as_ref(), &*program]);
        assert_eq!(outcome.stdout, ESCAPED);
        assert_eq!(stats["processes"][0]["boosts"]["pg-json"]["outcome"], "applied");
    }
}

#[test]
fn a_bare_boost_leaves_it_out() {
    assert_eq!(StandIn::built_with(&[]).run(&["--boost", "--", "./postgres"]).stdout, UNESCAPED);
}

#[test]
fn the_server_is_found_behind_other_commands() {
    let server = StandIn::built_with(&[]);
    for prefix in [&["sh", "-c"][..], &["nice"]] {
        let outcome = server.run(&[&["--boost=pg-json", "--"], prefix, &["./postgres"]].concat());
        assert_eq!(outcome.stdout, ESCAPED, "{outcome}");
    }
}

#[test]
fn other_commands_are_told_why_not() {
    let outcome = mishim(["run", "--boost=pg-json", "--", "echo", "hello"]).succeeds();
    outcome.prints("hello").says("neither postgres nor pg_ctl");
}

#[test]
fn doubtful_servers_are_left_alone_with_the_reason() {
    let cases = [
        (r#"-DVERSION="16.2""#, "it is PostgreSQL 16"),
        (r#"-DVERSION="150.1""#, "it is PostgreSQL 150"),
        (r#"-DVERSION="""#, "not a PostgreSQL server"),
        ("-Wl,--build-id=none", "no build ID"),
        ("-fvisibility=hidden", "does not export"),
        (r#"-DESCAPE_BODY="ret""#, "too short"),
        (r#"-DESCAPE_BODY="nop; 1: xor %eax, %eax; jnz 1b; .skip 16, 0x90; ret""#, "jumps back"),
        (r#"-DESCAPE_BODY=".skip 16, 0x90; ret""#, "calls nothing"),
    ];
    for (flag, reason) in cases {
        let outcome = StandIn::built_with(&[flag]).run(&["--boost=pg-json", "--", "./postgres"]);
        assert_ne!(outcome.says(reason).stdout, ESCAPED);
    }
}

#[test]
fn a_server_replaced_after_it_was_recognised_is_left_alone() {
    let server = StandIn::built_with(&[]);
    let newer = StandIn::built_with(&[r#"-DVERSION="16.2""#]);
    server.install(newer.0.path().join("postgres"), "newer");
    let script = "ls ./postgres >/dev/null; exec ./newer";
    let outcome = server.run(&["--boost=pg-json", "--stats", "--", "sh", "-c", script]);
    assert_eq!(outcome.says("not the build that was recognised").stdout, UNESCAPED);
}

/// Whether the backend that answers has a jump at the start of its `escape_json`.
fn backend_is_patched(server: &Server) -> bool {
    let program = fs::read(postgres::tool("postgres")).unwrap();
    let file = object::File::parse(&*program).unwrap();
    let offset =
        file.dynamic_symbols().find(|it| it.name() == Ok("escape_json")).unwrap().address();
    let first_mapping =
        "substring(pg_read_file('/proc/self/maps') from '(?n)^(\\w+)-.*/postgres$')";
    let base = format!("('x' || lpad({first_mapping}, 16, '0'))::bit(64)::bigint");
    let entry = server.sql(&format!(
        "select encode(pg_read_binary_file('/proc/self/mem', {base} + {offset}, 16), 'hex')"
    ));
    let entry = entry.trim_start_matches("f30f1efa");
    entry.starts_with("48b8") && entry[20..].starts_with("ffe0")
}

/// Every character of LATIN1 at every place in a vector, and long strings of each kind.
const SAMPLES: &str = r#"
    create table samples as
        select repeat('a', n) || chr(code) || repeat('é', 40 - n / 2) as t
            from generate_series(1, 255) code, generate_series(0, 70, 5) n
        union all select repeat('x', n) from generate_series(0, 1100) n
        union all select repeat(unit, 30000)
            from unnest(array['plain ', E'"\\', E'\x01\x1f', E'a line of some length, é\n']) unit"#;

fn json_output(server: &Server, extra: &str) -> Vec<String> {
    let queries = [
        "select to_json(t) from samples",
        "select row_to_json(samples) from samples",
        "select jsonb_build_object(t, array[t]) from samples",
        "select jsonb_pretty(to_jsonb(samples)) from samples",
        r#"explain (format json, verbose, costs off)
            select E'tab\t "é" \\ \x01' as "a ""quoted"" name" from samples"#,
        extra,
    ];
    queries.map(|query| server.sql(query)).into()
}

fn assert_same_output(encoding: &str, extra: &str) {
    let cluster = Cluster::create(encoding);
    let stock = cluster.start(&UNBOOSTED);
    stock.sql(SAMPLES);
    assert!(!backend_is_patched(&stock));
    let expected = json_output(&stock, extra);
    stock.stop();
    let boosted = cluster.start(&BOOSTED);
    assert!(backend_is_patched(&boosted));
    for (index, (ours, theirs)) in json_output(&boosted, extra).iter().zip(expected).enumerate() {
        assert!(theirs.contains('\\') && *ours == theirs, "query {index} differs");
    }
    boosted.stop();
}

#[test]
#[ignore = "needs postgresql-15"]
fn output_is_the_servers_own_in_utf8() {
    assert_same_output("UTF8", r#"select to_json(repeat('日本語 🦀 "', 50))"#);
}

#[test]
#[ignore = "needs postgresql-15"]
fn output_is_the_servers_own_in_latin1() {
    assert_same_output("LATIN1", r#"select convert_to(to_json('ÿ"¢'::text)::text, 'LATIN1')"#);
}

#[test]
#[ignore = "needs postgresql-15 and 2 GiB of memory"]
fn the_string_limit_raises_the_servers_error_and_the_connection_lives() {
    let cluster = Cluster::create("UTF8");
    let server = cluster.start_with_pg_ctl(&BOOSTED);
    assert!(backend_is_patched(&server));
    let too_long = "select to_json(repeat(repeat(chr(1), 1000), 180000))";
    let mut psql = server.client("psql");
    let outcome = psql.args(["-XAt", "-c", too_long, "-c", r"select to_json(E'a\tb'::text)"]);
    let outcome = outcome.finishes();
    // The stock server's words: after the quote, this many escapes of six bytes fit.
    outcome.says("Cannot enlarge string buffer containing 1073741809 bytes by 32 more bytes");
    outcome.prints(r#""a\tb""#);
    server.stop();
}

#[test]
#[ignore = "needs postgresql-15"]
fn the_variables_of_a_systemd_drop_in_are_enough() {
    let cluster = Cluster::create("UTF8");
    let mut setup = cluster.as_owner(RUNNER);
    setup.args([
        "setup",
        "systemd",
        "database",
        "--user",
        "--boost=pg-json",
        "--lib-dir=lib",
        "--install",
        "--",
    ]);
    let drop_in = setup.arg(postgres::tool("pg_ctl")).succeeds().stdout;
    let assignments = drop_in.lines().filter_map(|line| line.strip_prefix("Environment="));
    let prefix: Vec<_> =
        ["env"].into_iter().chain(assignments.map(|it| it.trim_matches('"'))).collect();
    let server = cluster.start_with_pg_ctl(&prefix);
    assert!(backend_is_patched(&server), "{drop_in}");
    server.stop();
}
