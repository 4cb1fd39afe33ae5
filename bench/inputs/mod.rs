//! The files that jobs read and the programs that they run, each made once.

mod access_log;
pub mod builds;
mod catalog;
pub mod crates;
mod parcels;

use anyhow::Result;

use crate::harness::work_dir::WorkDir;

const SEED: u64 = 1;
const MEGABYTE: usize = 1_000_000;
const PARCELS_RECIPE: &str = include_str!("parcels.rs");

/// Makes `parcels-{megabytes}.json` and returns its name.
pub fn parcels(work: &WorkDir, megabytes: usize) -> Result<String> {
    let name = format!("parcels-{megabytes}.json");
    let make = || work.write(&name, parcels::collection(megabytes * MEGABYTE, SEED));
    work.cached(&name, PARCELS_RECIPE, make)?;
    Ok(name)
}

/// Makes `districts/`, with 24 files of 100 kB.
pub fn districts(work: &WorkDir) -> Result<()> {
    work.cached("districts", PARCELS_RECIPE, || {
        (1..=24).try_for_each(|district| {
            let content = parcels::collection(MEGABYTE / 10, SEED + district);
            work.write(&format!("districts/{district}.json"), content)
        })
    })
}

/// Makes `access.log`, of 30 MB.
pub fn access_log(work: &WorkDir) -> Result<()> {
    let make = || work.write("access.log", access_log::lines(30 * MEGABYTE, SEED));
    work.cached("access.log", include_str!("access_log.rs"), make)
}

/// Makes `picture.jpg`, of 6 megapixels.
pub fn picture(work: &WorkDir) -> Result<()> {
    let line = format!("convert -seed {SEED} -size 3000x2000 plasma: -quality 85 picture.jpg");
    work.cached("picture.jpg", &line, || work.run(&line).map(drop))
}

/// Makes `catalog.xml`, of 12 MB.
pub fn catalog(work: &WorkDir) -> Result<()> {
    let make = || work.write("catalog.xml", catalog::document(12 * MEGABYTE, SEED));
    work.cached("catalog.xml", include_str!("catalog.rs"), make)
}
