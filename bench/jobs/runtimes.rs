//! Stock programs that map most of their heap themselves, where no `malloc` sees it.

use anyhow::Result;

use super::programs::against_all;
use super::{CC, Job, PYTHON3};
use crate::harness::record::Measurements;
use crate::harness::work_dir::{Tool, WorkDir};
use crate::inputs;

pub const PYTHON: Job = Job {
    name: "python",
    about: "Python loads 10 MB of parcels, groups and sorts them, and writes a quarter as JSON. \
        It keeps its own allocator for blocks of up to 512 bytes.",
    on_request: false,
    tools: &[CC, PYTHON3],
    measure: |work| {
        work.write("cities.py", include_str!("../inputs/programs/cities.py"))?;
        on_parcels(work, "python", "python3 cities.py")
    },
};

pub const PHP: Job = Job {
    name: "php",
    about: "PHP does the same as the Python job. It loads no extensions, because with Debian's it \
        crashes under a plain preload of the rivals.",
    on_request: false,
    tools: &[CC, Tool { program: "php", package: "php-cli" }],
    measure: |work| {
        work.write("cities.php", include_str!("../inputs/programs/cities.php"))?;
        on_parcels(work, "php", "php -n -d memory_limit=-1 cities.php")
    },
};

pub const NODE: Job = Job {
    name: "node",
    about: "Node.js does the same as the Python job.",
    on_request: false,
    tools: &[CC, Tool { program: "node", package: "nodejs" }],
    measure: |work| {
        work.write("cities.cjs", include_str!("../inputs/programs/cities.cjs"))?;
        on_parcels(work, "node", "node cities.cjs")
    },
};

pub const RUBY: Job = Job {
    name: "ruby",
    about: "Ruby does the same as the Python job.",
    on_request: false,
    tools: &[CC, Tool { program: "ruby", package: "ruby" }],
    measure: |work| {
        work.write("cities.rb", include_str!("../inputs/programs/cities.rb"))?;
        on_parcels(work, "ruby", "ruby cities.rb")
    },
};

pub const JAVA: Job = Job {
    name: "java",
    about: "Java fills a map with every word of a 3 MB file and its lines, with the JVM's defaults.",
    on_request: false,
    tools: &[CC, Tool { program: "javac", package: "default-jdk-headless" }],
    measure: |work| {
        let source = include_str!("../inputs/programs/Words.java");
        work.cached("Words.class", source, || {
            work.write("Words.java", source)?;
            work.run("javac Words.java").map(drop)
        })?;
        against_all(work, "java", &format!("java Words {}", inputs::parcels(work, 3)?))
    },
};

pub const GXX: Job = Job {
    name: "g++",
    about: "g++ compiles a short program that uses the standard containers, with `-O1`.",
    on_request: false,
    tools: &[CC, Tool { program: "g++", package: "g++" }],
    measure: |work| {
        work.write("inventory.cpp", include_str!("../inputs/programs/inventory.cpp"))?;
        against_all(work, "g++", "g++ -O1 -S inventory.cpp -o -")
    },
};

fn on_parcels(work: &WorkDir, name: &str, command: &str) -> Result<Measurements> {
    against_all(work, name, &format!("{command} {}", inputs::parcels(work, 10)?))
}
