//! What a release saved and printed. These files are its own output, so never make them again.

use serde_json::Value;

use super::{json, report, version_1};
use crate::support::{Run, read_json, source};

/// Later releases may add keys, and nothing else.
fn assert_holds(now: &Value, then: &Value, at: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (key, then) in then {
                let at = format!("{at}.{key}");
                assert_holds(now.get(key).unwrap_or_else(|| panic!("no {at}")), then, &at);
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, at));
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

/// From `mishim profile --sample-bytes 16K -- ./orders 20000`, with the exact profile as its base.
#[test]
fn a_profile_of_the_first_release_opens_whole() {
    let profile = source("commands/report/release-0.1.0.profile");
    let now = json(report(&profile, &["--base"]).arg(version_1()));
    assert_holds(&now, &read_json(&source("commands/report/release-0.1.0.json")), "");
    for format in ["text", "html", "folded"] {
        report(&profile, &["--format", format]).succeeds().prints("make_line");
    }
}

/// From `mishim profile -- python3 grows.py`, a snapshot of a running script with an earlier one as its base.
#[test]
fn snapshots_of_the_second_release_open_whole() {
    let [now, base, printed] = ["now.profile", "base.profile", "json"]
        .map(|it| source(&format!("commands/report/release-149fabb.{it}")));
    assert_holds(&json(report(&now, &["--base"]).arg(&base)), &read_json(&printed), "");
    for format in ["text", "html", "folded"] {
        report(&now, &["--format", format]).succeeds().prints("remember");
    }
}
