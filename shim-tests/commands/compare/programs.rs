use serde_json::json;

use super::{Fixture, mebibytes};
use crate::support::{install::install, program};

#[test]
fn a_pipeline_is_broken_down_by_program() {
    let fixture = Fixture::new();
    for name in ["a_compiler_with_a_long_name", "linker"] {
        install(&program("busy"), fixture.0.path().join(name));
    }
    let pipeline = "./a_compiler_with_a_long_name 16 $FIRST | ./linker 4 $SECOND";
    // With fewer rounds, one stall of the machine would cost the verdict.
    let options = "-r 12 -a system:FIRST=400,SECOND=150 -a mishim:FIRST=150,SECOND=400,label=shim";
    let outcome = fixture.compare(options, &[pipeline]);
    outcome.prints("Program linker:").prints("--only=a_compiler_with_a_long_name\n");
    let programs = fixture.column("programs");
    let compiler = &programs[0]["a_compiler_with_a_long_name"];
    assert!((0.25..0.45).contains(&compiler["cpu_times"][0].as_f64().unwrap()), "{compiler}");
    assert!((16.0..20.0).contains(&mebibytes(&compiler["memory_usage_byte"][0])));
    let pages = (16 << 20) / rustix::param::page_size() as u64;
    assert!((pages..pages + 500).contains(&compiler["faults"][0].as_u64().unwrap()));
    assert_eq!(programs[1]["linker"]["verdict"], "slower");
}

#[test]
fn a_single_program_is_not() {
    let fixture = Fixture::new();
    fixture.compare("-r 1 -a mishim", &["sleep 0.05; exit"]);
    assert_eq!(fixture.column("programs"), json!([{}, {}]));
}
