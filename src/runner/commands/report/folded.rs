//! Folded stacks: `main;parse;xmalloc 4096`.

use std::io::Write;

use anyhow::Result;

use super::Report;
use super::capped::Capped;
use super::paths::Paths;
use crate::runner::base::output::printable;

pub fn render(report: &Report) -> Result<Vec<u8>> {
    let paths = Paths::new(report);
    // Rust's array types hold semicolons, and the format has no way to escape one.
    let names: Vec<_> = paths.names.iter().map(|name| printable(name).replace(';', ":")).collect();
    let mut pairs: Vec<_> = paths.pairs(report).into_iter().collect();
    pairs.sort_by(|(a, _), (b, _)| paths.names_of(*a).cmp(paths.names_of(*b)));
    let mut out = Capped::default();
    for (path, pair) in pairs {
        let value =
            (report.metric.of(&pair.now) - report.metric.of(&pair.base)).value.round() as i64;
        if value != 0 {
            for (depth, &name) in paths.paths[path as usize].iter().enumerate() {
                write!(out, "{}{}", if depth == 0 { "" } else { ";" }, names[name as usize])?;
            }
            writeln!(out, " {value}")?;
        }
    }
    Ok(out.0)
}
