//! What a profile from a file must satisfy, so that its readers can index and add without checks.

use anyhow::{Result, ensure};

use super::{Amount, Bucket, Code, Figures, Process, Profile};
use crate::runner::base::units::Count;

/// Stacks share frames and sites share stacks, so a small file can stand for very many.
const MAX_PLACES: u64 = 200_000_000;
const MAX_NAME_BYTES: usize = 8192;

pub fn check_consistency(profile: &Profile) -> Result<()> {
    ensure!(profile.sample_bytes != Some(0), "its sampling interval is zero");
    check_code(&profile.code)?;
    profile.processes.iter().try_for_each(|process| check_process(process, &profile.code))
}

pub fn check_size(profile: &Profile) -> Result<()> {
    let Code { functions, frames, stacks, .. } = &profile.code;
    let depth =
        |stack: &Vec<u32>| stack.iter().map(|&id| frames[id as usize].places.len() as u64).sum();
    let depths: Vec<u64> = stacks.iter().map(depth).collect();
    let mappers = profile.processes.iter().flat_map(|it| &it.mappings).map(|site| site.stack);
    let used = profile.sites().map(|site| site.stack).chain(mappers).map(|it| depths[it as usize]);
    ensure!(
        used.fold(0, u64::saturating_add).max(depths.iter().sum()) <= MAX_PLACES,
        "its stacks may hold at most {} frames in all",
        Count(MAX_PLACES)
    );
    ensure!(
        functions.iter().all(|function| function.name.len() <= MAX_NAME_BYTES),
        "a function's name may have at most {MAX_NAME_BYTES} bytes"
    );
    Ok(())
}

fn check_code(code: &Code) -> Result<()> {
    for frame in &code.frames {
        ensure!(frame.module.is_none_or(|id| exists(id, &code.modules)), "a module is missing");
        let named = frame.places.iter().all(|place| exists(place.function, &code.functions));
        ensure!(named && !frame.places.is_empty(), "a function is missing");
    }
    let whole =
        |stack: &Vec<u32>| !stack.is_empty() && stack.iter().all(|&id| exists(id, &code.frames));
    ensure!(code.stacks.iter().all(whole), "a frame is missing");
    Ok(())
}

fn check_process(process: &Process, code: &Code) -> Result<()> {
    let dropped = [process.dropped.unattributed, process.dropped.untracked];
    ensure!(dropped.iter().all(is_possible), "a figure is out of range");
    let has_stack = process.mappings.iter().all(|site| exists(site.stack, &code.stacks));
    ensure!(has_stack, "a stack is missing");
    for site in &process.sites {
        ensure!(exists(site.stack, &code.stacks), "a stack is missing");
        let Figures { allocated, peak, live } = site.figures;
        ensure!([allocated, peak, live].iter().all(is_possible), "a figure is out of range");
        let sound = |bucket: &Bucket| bucket.low <= bucket.high && in_range(bucket.count);
        ensure!(site.sizes.iter().chain(&site.lifetimes).all(sound), "a histogram makes no sense");
    }
    Ok(())
}

fn exists<T>(id: u32, table: &[T]) -> bool {
    (id as usize) < table.len()
}

fn is_possible(amount: &Amount) -> bool {
    [amount.count, amount.bytes, amount.count_variance.sqrt(), amount.bytes_variance.sqrt()]
        .into_iter()
        .all(in_range)
}

fn in_range(figure: f64) -> bool {
    (0.0..=u64::MAX as f64).contains(&figure)
}
