//! Rivals' settings, and their lean variants.

use serde_json::json;

use super::Fixture;

#[test]
#[ignore = "needs libjemalloc2"]
fn a_rival_shows_its_settings_and_also_runs_lean() {
    let fixture = Fixture::new();
    let exports = "--export-csv out.csv --export-markdown out.md --export-html out.html";
    let scored = r#"echo "$MALLOC_CONF" >> seen; case $MALLOC_CONF in thp*) echo 2 >&2;; *) echo 1 >&2;; esac"#;
    let outcome =
        fixture.compare(&format!(r"-r 8 -a jemalloc --metric score=(\d) {exports}"), &[scored]);
    outcome.prints("jemalloc (with MALLOC_CONF=thp:always,metadata_thp:auto) won");
    assert_eq!(fixture.column("name"), json!(["system", "jemalloc", "jemalloc-lean"]));
    let lean = fixture.column("variables")[2]["MALLOC_CONF"].as_str().unwrap().to_owned();
    assert!(lean.contains("background_thread:true") && fixture.read("seen").contains(&lean));
    for file in ["out.csv", "out.md", "out.html", "results.json"] {
        let text = fixture.read(file);
        assert!(text.contains("thp:always") && text.contains("narenas:2"), "{file}");
    }
    for options in
        ["--no-lean -a jemalloc", "-a jemalloc:MALLOC_CONF=narenas:1", "-a jemalloc-lean"]
    {
        fixture.compare(&format!("-r 1 {options} true"), &[]);
        assert_eq!(fixture.column("name").as_array().unwrap().len(), 2, "{options}");
    }
}
