//! What each format says of known allocations.

use serde_json::json;

use super::{folded, json, orders, record, report, section, version_1};
use crate::support::{RUNNER, Run, command, program, read_json, scratch};

#[test]
fn the_summary_fits_a_screen_and_names_callers_rather_than_wrappers() {
    let outcome = report(&version_1(), &[]).succeeds();
    let summary =
        &outcome.prints("2 processes").prints("Commonest sizes: 100 B 66%, 48 B 33%").stdout;
    assert!(summary.lines().count() <= 24 && !summary.contains("xmalloc"), "{summary}");
    assert!(section(summary, "Top sites")[0].contains("load_catalogue ← main"), "{summary}");
    assert!(section(summary, "Short-lived")[0].contains("total_up"), "{summary}");
    let leaks = section(summary, "Likely leaks");
    assert!(leaks.len() == 1 && leaks[0].contains("make_line ← take_order"), "{summary}");

    let by_count = report(&version_1(), &["--metric", "count"]).succeeds().stdout;
    assert!(section(&by_count, "Top sites")[0].contains("total_up"), "{by_count}");
}

#[test]
fn folded_stacks_keep_every_frame_under_each_metric() {
    let by = |metric| folded(&mut report(&version_1(), &["--metric", metric]));
    let allocated = [
        "load_catalogue;xmalloc 1048576",
        "print_invoices;xmalloc 30000",
        "take_order;make_line;xmalloc 48000",
        "total_up 200000",
    ];
    assert_eq!(by("allocated"), allocated);
    assert_eq!(by("count")[3], "total_up 2000");
    assert_eq!(by("peak"), ["load_catalogue;xmalloc 1048576", "print_invoices;xmalloc 3000"]);
    assert_eq!(by("live"), ["take_order;make_line;xmalloc 48000"]);
}

#[test]
fn json_spells_out_sites_and_processes() {
    let all = json(&mut report(&version_1(), &["--metric", "live"]));
    assert_eq!((&all["format"], &all["sample_bytes"]), (&json!(1), &json!(null)));
    assert_eq!(all["total"]["allocated"]["bytes"], 1_326_576);
    let leak = &all["sites"][0];
    assert_eq!(
        leak["live"],
        json!({"count": 1000, "count_error": 0, "bytes": 48000, "bytes_error": 0})
    );
    assert_eq!(leak["sizes"], json!([{"low": 48, "high": 48, "count": 1000}]));
    let call = &leak["stack"][1];
    assert_eq!(
        [&call["function"], &call["line"], &call["inlined"]],
        [&json!("make_line"), &json!(12), &json!(true)]
    );

    let child = &all["processes"][1];
    assert_eq!(child["parent"], all["processes"][0]["pid"]);
    let alone = folded(&mut report(&version_1(), &["--pid", &child["pid"].to_string()]));
    assert_eq!(alone, ["print_invoices;xmalloc 30000"]);
}

#[test]
fn a_large_report_is_written_as_it_is_made() {
    let folder = scratch();
    let profile = record(folder.path(), &program("many_stacks"), &[]);
    let file = folder.path().join("report.json");
    let mut limited = command("sh");
    limited.args(["-c", "ulimit -d 40000; exec \"$@\"", "sh", RUNNER, "report"]).arg(profile);
    limited.arg("-o").arg(&file).succeeds();
    assert!(file.metadata().unwrap().len() > 50 << 20);
}

#[test]
fn the_output_file_chooses_the_format() {
    let folder = scratch();
    let file = folder.path().join("report.json");
    assert_eq!(report(&version_1(), &["-o"]).arg(&file).succeeds().stdout, "");
    assert_eq!(read_json(&file)["format"], 1);
}

#[test]
fn a_base_shows_what_changed_even_across_builds() {
    let folder = scratch();
    let base = record(folder.path(), &orders(&["-g"]), &["1000"]);
    let now = record(folder.path(), &orders(&["-g", "-falign-functions=256"]), &["400"]);
    let changes = || report(&now, &["--base", base.to_str().unwrap()]);
    assert_eq!(folded(&mut changes()), ["take_order;make_line;xmalloc 28800", "total_up 120000"]);
    let stacks = changes().arg("--format=folded").succeeds().stdout;
    assert!(stacks.lines().all(|line| line.starts_with("[shrank];")), "{stacks}");
    let largest = &json(&mut changes())["changes"][0];
    assert_eq!(
        (&largest["functions"][0], &largest["change"]),
        (&json!("total_up"), &json!(-120000))
    );
    let text = changes().succeeds().stdout;
    let rows = section(&text, "Largest changes");
    assert!(
        rows.len() == 2 && rows[0].contains("-117 KiB") && rows[0].ends_with("total_up"),
        "{text}"
    );
}

#[test]
#[ignore = "needs Go"]
fn pprof_reads_the_export() {
    let folder = scratch();
    let file = folder.path().join("heap.pb.gz");
    let pprof = |arguments: &[&str]| {
        let mut go = command("go");
        go.args(["tool", "pprof", "-unit=bytes"]).args(arguments).arg(&file).succeeds()
    };
    report(&version_1(), &["-o"]).arg(&file).succeeds();
    pprof(&["-raw"]).prints(
        "alloc_objects/count alloc_space/bytes[dflt] inuse_objects/count inuse_space/bytes",
    );
    pprof(&["-top"]).prints("of 1326576B total").prints("make_line (inline)");
    pprof(&["-top", "-inuse_space", "-lines"]).prints("of 48000B total").prints("orders.c:12");

    let now = record(folder.path(), &orders(&["-g"]), &["400"]);
    report(&now, &["--base"]).arg(version_1()).arg("-o").arg(&file).succeeds();
    pprof(&["-top"]).prints("of 1326576B total").prints("-120000B");

    // The shell and its libc have frames before the program has.
    let under_shell =
        record(folder.path(), "sh".as_ref(), &["-c", &format!("{}; true", orders(&[]).display())]);
    report(&under_shell, &["-o"]).arg(&file).succeeds();
    pprof(&["-top"]).prints("File: orders").prints("load_catalogue");
}
