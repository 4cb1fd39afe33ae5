//! The lines for a Dockerfile. No test builds an image.

use std::fs;

use super::{AWKWARD, Home};
use crate::support::{Run, command, library};

#[test]
fn printing_installs_nothing_and_names_only_the_images_paths() {
    let home = Home::new();
    let outcome = home.setup(&["docker", "--huge-pages=always"]).succeeds();
    outcome.prints("\nCOPY [\"libmishim/\", \"/usr/local/lib/mishim/\"]\n");
    outcome.prints(
        "\nENV LD_PRELOAD=\"/usr/local/lib/mishim/libmishim.so${LD_PRELOAD:+:$LD_PRELOAD}\"\n",
    );
    outcome.prints("\nENV MISHIM_HUGE_PAGES=\"always\"\n");
    assert_eq!(fs::read_dir(home.at("")).unwrap().count(), 0);
}

#[test]
fn writing_puts_the_library_in_the_build_context() {
    let home = Home::new();
    home.setup(&["docker", "--lib-dir=/opt/shim", "-o", "my app/lines"]).succeeds();
    assert!(home.read("my app/lines").contains("\"/opt/shim/libmishim.so"));
    assert!(home.read("my app/libmishim/libmishim.NOTICE").contains("mimalloc"));
    command("cmp").arg(library()).arg(home.at("my app/libmishim/libmishim.so")).succeeds();
}

#[test]
fn the_runner_can_come_too() {
    let home = Home::new();
    home.setup(&["docker", "--with-runner", "--lib-dir=/opt/shim", "-o", "app/lines"]).succeeds();
    let lines = home.read("app/lines");
    assert!(lines.contains("with glibc 2.17 or later"), "{lines}");
    assert!(
        lines.contains(
            "\nRUN [\"/opt/shim/mishim\", \"--version\"]\nENV PATH=\"$PATH:/opt/shim\"\n"
        )
    );
    let mut copy = command(home.at("app/libmishim/mishim"));
    copy.args(["run", "--stats", "--start-after=0", "ls"]).succeeds().says("mimalloc");
}

#[test]
fn values_stay_text() {
    let home = Home::new();
    let outcome = home.setup(&["docker", "--only", AWKWARD]).succeeds();
    outcome.prints(r#"ENV MISHIM_ONLY="a b'c\"d\$HOME`id`\\n%i;*é""#);
    home.setup(&["docker", "--only", "a\nRUN b"]).exits_with(2).says("control character");
}
