use super::Fixture;
use crate::support::{Run, command, read_json};

const FILES: &str = "--export-csv out.csv --export-markdown out.md --export-html out.html";

#[test]
fn names_and_commands_stay_text() {
    let fixture = Fixture::new();
    let name = "=SUM(1,2)<img src=x>|`\x1b[2J";
    let outcome =
        fixture.compare(&format!("-r 2 {FILES} -n"), &[name, "true '</pre><script>'", "true"]);
    assert!(!outcome.stdout.contains('\x1b'));
    assert!(fixture.read("out.csv").lines().nth(1).unwrap().starts_with("\"'=SUM(1,2)"));
    assert!(fixture.read("out.md").contains("| `` =SUM(1,2)<img src=x>\\|` [2J `` |"));
    let page = fixture.read("out.html");
    assert!(!page.contains("<img") && !page.contains("<script"));
    assert!(page.contains("&lt;/pre&gt;&lt;script&gt;") && page.matches("<svg").count() == 2);
    assert_eq!(fixture.column("command")[0], name);
}

#[test]
fn a_zone_model_is_labelled_in_every_output() {
    let fixture = Fixture::new();
    let outcome =
        fixture.compare(&format!("-r 1 {FILES} -a mishim:zone-model=zone-first,label=named-at-such-length-that-the-line-breaks ls"), &[]);
    for output in ["out.csv", "out.md", "out.html", "results.json"]
        .map(|file| fixture.read(file))
        .iter()
        .chain([&outcome.stdout])
    {
        assert!(
            output.contains("Linux model of zone dispatch; not a macOS measurement"),
            "{output}"
        );
    }
}

#[test]
fn the_table_fits_eighty_columns_and_has_colour_only_on_request() {
    let fixture = Fixture::new();
    let long = format!("true {}", "argument ".repeat(20));
    let outcome = fixture.compare("-r 2 -a system -a mishim:huge-pages=never", &[&long, "true"]);
    let lines = outcome.stdout.lines().take_while(|line| !line.contains("use it:"));
    assert!(
        lines.clone().count() > 10 && lines.clone().all(|line| line.chars().count() <= 80),
        "{outcome}"
    );
    assert!(!outcome.stdout.contains('\x1b') && outcome.stderr.is_empty(), "{outcome}");
    fixture.compare("-r 1 --style color true ls", &[]).prints("\x1b[1mCandidate");
    assert_eq!(fixture.compare("-r 1 --style none true ls", &[]).stdout, "");
}

#[test]
#[ignore = "needs hyperfine"]
fn exports_begin_with_hyperfines_keys_and_columns() {
    let fixture = Fixture::new();
    let options = "-r 2 -N -L x 1,2 -u millisecond --export-csv out.csv --export-markdown out.md";
    let headings =
        || ["out.csv", "out.md"].map(|file| fixture.read(file).lines().next().unwrap().to_owned());
    let mut hyperfine = command("hyperfine");
    hyperfine.args(options.split(' ')).args(["--export-json", "theirs.json", "true {x}"]);
    hyperfine.current_dir(&fixture.0).succeeds();
    let (their_headings, theirs) = (headings(), read_json(&fixture.0.path().join("theirs.json")));

    fixture.compare(options, &["true {x}"]);
    for (ours, theirs) in headings().iter().zip(their_headings) {
        assert!(ours.starts_with(&theirs), "{ours}\n{theirs}");
    }
    for (key, value) in theirs["results"][1].as_object().unwrap() {
        let ours = &fixture.column(key)[1];
        assert_eq!(std::mem::discriminant(ours), std::mem::discriminant(value), "{key}");
        assert!(
            !["command", "parameters", "exit_codes"].contains(&&**key) || ours == value,
            "{key}"
        );
    }
}
