//! The HTML page, used in a real browser.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{orders, record, report, section, version_1};
use crate::commands::profile::service::Service;
use crate::commands::profile::{input, snapshot};
use crate::support::{Run, command, compile, is_root, mishim, scratch};

const MARKUP: &str = "</script></title><img src=x id=injected><!--";

/// Opens the page, runs `steps` in it with the helpers of driver.js, and returns what they return.
pub fn browse(report: &mut Command, steps: &str) -> Value {
    browse_at(report, "", steps)
}

fn browse_at(report: &mut Command, fragment: &str, steps: &str) -> Value {
    let folder = scratch();
    let file = folder.path().join("page.html");
    let page = report.args(["--format", "html"]).succeeds().stdout;
    let driver = include_str!("driver.js");
    fs::write(
        &file,
        format!("{page}<script>{driver}\nanswer(async () => {{ {steps} }});</script>"),
    )
    .unwrap();
    let outcome = chromium(folder.path())
        .args(["--dump-dom", "--virtual-time-budget=5000"])
        .arg(format!("file://{}{fragment}", file.display()))
        .succeeds();
    let answer =
        outcome.stdout.split_once("<body>").and_then(|(_, body)| body.split_once("</body>"));
    serde_json::from_str(answer.unwrap().0).unwrap_or_else(|_| panic!("{outcome}"))
}

fn chromium(folder: &Path) -> Command {
    let mut chromium = command("chromium");
    chromium
        .args(["--headless", "--disable-gpu", "--no-first-run", "--window-size=1400,1000"])
        .args(["--disable-background-networking", "--disable-component-update", "--disable-sync"])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND")
        .arg(format!("--user-data-dir={}", folder.join("browser").display()))
        .args(is_root().then_some("--no-sandbox"));
    chromium
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_zooms_searches_and_chooses_a_process() {
    let steps = r##"
        const seen = { whole: share("load_catalogue"), curves: all("#timeline polygon").length };
        seen.top = all("#top td")[3].textContent;
        frame("total_up").dispatchEvent(new PointerEvent("pointermove"));
        seen.tip = one("#tip").textContent.split("\n").slice(1, 3);
        frame("total_up").click();
        seen.zoomed = [share("total_up"), share("load_catalogue"), bars("sizes"), bars("lifetimes") > 0];
        one("#reset").click();
        enter("#search", "XMALLOC", "input");
        seen.searched = [all(".match").length, one("#matched").textContent];
        one("#inverted").click();
        seen.inverted = share("xmalloc");
        one("#inverted").click();
        all("#metrics button")[3].click();
        seen.live = share("make_line");
        all("#metrics button")[0].click();
        enter("#process", "1", "change");
        seen.child = [share("print_invoices"), share("load_catalogue")];
        return seen;
    "##;
    let expected = json!({
        "whole": 79,
        "curves": 1,
        "top": "orders.c:26 load_catalogue ← main",
        "tip": ["orders.c:19 (97.7 KiB)", "orders.c:20 (97.7 KiB)"],
        "zoomed": [100, null, 1, true],
        "searched": [3, "1.1 MiB, 84.9% of all"],
        "inverted": 85,
        "live": 100,
        "child": [100, null],
    });
    assert_eq!(browse(&mut report(&version_1(), &[]), steps), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn names_and_commands_stay_text_in_a_page_of_changes() {
    let folder = scratch();
    let program = folder.path().join("orders");
    let mut objcopy = command("objcopy");
    objcopy.args(["--redefine-sym", "take_order=<img/id='injected'>"]);
    objcopy.arg(orders(&[])).arg(&program).succeeds();
    let now = record(folder.path(), &program, &["2000", MARKUP]);
    let steps = r##"
        frame("total_up").dispatchEvent(new PointerEvent("pointermove"));
        return {
            injected: all("#injected").length,
            texts: [document.title, one("#command").textContent, all("#top td")[7].textContent],
            tip: one("#tip").textContent,
            vanished: share("take_order") > 0,
        };
    "##;
    let seen = browse(report(&now, &["--base"]).arg(version_1()), steps);
    assert_eq!((&seen["injected"], &seen["vanished"]), (&json!(0), &json!(true)));
    assert_eq!(seen["tip"], "total_up\n195 KiB → 391 KiB\n+195 KiB");
    for (text, wanted) in seen["texts"].as_array().unwrap().iter().zip([MARKUP, MARKUP, "<img/id="])
    {
        assert!(text.as_str().unwrap().contains(wanted), "{seen}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_address_holds_the_view() {
    let view = r##"const view = () => [one("#process").value, one("[aria-pressed=true]").textContent, one("#search").value, rows()];"##;
    let steps = r##"
        const first = view();
        enter("#process", "0", "change");
        all("#metrics button")[1].click();
        frame("total_up").click();
        enter("#search", "orders.c:19", "input");
        const [chosen, fragment] = [view(), location.hash];
        for (let i = 0; i < 4; i++) await back();
        return { first, chosen, fragment, afterBack: view() };
    "##;
    let seen = browse(&mut report(&version_1(), &[]), &format!("{view}{steps}"));
    assert!(seen["first"] == seen["afterBack"] && seen["first"] != seen["chosen"], "{seen}");
    let fragment = seen["fragment"].as_str().unwrap();
    let sent =
        browse_at(&mut report(&version_1(), &[]), fragment, &format!("{view} return view();"));
    assert_eq!(sent, seen["chosen"]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_moves_among_frames_and_rows_lead_to_them() {
    let steps = r##"
        const stops = () => all("#flame [tabindex='0']").length;
        const focused = () => document.activeElement.ariaLabel;
        frame("main").focus();
        const walk = ["ArrowDown", "ArrowRight", "ArrowLeft", "ArrowUp"].map((name) => (key(name), focused()));
        key("ArrowDown");
        const details = one("#details").textContent.includes("% of all");
        key("Enter");
        const zoomed = [share(focused()), stops()];
        key("Escape");
        enter("#search", "no such thing", "input");
        const nothing = [one("#matched").textContent, rows().length];
        enter("#search", "", "input");
        one("#top button").click();
        return { walk: [walk[0], walk[1] !== walk[0], walk[2], walk[3]], details, zoomed, nothing, led: [focused(), rows().length] };
    "##;
    let expected = json!({
        "walk": ["load_catalogue", true, "load_catalogue", "main"],
        "details": true,
        "zoomed": [100, 1],
        "nothing": ["Nothing matches", 0],
        "led": ["load_catalogue", 1],
    });
    assert_eq!(browse(&mut report(&version_1(), &[]), steps), expected);
}

/// Returns the first row.
fn assert_same_rows(report: impl Fn() -> Command, title: &str) -> String {
    let (text, page) = (report().succeeds().stdout, browse(&mut report(), "return rows();"));
    let (lines, rows) = (section(&text, title), page.as_array().unwrap());
    assert!(!rows.is_empty() && rows.len() == lines.len(), "{page}\n{text}");
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for (line, row) in lines.iter().zip(rows) {
        assert!(words(line).ends_with(&words(row.as_str().unwrap())), "{page}\n{text}");
    }
    lines[0].to_owned()
}

#[test]
#[ignore = "needs Chromium and python3"]
fn the_pages_rows_are_the_texts() {
    let folder = scratch();
    let peak = record(folder.path(), &compile(&input("one_function_many_callers.c"), &[]), &[]);
    let first = assert_same_rows(|| report(&peak, &["--metric=peak"]), "Top sites");
    assert!(first.contains("new_node"), "{first}");

    let mut runner = mishim(["profile", "-o", "end", "--", "/usr/bin/python3"]);
    let mut service =
        Service::start(runner.arg(input("one_leak_many_callers.py")).current_dir(&folder));
    let base = snapshot(service.pid, &folder, "base");
    service.order('r');
    let now = snapshot(service.pid, &folder, "now");
    let first =
        assert_same_rows(|| report(&now, &["--base", base.to_str().unwrap()]), "Largest growth");
    assert!(first.contains("audit"), "{first}");
}
