//! Rows that lead with the user's own line, and libraries that have an allocator of their own.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{first_row, run_script};
use crate::support::{Run, command, mishim, scratch};

/// With the makers' own builds, which have their allocators in them.
static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("data-libraries");
    if !folder.join("bin/pip").exists() {
        command("/usr/bin/python3").args(["-m", "venv"]).arg(&folder).succeeds();
    }
    command(folder.join("bin/pip"))
        .args(["install", "-q", "--no-compile", "pyarrow==27.0.0", "polars==2.2.0"])
        .succeeds();
    folder.join("bin/python")
});

#[test]
#[ignore = "needs python3-numpy"]
fn the_users_line_leads_unless_libraries_are_asked_for() {
    run_script("own_line_leads_library_frames", &[]);
    let (folder, job) = (scratch(), "import numpy\nnumpy.stack([numpy.arange(1_000_000)] * 25)");
    std::fs::write(folder.path().join("job.py"), job).unwrap();
    let mut runner = mishim(["profile", "-o", "saved", "--", "/usr/bin/python3", "job.py"]);
    runner.current_dir(&folder).succeeds();
    let row = |flags: &[&str]| {
        first_row(mishim(["report", "saved", "--metric=peak"]).args(flags).current_dir(&folder))
    };
    let (usual, asked) = (row(&[]), row(&["--libraries"]));
    assert!(usual.contains("  job.py:2 ") && usual.contains("(in stack)"), "{usual}");
    assert!(asked.contains("numpy/core/"), "{asked}");
}

#[test]
#[ignore = "needs python3-venv and PyPI"]
fn arrow_runs_on_malloc_unless_the_user_chose_otherwise() {
    run_script("profile_blames_right_arrow_line", &[("PYTHON", PYTHON.as_ref())]);
    let pool = |flags: &[&str], variables: &[(&str, &str)]| {
        let script = "import pyarrow; print(pyarrow.default_memory_pool().backend_name)";
        let mut runner = mishim(["profile", "-o", "/dev/null"]);
        runner
            .args(flags)
            .arg("--")
            .arg(&*PYTHON)
            .args(["-c", script])
            .envs(variables.iter().copied())
            .succeeds()
    };
    pool(&[], &[]).prints("system").says("ARROW_DEFAULT_MEMORY_POOL=system");
    pool(&[], &[("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")]).prints("jemalloc");
    pool(&["--no-runtime-options"], &[]).prints("mimalloc");
}

#[test]
#[ignore = "needs python3-venv and PyPI"]
fn growth_in_polars_own_allocator_goes_to_the_running_line() {
    let job = "import polars, time
def tiny(): return polars.DataFrame({'a': [1, 2, 3]})
def hoard(): return polars.select(a=polars.int_range(0, 30_000_000)).with_columns(b=polars.col('a') * 2)
kept = tiny(), time.sleep(0.2), hoard(), time.sleep(0.5)";
    let folder = scratch();
    std::fs::write(folder.path().join("job.py"), job).unwrap();
    let outcome = mishim(["profile", "-o", "saved", "--"])
        .arg(&*PYTHON)
        .arg("job.py")
        .current_dir(&folder)
        .succeeds();
    let first = outcome.stderr.lines().find(|line| line.contains("job.py:"));
    assert!(first.is_some_and(|line| line.contains("job.py:3")), "{outcome}");
}

#[test]
#[ignore = "needs libjemalloc2 and python3"]
fn another_allocator_behind_the_shim_is_not_memory_outside_malloc() {
    run_script("system_heap_may_be_jemalloc", &[]);
}

#[test]
fn a_plugin_in_another_namespace_is_owned_up_to() {
    run_script("profile_owns_up_to_dlmopen", &[]);
}
