//! The drop-in. No test starts a service manager: systemd reads the files, and we run the result.

use std::os::unix::process::CommandExt;

use super::{AWKWARD, Home};
use crate::support::install::whose_malloc;
use crate::support::{Outcome, Run, command};

const DROP_IN: &str = "units/app.service.d/mishim.conf";

impl Home {
    pub fn write_drop_in(&self, unit: &str, settings: &[&str]) -> Outcome {
        let file = format!("units/{unit}.service.d/mishim.conf");
        self.setup(&["systemd", unit, "--lib-dir=data/mishim", "-o", &file])
            .args(settings)
            .succeeds()
    }

    /// systemd's own account of the unit, after it has verified it without a complaint.
    pub fn verified(&self, unit: &str) -> String {
        let verify = |level| {
            let mut analyze = command("systemd-analyze");
            analyze
                .args(["verify", "--man=no", &format!("{unit}.service")])
                .env("SYSTEMD_LOG_LEVEL", level);
            analyze.env("SYSTEMD_UNIT_PATH", format!("{}:", self.at("units").display())).succeeds()
        };
        let complaints = verify("notice");
        assert!(!complaints.stderr.contains(unit), "{complaints}");
        verify("debug").stdout
    }
}

#[test]
fn a_users_drop_in_comes_and_goes_with_its_folder() {
    let home = Home::new();
    home.setup(&["systemd", "--user", "app", "--write"])
        .succeeds()
        .says("systemctl --user daemon-reload");
    let text = home.read("config/systemd/user/app.service.d/mishim.conf");
    assert!(text.contains(&format!("[Service]\nEnvironment=\"LD_PRELOAD={}\"\n", home.library())));
    home.setup(&["systemd", "--user", "app.service", "--undo"]).succeeds();
    assert!(!home.at("config/systemd/user/app.service.d").exists());
}

#[test]
fn the_services_own_preload_and_program_are_read() {
    let home = Home::new();
    let program = whose_malloc(&["-DOWN_MALLOC"]);
    let unit = format!(
        "[Service]\nEnvironment=A=1 \\\n 'LD_PRELOAD=%h/own.so'\nExecStart=-{} -x\n",
        program.display()
    );
    home.write("units/app.service", &unit);
    for _ in 0..2 {
        home.write_drop_in("app", &[]).says("defines malloc");
        assert!(home.read(DROP_IN).contains(&format!("={}:%h/own.so\"\n", home.library())));
    }
    home.write("units/app.service.d/override.conf", "[Service]\nEnvironment=LD_PRELOAD=/late.so\n");
    home.write_drop_in("app", &[]).says("override.conf is read after");
}

#[test]
fn a_folder_that_a_service_cannot_see_gets_a_warning() {
    let home = Home::new();
    command("chmod").arg("700").arg(home.at("")).succeeds();
    home.write_drop_in("app", &[]).says("another user cannot enter");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_reads_back_what_was_meant() {
    let home = Home::new();
    home.write(
        "units/app.service",
        "[Service]\nUser=daemon\nProtectHome=yes\nExecStart=/bin/true\n",
    );
    home.write_drop_in("app", &["--boost", "--only", AWKWARD]);
    let account = home.verified("app");
    assert!(
        account.contains(&format!("Environment: LD_PRELOAD={}\n", home.library())),
        "{account}"
    );
    assert!(account.contains(&format!("Environment: MISHIM_ONLY={AWKWARD}\n")), "{account}");
}

#[test]
#[ignore = "needs root"]
fn another_user_can_load_the_library_whatever_the_umask() {
    let home = Home::new();
    let script = "umask 077; exec \"$0\" setup systemd app --install --lib-dir=data/mishim";
    command("sh").args(["-c", script, crate::support::RUNNER]).current_dir(home.at("")).succeeds();
    let mut service = command("cat");
    service.arg("/proc/self/maps").env("LD_PRELOAD", home.library()).uid(65534).gid(65534);
    service.succeeds().prints(&home.library());
}

#[test]
fn a_service_that_filters_system_calls_is_allowed_the_shims() {
    let home = Home::new();
    for (lines, is_filtered) in [
        ("SystemCallFilter=@basic-io @file-system\n", true),
        ("SystemCallFilter=~@memlock madvise\n", true),
        ("SystemCallFilter=@basic-io\nSystemCallFilter=\n", false),
        ("", false),
    ] {
        home.write("units/app.service", &format!("[Service]\nExecStart=/bin/true\n{lines}"));
        home.write_drop_in("app", &[]);
        assert_eq!(
            home.read(DROP_IN).contains("\nSystemCallFilter=madvise "),
            is_filtered,
            "{lines}"
        );
    }
}
