//! What setup writes, refuses to write, and removes.

use std::fs;

use super::Home;
use crate::support::Run;

const EXPORTS: &str = "config/mishim/exports.sh";

#[test]
fn it_prints_until_it_is_asked_to_write_and_then_can_undo() {
    let home = Home::new();
    let printed = home.setup(&["shell"]).succeeds().stdout;
    assert!(!home.at("config").exists());
    assert_eq!(home.setup(&["shell", "--write"]).succeeds().says(EXPORTS).stdout, "");
    assert_eq!(home.read(EXPORTS), printed);
    home.setup(&["shell", "--write", "--huge-pages=never"]).succeeds();
    assert!(home.read(EXPORTS).contains("MISHIM_HUGE_PAGES='never'"));
    home.setup(&["shell", "--undo"]).succeeds().says("removed");
    assert!(!home.at(EXPORTS).exists());
    home.setup(&["shell", "--undo"]).succeeds().says("nothing to undo");
}

#[test]
fn it_leaves_alone_what_it_did_not_write() {
    let home = Home::new();
    home.setup(&["shell", "-o", "ours"]).succeeds();
    home.write("edited", &(home.read("ours") + "export MINE=1\n"));
    home.write("foreign", "precious\n");
    home.write("empty", "");
    std::os::unix::fs::symlink("ours", home.at("link")).unwrap();
    let cases = [
        ("edited", "has been edited"),
        ("foreign", "not written by"),
        ("empty", "not written by"),
        ("link", "not a plain file"),
    ];
    for (name, reason) in cases {
        let before = home.read(name);
        for action in ["--write", "--undo"] {
            home.setup(&["shell", "--stats", action, "-o", name]).exits_with(125).says(reason);
            assert_eq!(home.read(name), before);
        }
    }
}

#[test]
fn a_file_that_only_went_through_another_editor_is_still_ours() {
    let home = Home::new();
    home.setup(&["docker", "-o", "lines"]).succeeds();
    home.write("lines", &format!("\u{feff}{}", home.read("lines").replace('\n', "\r\n")));
    home.setup(&["docker", "--undo", "-o", "lines"]).succeeds().says("removed");
}

#[test]
fn bad_requests_write_nothing() {
    let home = Home::new();
    home.setup(&["shell", "-o", "etc/ld.so.preload"]).exits_with(2);
    home.setup(&["shell", "--write", "--huge-pages=alway"]).exits_with(2).says("always");
    home.setup(&["shell", "--write", "--lib-dir", "a b"]).exits_with(2).says("a space");
    home.setup(&["wrapper", "--write"]).exits_with(2);
    home.setup(&["systemd", "--user", "--write", "../x"]).exits_with(2).says("not the name");
    home.setup(&["systemd", "--user", "--write", "x.socket"]).exits_with(2).says("not a service");
    assert_eq!(fs::read_dir(home.at("")).unwrap().count(), 0);
}

#[test]
fn a_preview_changes_nothing_and_says_how_to_install() {
    let home = Home::new();
    home.write("data/mishim/libmishim.so", "older");
    let formats: [&[&str]; 3] = [&["wrapper"], &["shell"], &["systemd", "--user", "app"]];
    for format in formats {
        let preview = home.setup(format).args(["--boost", "--", "sort"]).succeeds();
        preview.prints(&home.library()).says("mishim lib --install");
    }
    home.setup(&["docker", "--boost", "--", "sort"]).succeeds();
    assert_eq!(home.read("data/mishim/libmishim.so"), "older");
    assert_eq!(["", "data/mishim"].map(|it| fs::read_dir(home.at(it)).unwrap().count()), [1, 1]);
}

#[test]
fn the_list_has_each_file_and_the_state_of_its_library() {
    let home = Home::new();
    home.setup(&["shell", "--write"]).succeeds();
    home.setup(&["systemd", "--user", "app", "--write", "--lib-dir=100%'\"x"]).succeeds();
    home.setup(&["wrapper", "-o", "far/fast", "--lib-dir=it's", "sort"]).succeeds();
    home.setup(&["docker", "-o", "image/lines"]).succeeds();
    // Files in the usual places need no record.
    home.setup(&["systemd", "--user", "old", "-o", "old"]).succeeds();
    home.write("config/systemd/user/old.service.d/mishim.conf", &home.read("old"));
    home.setup(&["systemd", "--user", "old", "--undo", "-o", "old"]).succeeds();
    let states = || {
        let list =
            home.setup(&["list"]).succeeds().stdout.replace(home.at("").to_str().unwrap(), "~/");
        list.lines()
            .filter(|line| line.contains("~/"))
            .map(str::trim)
            .collect::<Vec<_>>()
            .join("\n")
    };
    let expected = "~/config/mishim/exports.sh\n~/data/mishim/libmishim.so is current
~/config/systemd/user/app.service.d/mishim.conf\n~/100%'\"x/libmishim.so is current
~/config/systemd/user/old.service.d/mishim.conf\n~/data/mishim/libmishim.so is current
~/far/fast\n~/it's/libmishim.so is current
~/image/lines\n~/image/libmishim/libmishim.so is current";
    assert_eq!(states(), expected);

    home.write("data/mishim/libmishim.so", "older");
    fs::remove_file(home.at("it's/libmishim.so")).unwrap();
    home.write("far/fast", &(home.read("far/fast") + "# mine\n"));
    assert_eq!(states().matches("is outdated").count(), 2);
    assert!(states().contains("~/far/fast (edited since)\n~/it's/libmishim.so is missing"));
}
