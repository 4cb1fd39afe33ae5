//! The HTML page, used in a real browser.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{orders, record, report, version_1};
use crate::support::{Run, command, is_root, scratch};

const MARKUP: &str = "</script></title><img src=x id=injected><!--";

/// Opens the page, runs `steps` in it with the helpers of driver.js, and returns what they return.
pub fn browse(report: &mut Command, steps: &str) -> Value {
    let folder = scratch();
    let file = folder.path().join("page.html");
    let page = report.args(["--format", "html"]).succeeds().stdout;
    let driver = include_str!("driver.js");
    fs::write(&file, format!("{page}<script>{driver}\nanswer(() => {{ {steps} }});</script>"))
        .unwrap();
    let outcome = chromium(folder.path()).arg("--dump-dom").arg(&file).succeeds();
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
        "top": "load_catalogue orders.c:26 ← main orders.c:42",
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
