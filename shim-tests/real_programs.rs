//! Real programs give the same results under the shim.

use crate::support::RUNNER;
use crate::support::postgres::Cluster;

#[test]
#[ignore = "needs postgresql"]
fn postgresql_serves_queries() {
    let cluster = Cluster::create("UTF8");
    for start in [Cluster::start, Cluster::start_with_pg_ctl] {
        let server = start(&cluster, &[RUNNER, "run", "--"]);
        let maps = server.sql("select pg_read_file('/proc/self/maps')");
        assert!(maps.contains("libmishim"), "{maps}");
        server.stop();
    }
}
