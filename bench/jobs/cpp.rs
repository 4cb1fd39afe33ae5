//! Stock C++ programs that allocate heavily.

use super::programs::against_all;
use super::{CC, Job};
use crate::harness::work_dir::Tool;
use crate::inputs::{builds, crates};

pub const Z3: Job = Job {
    name: "z3",
    about: "z3 factors a number by solving for two bit vectors.",
    on_request: false,
    tools: &[CC, Tool { program: "z3", package: "z3" }],
    measure: |work| {
        work.write("factors.smt2", include_str!("../inputs/programs/factors.smt2"))?;
        against_all(work, "z3", "z3 factors.smt2")
    },
};

pub const YOSYS: Job = Job {
    name: "yosys",
    about: "Yosys synthesises a multiplier down to gates.",
    on_request: false,
    tools: &[CC, Tool { program: "yosys", package: "yosys" }],
    measure: |work| {
        work.write("multiplier.v", include_str!("../inputs/programs/multiplier.v"))?;
        against_all(work, "yosys", "yosys -q -p 'synth -noabc -flatten' multiplier.v")
    },
};

pub const CMAKE: Job = Job {
    name: "cmake",
    about: "CMake runs a script that derives object names and flags for 15,000 source files.",
    on_request: false,
    tools: &[CC, Tool { program: "cmake", package: "cmake" }],
    measure: |work| {
        work.write("objects.cmake", include_str!("../inputs/programs/objects.cmake"))?;
        against_all(work, "cmake", "cmake -P objects.cmake")
    },
};

pub const CPPCHECK: Job = Job {
    name: "cppcheck",
    about: "Cppcheck checks the style of two files of jq's source.",
    on_request: false,
    tools: &[CC, Tool { program: "cppcheck", package: "cppcheck" }],
    measure: |work| {
        crates::unpack(work, crates::JQ)?;
        let files = format!("{0}/jv_parse.c {0}/jv_aux.c", builds::JQ_SOURCES);
        against_all(work, "cppcheck", &format!("cppcheck -q --enable=style {files}"))
    },
};
