//! The split of resident memory, and the program's own mappings.

use serde_json::Value;

use super::service::Service;
use super::{build, functions, list, record, report};
use crate::support::postgres::eventually;
use crate::support::{RUNNER, Run, command, mishim, scratch, source};

const MIB: f64 = (1 << 20) as f64;

fn mib(bytes: &Value) -> f64 {
    bytes.as_f64().unwrap() / MIB
}

#[test]
fn each_mapping_is_under_its_stack_and_no_block_passes_for_one() {
    for heap in ["mimalloc", "system"] {
        let recorded = record(&["--heap", heap], build("profile_mappings.c", &[]), &["known"]);
        let process = &recorded.processes()[0];
        for (function, mapped, resident) in [
            ("touch_half", 16.0, 8.0),
            ("only_reserve", 64.0, 0.0),
            ("share", 3.0, 3.0),
            ("to_be_moved", 0.0, 0.0),
            ("grow", 5.0, 5.0),
            ("cut_middle", 4.0, 4.0),
            ("move_break", 6.0, 6.0),
        ] {
            let site = list(&process["mappings"]).iter().find(|it| functions(it)[0] == function);
            let site = site.unwrap_or_else(|| panic!("{function}: {}", process["mappings"]));
            assert_eq!(mib(&site["mapped_bytes"]), mapped, "{site}");
            assert!((mib(&site["resident_bytes"]) - resident).abs() < 0.1, "{site}");
        }
        assert_eq!(list(&process["mappings"]).len(), 7, "{}", process["mappings"]);
        let last = &process["resident"]["last"];
        assert!((mib(&last["mappings_bytes"]) - 26.0).abs() < 1.0, "{last}");
        assert!((mib(&last["live_bytes"]) - 59.3).abs() < 1.0, "{last}");
        assert_eq!(process["heap"], heap);
        recorded.outcome.says("touch_half").says("'s heap: ");
    }
}

#[test]
fn the_part_that_grows_is_named_and_all_parts_add_up() {
    for (kind, heap, part, words) in [
        ("leak", "mimalloc", "live", "a leak"),
        ("fragment", "system", "free", "fragmentation"),
        ("map", "mimalloc", "mappings", "outside malloc"),
    ] {
        let folder = scratch();
        let [end, now] = ["end", "now"].map(|name| folder.path().join(name));
        let mut service = Service::profiled(&end, &["--heap", heap], kind);
        let mut snapshot = mishim(["snapshot", &service.pid.to_string(), "-o"]);
        snapshot.arg(&now);
        let mut resident = || {
            snapshot.succeeds();
            report(&now)["processes"][0]["resident"].take()
        };
        assert!(eventually(|| resident()["growing"] == part), "{kind}: {}", resident()["verdict"]);
        for format in ["text", "html"] {
            mishim(["report", "--format", format])
                .arg(&now)
                .succeeds()
                .prints(words.split(' ').next_back().unwrap());
        }

        service.order('p');
        let last = resident()["last"].take();
        let parts = last
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| key.ends_with("_bytes") && *key != "pss_bytes");
        let sum: f64 = parts.map(|(_, bytes)| mib(bytes)).sum();
        let rollup =
            std::fs::read_to_string(format!("/proc/{}/smaps_rollup", service.pid)).unwrap();
        let kib = rollup.split_whitespace().skip_while(|&word| word != "Rss:").nth(1).unwrap();
        assert!((sum - kib.parse::<f64>().unwrap() / 1024.0).abs() < 0.5, "{last}\n{rollup}");
        service.ends_well();
    }
}

#[test]
fn growth_between_snapshots_shows_who_mapped_it() {
    let folder = scratch();
    let _service = Service::profiled(&folder.path().join("p"), &["--every=200ms"], "map");
    let mut changes = mishim(["report", "p", "--base", "p.0001"]);
    changes.current_dir(&folder);
    assert!(eventually(|| changes.finishes().stdout.contains("mapped by map_region")));
}

#[test]
fn a_thread_that_is_stopped_in_the_sampler_holds_up_no_mapping() {
    let recorded = record(&["--exact"], build("profile_mappings.c", &[]), &["stopped"]);
    let mappings = list(&recorded.processes()[0]["mappings"]);
    assert!(mappings.iter().all(|site| site["mapped_bytes"] == 0), "{mappings:?}");
}

#[test]
fn what_is_unmapped_while_a_thread_is_stopped_in_the_sampler_stops_counting() {
    let recorded = record(&["--exact"], build("profile_mappings.c", &[]), &["unmap-stopped"]);
    let mappings = list(&recorded.processes()[0]["mappings"]);
    assert!(
        !mappings.is_empty() && mappings.iter().all(|it| it["mapped_bytes"] == 0),
        "{mappings:?}"
    );
    assert!(!recorded.report["notes"].to_string().contains("unrecorded"));
}

#[test]
fn a_short_program_owns_up_to_its_mappings() {
    let script = source("commands/report/scripts/profile_owns_up_to_mmap.sh");
    command("sh").arg(script).env("MISHIM", RUNNER).succeeds();
}
