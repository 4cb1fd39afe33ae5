//! Names of generated code, from the `/tmp/perf-PID.map` that a runtime writes for perf.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use super::{Findings, UNKNOWN, kept, names, within};
use crate::runner::base::files::open_regular;
use crate::runner::profile::recording::{Function, Module, Naming};

const MAX_LINE_BYTES: u64 = 1 << 16;

/// A line is `START SIZE NAME`. Addresses are used again, and the latest line for one wins.
pub fn examine(module: &Module, addresses: &[u64]) -> Findings {
    let mut found = vec![None::<Rc<str>>; addresses.len()];
    let (file, earlier) = (open_regular(Path::new(&module.path)), kept::generated(&module.path));
    let naming =
        if file.is_some() || !earlier.is_empty() { Naming::Symbols } else { Naming::Nothing };
    let mut take = |line: &str| {
        if let Some((start, size, name)) = parse(line) {
            found[within(addresses, start, start.saturating_add(size))].fill(Some(name.into()));
        }
    };
    earlier.iter().for_each(|line| take(line));
    if let Some(mut input) = file.map(BufReader::new) {
        let mut line = Vec::new();
        while matches!((&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line), Ok(1..)) {
            take(&String::from_utf8_lossy(&line));
            line.clear();
        }
    }
    let chain = |name: Option<Rc<str>>| {
        vec![name.map_or((Function::named(UNKNOWN), 0), |name| function(&name))]
    };
    Findings {
        naming,
        chains: addresses.iter().copied().zip(found.into_iter().map(chain)).collect(),
    }
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim().split_once(' ')?;
    let (size, name) = rest.trim_start().split_once(' ')?;
    Some((number(start)?, number(size)?, name.trim_start()))
}

fn function(text: &str) -> (Function, u32) {
    let (name, file, line) =
        (javascript(text).or_else(|| python(text)).or_else(|| java(text))).unwrap_or((text, "", 0));
    (Function { file: names::shortened(file), ..names::function(name) }, line)
}

/// `JS:*load /srv/app.js:12:20`. The mark says which compiler made this copy of the function.
fn javascript(text: &str) -> Option<(&str, &str, u32)> {
    let (kind, rest) = text.split_once(':')?;
    let kinds = ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];
    kinds.contains(&kind).then_some(())?;
    let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'', '?']);
    let space = rest.find(" /").or_else(|| rest.rfind(' '))?;
    let (name, mut file, mut line) = (&rest[..space], &rest[space + 1..], 0);
    for _ in ["column", "line"] {
        if let Some((before, Ok(number))) = file.rsplit_once(':').map(|(a, b)| (a, b.parse())) {
            (file, line) = (before, number);
        }
    }
    Some((if name.is_empty() { "(anonymous)" } else { name }, file, line))
}

/// `py::load:/srv/app.py`
fn python(text: &str) -> Option<(&str, &str, u32)> {
    let (name, file) = text.strip_prefix("py::")?.split_once(':')?;
    Some((name, file, 0))
}

/// `void shop.Cart.add(int, long)`
fn java(text: &str) -> Option<(&str, &str, u32)> {
    let (_, name) = text.strip_suffix(')')?.split_once('(')?.0.split_once(' ')?;
    (name.contains('.') && !name.contains(' ')).then_some((name, "", 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_names_are_taken_apart() {
        let cases = [
            ("JS:~load /srv/my app/a.js:12:20", "load", "/srv/my app/a.js", 12),
            ("LazyCompile:*get size node:buffer:7", "get size", "node:buffer", 7),
            ("JS:^ file:///srv/a.mjs:1:1", "(anonymous)", "file:///srv/a.mjs", 1),
            ("py::Cart.add:/srv/a.py", "Cart.add", "/srv/a.py", 0),
            ("long[] shop.Cart.add(int, java.lang.String)", "shop.Cart.add", "", 0),
            ("Interpreter", "Interpreter", "", 0),
        ];
        for (text, name, file, line) in cases {
            assert_eq!(
                function(text),
                (Function { file: file.into(), ..Function::named(name) }, line)
            );
        }
    }

    #[test]
    fn the_latest_line_wins_and_bad_lines_are_passed_over() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let map =
            b"100 20 old\r\n\xff\xfe\n\nzz 1 bad\n0x0110 0x10 new\n1 ffffffffffffffff\n200 8 cut";
        std::fs::write(&file, map).unwrap();
        let module = Module { path: file.path().display().to_string(), ..Module::default() };
        let addresses = [0x100, 0x118, 0x120, 0x207];
        let chains = examine(&module, &addresses).chains;
        let names = addresses.map(|address| chains[&address][0].0.name.as_str());
        assert_eq!(names, ["old", "new", UNKNOWN, "cut"]);
    }
}
