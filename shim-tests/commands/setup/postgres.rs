//! The drop-in for Debian's PostgreSQL service, on a real cluster in a temporary folder.

use std::process::Command;

use super::{Home, code_is_patched};
use crate::support::{Run, command};

const UNIT: &str = "postgresql@15-trial";

/// Stops its server when it is dropped.
struct Cluster(Home);

impl Cluster {
    fn shell(&self, script: &str) -> Command {
        let mut shell = command("sh");
        shell.args(["-ec", script]).current_dir("/").env("PG_CLUSTER_CONF_ROOT", self.0.at("conf"));
        shell.env("HERE", self.0.at("cluster")).env("LC_ALL", "C");
        shell
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.shell("pg_ctlcluster -m immediate 15 trial stop").finishes();
    }
}

#[test]
#[ignore = "needs root, postgresql-15 and systemd-analyze"]
fn pg_json_gets_past_pg_ctlcluster() {
    let cluster = Cluster(Home::new());
    let create = r#"install -d -o postgres "$HERE" "$PG_CLUSTER_CONF_ROOT"
        pg_createcluster -d "$HERE/data" -s "$HERE" -l "$HERE/log" -o external_pid_file="$HERE/pid" 15 trial -- --no-sync
        echo "listen_addresses = ''" >> "$PG_CLUSTER_CONF_ROOT/15/trial/postgresql.conf""#;
    cluster.shell(create).succeeds();
    let home = &cluster.0;
    home.write_drop_in(UNIT, &["--boost=pg-json"]);
    home.verified(UNIT);

    // What systemd would run, with the one specifier filled in.
    let drop_in = home.read(&format!("units/{UNIT}.service.d/mishim.conf"));
    let start = drop_in.rsplit_once("ExecStart=-").unwrap().1.replace("%i", "15-trial");
    cluster.shell(&start).succeeds();
    let smaps = cluster.shell(r#"cat "/proc/$(cat "$HERE/pid")/smaps""#).succeeds().stdout;
    assert!(smaps.contains(&home.library()) && code_is_patched(&smaps, "/bin/postgres"));
}
