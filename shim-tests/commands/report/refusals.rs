//! Files and arguments that `report` turns away.

use std::fs;
use std::path::Path;

use super::{report, version_1};
use crate::support::{Run, scratch};

#[test]
fn each_bad_file_is_refused_with_its_cause() {
    let good = fs::read(version_1()).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let cases: [(&[u8], &str); 9] = [
        (b"", "it is empty"),
        (&good[..10], "truncated"),
        (&good[..good.len() - 7], "truncated: 7 bytes are missing"),
        (&[&good[..], b"\n"].concat(), "something follows its end"),
        (&flipped, "damaged"),
        (b"{\"format\": 1}", "not a mishim profile"),
        (b"mishim-profile 2 whatever comes then", "it has format 2"),
        (b"mishim-profile 1 50000000000 90000000000\n", "at most 1 GiB"),
        (b"mishim-profile 1 1000000 1000000000\n", "more than 100 times its size"),
    ];
    let folder = scratch();
    let file = folder.path().join("bad");
    for (content, cause) in cases {
        fs::write(&file, content).unwrap();
        report(&file, &[]).exits_with(2).says(cause).says(file.to_str().unwrap());
    }
    report(Path::new("/dev/zero"), &[]).exits_with(2).says("not a mishim profile");
    report(folder.path(), &[]).exits_with(2).says("directory");
    report(&version_1(), &["--base", "absent"]).exits_with(2).says("cannot read absent");
}

#[test]
fn a_report_never_replaces_its_profile() {
    let folder = scratch();
    let file = folder.path().join("only-copy");
    fs::copy(version_1(), &file).unwrap();
    report(&file, &["-o", "./only-copy"]).current_dir(&folder).exits_with(2).says("would destroy");
    assert_eq!(fs::read(file).unwrap(), fs::read(version_1()).unwrap());
}

#[test]
fn a_process_or_folder_that_is_not_there_is_an_error() {
    report(&version_1(), &["--pid", "0"]).exits_with(2).says("no process 0");
    report(&version_1(), &["-o", "/nonexistent/x"])
        .exits_with(125)
        .says("/nonexistent/x: No such file or directory");
    report(&version_1(), &["--debug-dir", "absent"]).exits_with(2).says("absent is not a folder");
}
