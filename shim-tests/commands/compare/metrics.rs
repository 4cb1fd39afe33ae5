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
