use serde_json::json;

use super::Fixture;
use crate::support::Run;

#[test]
fn units_decide_the_winner() {
    for pattern in [r"p99:lower=99%\s+([0-9.]+)", r"p99:lower=99%\s+(\S+)"] {
        let fixture = Fixture::new();
        let outcome = fixture.compare(
            "-r 8 -n slow -n quick --metric",
            &[pattern, "echo 99% 1.20ms", "echo 99% 900.00us"],
        );
        outcome.prints("quick won: 1.33x").prints("1.20 ms").prints("900 µs");
        let p99 = &fixture.column("metrics")[1]["p99"];
        assert_eq!(p99["unit"], "ms");
        assert!((p99["median"].as_f64().unwrap() - 0.9).abs() < 1e-9);
    }
}

#[test]
fn an_ambiguous_number_fails_its_candidate() {
    for (second, cause) in [("echo 1.2m", "cannot be compared"), ("echo 1,5ms", "LC_ALL=C")] {
        let fixture = Fixture::new();
        fixture.command("-r 8 --metric t:lower=([0-9.]+)", &["echo 900ms", second]).exits_with(1);
        assert!(fixture.column("failure")[1]["reason"].as_str().unwrap().contains(cause));
        assert_eq!(fixture.document()["winner"], json!(null));
    }
}

#[test]
fn the_first_metric_decides_and_each_gets_a_verdict() {
    let fixture = Fixture::new();
    let metrics =
        r"--metric rate=rate=(\d+) --metric p99:lower=p99=(\d+) --metric errors:lower=errors=(\d+)";
    let outcome = fixture.compare(
        &format!("-r 8 -n old -n new {metrics} --export-markdown out.md"),
        &["echo rate=900 p99=800us errors=0", "echo rate=1.8k p99=1.6ms errors=3"],
    );
    outcome.prints("new won: 2.00x").prints("p99, where lower is better").prints("(0.50x)");
    let new = &fixture.column("metrics")[1];
    assert_eq!(
        json!(["rate", "p99", "errors"].map(|name| &new[name]["verdict"])),
        json!(["better", "worse", null])
    );
    assert!(
        fixture.read("out.md").contains("| `new` | 1.60 ms | 0% | 0.50x | 0.50-0.50 | worse |")
    );
    fixture.command("--metric a=1 --metric a:lower=2 true", &[]).exits_with(2).says("two metrics");
}

#[test]
fn no_verdict_rests_on_the_base_of_a_prefix() {
    let cases = [
        ("1000 MB/s", "1.0 GB/s", None),
        ("1010 MB/s", "1.0 GB/s", None),
        ("990 MiB/s", "1000 MB/s", None),
        ("990 MB/s", "1000 MB/s", Some("faster")),
        ("1000 MiB/s", "1.0 GiB/s", Some("faster")),
        ("900 MB/s", "1.1 GB/s", Some("faster")),
    ];
    for (first, second, verdict) in cases {
        let fixture = Fixture::new();
        let [first, second] = [first, second].map(|rate| format!("echo {rate}"));
        let outcome = fixture.compare("-r 6 --metric rate=([0-9.]+)", &[&first, &second]);
        assert_eq!(fixture.column("verdict")[1], json!(verdict), "{outcome}");
        assert_eq!(outcome.stdout.contains("1024"), verdict.is_none(), "{outcome}");
    }
}

#[test]
fn the_closing_sentence_weighs_memory_and_further_metrics() {
    let held =
        |mebibytes| format!("dd if=/dev/zero of=/dev/null bs={mebibytes}M count=1 2>/dev/null");
    let cases = [
        ([(5, 9, 40), (5, 9, 10)], "new won on memory"),
        ([(5, 9, 40), (4, 9, 10)], "It is a trade: old is better in rate, and new"),
        ([(5, 9, 10), (5, 9, 40)], "No clear difference in rate, and old needs the least memory"),
        ([(5, 9, 10), (5, 3, 40)], "new won on p99: 3.00x as good"),
    ];
    for (figures, closing) in cases {
        let [old, new] =
            figures.map(|(rate, p99, memory)| format!("echo r{rate} p{p99}; {}", held(memory)));
        let options = r"-r 6 -n old -n new --metric rate=r(\d) --metric p99:lower=p(\d)";
        Fixture::new().compare(options, &[&old, &new]).prints(closing);
    }
}
