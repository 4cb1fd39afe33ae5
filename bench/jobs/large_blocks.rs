//! Programs that keep most of their data in a few large blocks.

use anyhow::Result;

use super::programs::against_all;
use super::{CC, Job, PYTHON3};
use crate::harness::candidates::{self, BOOST, GLIBC, MISHIM, PLAIN_MIMALLOC};
use crate::harness::compare::Compare;
use crate::harness::record::Measurements;
use crate::harness::work_dir::{Tool, WorkDir};
use crate::inputs::{self, builds};

pub const NUMPY: Job = Job {
    name: "numpy",
    about: "NumPy standardises and smooths a table of 22 MiB, and finds its outliers. It asks for \
        huge pages for large arrays itself, on any allocator.",
    on_request: false,
    tools: &[CC, PYTHON3, Tool { program: "f2py3", package: "python3-numpy" }],
    measure: |work| {
        with_numpy(work, "numpy", "readings.py", include_str!("../inputs/programs/readings.py"))
    },
};

pub const FRAMES: Job = Job {
    name: "numpy-frames",
    about: "NumPy stacks and blends frames of 2 MiB, with several arrays of up to 11 MiB live at once.",
    measure: |work| {
        with_numpy(work, "numpy, frames", "frames.py", include_str!("../inputs/programs/frames.py"))
    },
    ..NUMPY
};

fn with_numpy(work: &WorkDir, name: &str, file: &str, source: &str) -> Result<Measurements> {
    work.write(file, source)?;
    let version = work.run("python3 -c 'import numpy; print(numpy.__version__)'")?;
    let mut measured = against_all(work, name, &format!("python3 {file}"))?;
    measured.software.push(format!("NumPy {}", version.trim()));
    Ok(measured)
}

pub const SORT: Job = Job {
    name: "sort",
    about: "sort orders a web server's log of 30 MB by client.",
    on_request: false,
    tools: &[CC],
    measure: |work| {
        inputs::access_log(work)?;
        against_all(work, "sort", "sort access.log")
    },
};

pub const ZSTD: Job = Job {
    name: "zstd",
    about: "`zstd --long` compresses 50 MB of parcels.",
    on_request: false,
    tools: &[CC, Tool { program: "zstd", package: "zstd" }],
    measure: |work| {
        against_all(work, "zstd", &format!("zstd --long -qc {}", inputs::parcels(work, 50)?))
    },
};

pub const IMAGEMAGICK: Job = Job {
    name: "imagemagick",
    about: "ImageMagick halves the width and height of a JPEG of 6 megapixels.",
    on_request: false,
    tools: &[CC, Tool { program: "convert", package: "imagemagick" }],
    measure: |work| {
        inputs::picture(work)?;
        against_all(work, "imagemagick", "convert picture.jpg -resize 50% jpg:-")
    },
};

pub const TEMPORARIES: Job = Job {
    name: "temporaries",
    about: "A loop of our own allocates, fills and frees 60 blocks of 40 to 64 MiB, one at a time.",
    on_request: false,
    tools: &[CC],
    measure: |work| {
        let source = include_str!("../inputs/programs/temporaries.c");
        builds::program(work, "temporaries", source, "-O2")?;
        let comparison = Compare::new("temporaries", 9)
            .warming(128)
            .candidates(candidates::among(work, &[GLIBC, PLAIN_MIMALLOC, MISHIM, BOOST])?)
            .run(work, "./temporaries")?;
        Ok(Measurements::of([], [comparison]))
    },
};
