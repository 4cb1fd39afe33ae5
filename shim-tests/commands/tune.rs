//! `mishim tune`, on commands that print a score of their settings, so that no clock decides.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Run, compile, mishim, program, scratch, source};

/// Runs `script`, which may raise `$score`.
fn tune(folder: &Path, options: &[&str], script: &str) -> Command {
    let mut command =
        mishim(["tune", "--time-budget", "1h", "-M", "7", "--metric", "score=score (\\d+)"]);
    command
        .args(options)
        .arg(format!("score=100\n{script}\necho score $score >&2"))
        .current_dir(folder);
    command
}

fn settings(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

#[test]
fn gains_are_combined_and_a_change_of_output_is_discarded() {
    let folder = scratch();
    let script = "test \"$MISHIM_START_AFTER\" = 0 && score=$((score + 20))
        test \"$MISHIM_HUGE_PAGES\" = never && score=$((score + 10))
        case $MISHIM_MIMALLOC in *purge_delay=-1*) score=900; echo wrong; esac";
    let outcome = tune(folder.path(), &[], script).succeeds();
    outcome.prints("Discarded --mimalloc=purge_delay=-1: it changed the output").prints("1.30x");
    let file = folder.path().join("mishim.toml");
    assert_eq!(settings(&file), ["format = 1", "huge-pages = \"never\"", "start-after = \"0\""]);
    let shown = ["--", "printenv", "MISHIM_HUGE_PAGES"];
    mishim(["run", "--config"]).arg(&file).args(shown).succeeds().prints("never");
}

#[test]
fn a_lead_that_fresh_runs_do_not_confirm_is_no_winner() {
    let folder = scratch();
    // The search has one untimed and seven timed runs of a setting, and the luck ends with them.
    let script = "if test \"$MISHIM_START_AFTER\" = 0; then
        test -e runs && read -r runs < runs; echo $((runs + 1)) > runs; test ${runs:-0} -lt 8 && score=200; fi";
    tune(folder.path(), &[], script)
        .succeeds()
        .prints("--start-after=0")
        .prints("Nothing beat the default");
    assert!(!folder.path().join("mishim.toml").exists());
}

#[test]
fn the_memory_limit_overrules_speed() {
    let folder = scratch();
    let script = format!(
        "test \"$MISHIM_START_AFTER\" = 0 && score=900 && {} 24
        test \"$MISHIM_HUGE_PAGES\" = never && score=$((score + 10))",
        program("holds_memory").display()
    );
    let outcome = tune(folder.path(), &["--max-memory", "20M", "-o", "out"], &script).succeeds();
    outcome.prints("--start-after=0: it needed more than 20 MiB");
    assert_eq!(settings(&folder.path().join("out")), ["format = 1", "huge-pages = \"never\""]);
}

#[test]
fn without_a_usable_setting_no_file_is_written() {
    let folder = scratch();
    tune(folder.path(), &["--max-memory", "1K"], "").exits_with(1).prints("No setting kept");
    tune(folder.path(), &[], "echo why; exit 3").exits_with(1).prints("status 3").prints("| why");
    let fixed = compile(&source("support/programs/malloc_by_address.c"), &["-static"]);
    mishim(["tune", "--"]).arg(fixed).current_dir(&folder).exits_with(1).prints("proof");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn refusals_come_before_the_search() {
    let folder = scratch();
    let tune =
        |arguments: &[&str]| mishim(["tune"]).args(arguments).current_dir(&folder).exits_with(2);
    tune(&["--goal", "settled-memory", "true"]).says("--server-idle");
    tune(&["true", "ls"]).says("one command");
    tune(&["--time-budget", "1", "sleep 0.1"]).says("at least --time-budget");
    fs::write(folder.path().join("mishim.toml"), "stats = true\n").unwrap();
    tune(&["true"]).says("tune did not write it");
}

#[test]
fn the_goal_can_be_memory() {
    let folder = scratch();
    let script = format!(
        "size=16; test \"$MISHIM_HUGE_PAGES\" = never && size=4 score=50
        test \"$MISHIM_START_AFTER\" = 0 && size=$((size + 8)) score=900
        {} $size",
        program("holds_memory").display()
    );
    let outcome = tune(folder.path(), &["--goal", "memory"], &script).succeeds();
    outcome.prints("judged by peak memory").prints("less memory").prints("0.50x");
    let first_table = outcome.stdout.lines().find(|line| line.starts_with("Candidate")).unwrap();
    let headings: Vec<_> =
        first_table.split("  ").map(str::trim).filter(|it| !it.is_empty()).collect();
    assert_eq!(headings, ["Candidate", "Peak", "95% interval", "Ratio", "95% interval", "Verdict"]);
    let settings = settings(&folder.path().join("mishim.toml")).join("\n");
    assert!(
        settings.contains("huge-pages = \"never\"") && !settings.contains("start-after"),
        "{settings}"
    );
}
