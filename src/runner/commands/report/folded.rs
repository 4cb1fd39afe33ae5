//! Folded stacks: `main;parse;xmalloc 4096`.

use std::io::{self, Write};

use super::paths::Paths;
use super::subject::Report;
use crate::runner::base::output::printable;

/// Flame graph tools drop a negative value, so what shrank stands under this root, without its sign.
const SHRANK: &str = "[shrank];";

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let paths = Paths::new(report);
    // Rust's array types hold semicolons, and the format has no way to escape one.
    let names: Vec<_> = paths.names.iter().map(|name| printable(name).replace(';', ":")).collect();
    let pairs = paths.pairs(report).into_iter();
    let values = pairs.map(|(path, pair)| (path, pair.change(report.metric).value.round() as i64));
    let mut values: Vec<_> = values.filter(|&(_, value)| value != 0).collect();
    if let Some(top) = report.top {
        values.sort_by_key(|(_, value)| std::cmp::Reverse(value.unsigned_abs()));
        values.truncate(top);
    }
    values.sort_by(|(a, _), (b, _)| paths.names_of(*a).cmp(paths.names_of(*b)));
    for (path, value) in values {
        let mut before = if value < 0 { SHRANK } else { "" };
        for &name in &paths.paths[path as usize] {
            write!(out, "{}{}", std::mem::replace(&mut before, ";"), names[name as usize])?;
        }
        writeln!(out, " {}", value.unsigned_abs())?;
    }
    Ok(())
}
