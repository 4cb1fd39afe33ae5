//! Inlined functions and source lines.
//!
//! Only the units that hold a wanted address are parsed. glibc has some four thousand, and a
//! profile passes through a few dozen; `addr2line` would begin by parsing the head of each.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use gimli::{AttributeValue, DebugInfoOffset, UnitHeader, UnitOffset};

use super::binary::Parsed;
use super::nesting::{Enclosure, Nesting};
use super::sections::{Reader, Sections, Unit};
use super::{Chain, UNKNOWN, names, within};
use crate::runner::profile::recording::Function;

type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;
type LazyUnit<'a> = OnceCell<Option<Box<gimli::Unit<Reader<'a>>>>>;

/// Stops a loop of references in a damaged file.
const MAX_REFERENCES: usize = 24;

/// The outermost function of a chain has an empty name if only its line is known.
pub fn chains(
    file: &Parsed,
    supplement: Option<&Parsed>,
    addresses: &[u64],
) -> Option<HashMap<u64, Chain>> {
    let (sections, shared_sections) = (Sections::load(file), supplement.map(Sections::load));
    let mut dwarf = sections.dwarf();
    if let Some(shared) = &shared_sections {
        dwarf.set_sup(shared.dwarf());
    }
    let shared = dwarf.sup().map(Units::new);
    let units = Units { supplement: shared.as_ref(), ..Units::new(&dwarf) };
    let mut chains = HashMap::new();
    for (offset, mut addresses) in units.holding(addresses) {
        addresses.sort_unstable();
        addresses.dedup();
        let Some(unit) = units.around(offset) else { continue };
        let found = addresses.iter().zip(scopes(unit, &addresses)).zip(lines(unit, &addresses));
        for ((&address, scopes), line) in found {
            if !scopes.is_empty() || line.is_some() {
                chains.insert(address, units.chain(unit, &scopes, line));
            }
        }
    }
    (!units.all.is_empty()).then_some(chains)
}

/// The units of one file, each parsed on first use.
struct Units<'a> {
    dwarf: &'a Dwarf<'a>,
    supplement: Option<&'a Units<'a>>,
    all: Vec<(UnitHeader<Reader<'a>>, LazyUnit<'a>)>,
    nestings: RefCell<HashMap<usize, Rc<Nesting>>>,
}

/// A function, or an inlined copy of one.
#[derive(Clone, Copy)]
struct Scope {
    entry: UnitOffset,
    called_from: Option<Line>,
}

#[derive(Clone, Copy)]
struct Line {
    file: u64,
    number: u64,
}

impl<'a> Units<'a> {
    fn new(dwarf: &'a Dwarf<'a>) -> Self {
        let mut headers = dwarf.units();
        let all = std::iter::from_fn(|| Some((headers.next().ok()??, OnceCell::new()))).collect();
        Self { dwarf, supplement: None, all, nestings: RefCell::default() }
    }

    fn around(&self, offset: DebugInfoOffset) -> Option<Unit<'_>> {
        let after = self.all.partition_point(|(header, _)| header.offset().0 <= offset.0);
        let (header, parsed) = &self.all[after.checked_sub(1)?];
        let parsed = parsed.get_or_init(|| self.dwarf.unit(*header).ok().map(Box::new));
        Some(parsed.as_deref()?.unit_ref(self.dwarf))
    }

    fn holding(&self, addresses: &[u64]) -> BTreeMap<DebugInfoOffset, Vec<u64>> {
        let mut holding = BTreeMap::<_, Vec<_>>::new();
        let mut note = |unit, range: gimli::Range| {
            for &address in &addresses[within(addresses, range.begin, range.end)] {
                holding.entry(unit).or_default().push(address);
            }
        };
        let (mut indexed, mut placed) = (HashSet::new(), 0);
        let mut headers = self.dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            indexed.insert(header.debug_info_offset());
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                placed += within(addresses, entry.range().begin, entry.range().end).len();
                note(header.debug_info_offset(), entry.range());
            }
        }
        // Clang writes no index unless it is asked to.
        let offsets = self.all.iter().filter_map(|(header, _)| header.debug_info_offset());
        for offset in offsets.filter(|unit| placed != addresses.len() && !indexed.contains(unit)) {
            let mut ranges = self.around(offset).and_then(|unit| unit.unit_ranges().ok());
            while let Some(range) = ranges.as_mut().and_then(|ranges| ranges.next().ok()?) {
                note(offset, range);
            }
        }
        holding
    }

    /// Each function's line is where the one inside it was called from.
    fn chain(&self, unit: Unit, scopes: &[Scope], mut line: Option<Line>) -> Chain {
        let link = |mut function: Function, line: Option<Line>| {
            function.file = line.and_then(|line| file_path(unit, line.file)).unwrap_or_default();
            (function, line.map_or(0, |line| line.number as u32))
        };
        if scopes.is_empty() {
            return vec![link(Function::default(), line)];
        }
        let links = scopes.iter().enumerate().rev().map(|(depth, scope)| {
            let name = self.name(unit, scope.entry, MAX_REFERENCES);
            let name = name.as_deref().unwrap_or(if depth == 0 { "" } else { UNKNOWN });
            link(names::function(name), std::mem::replace(&mut line, scope.called_from))
        });
        links.collect()
    }

    /// The mangled name if there is one, since only that has the namespace.
    fn name(&self, unit: Unit, entry: UnitOffset, references: usize) -> Option<String> {
        let entry = unit.entry(entry).ok()?;
        let text = |attribute| {
            let text = unit.attr_string(entry.attr_value(attribute)?).ok()?;
            Some(text.to_string_lossy().into_owned())
        };
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        let origin = origin.or(entry.attr_value(gimli::DW_AT_specification));
        let declared = |origin| {
            let references = references.checked_sub(1)?;
            let (units, offset) = match origin {
                AttributeValue::UnitRef(entry) => return self.name(unit, entry, references),
                AttributeValue::DebugInfoRef(offset) => (self, offset),
                AttributeValue::DebugInfoRefSup(offset) => (self.supplement?, offset),
                _ => return None,
            };
            let unit = units.around(offset)?;
            units.name(unit, offset.to_unit_offset(&unit.header)?, references)
        };
        text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name)).or_else(
            || match origin {
                Some(origin) => declared(origin),
                None => Some(self.qualified(unit, &entry, text(gimli::DW_AT_name)?, references)),
            },
        )
    }

    /// GCC gives no mangled name to what only one file can call, such as a lambda.
    fn qualified(
        &self,
        unit: Unit,
        entry: &gimli::DebuggingInformationEntry<Reader>,
        name: String,
        references: usize,
    ) -> String {
        let key = unit.header.offset().0;
        let nesting = (self.nestings.borrow_mut().entry(key))
            .or_insert_with(|| Rc::new(Nesting::of(unit)))
            .clone();
        let mut parts = vec![name];
        for enclosure in nesting.around(unit, entry.offset()) {
            parts.extend(match enclosure {
                Enclosure::Scope(name) => Some(name),
                Enclosure::Function(entry) => (references.checked_sub(1))
                    .and_then(|references| self.name(unit, entry, references))
                    .map(|name| names::function(&name).name),
            });
        }
        parts.reverse();
        parts.join("::")
    }
}

/// For each address, the function that holds it and then those inlined there, outermost first.
fn scopes(unit: Unit, addresses: &[u64]) -> Vec<Vec<Scope>> {
    let mut found = vec![Vec::new(); addresses.len()];
    let mut entries = unit.entries();
    while let Ok(Some(entry)) = entries.next_dfs() {
        let is_inlined = entry.tag() == gimli::DW_TAG_inlined_subroutine;
        if !is_inlined && entry.tag() != gimli::DW_TAG_subprogram {
            continue;
        }
        let number = |attribute| entry.attr(attribute)?.udata_value();
        let called_from = number(gimli::DW_AT_call_file)
            .map(|file| Line { file, number: number(gimli::DW_AT_call_line).unwrap_or(0) });
        let Ok(mut ranges) = unit.die_ranges(entry) else { continue };
        while let Ok(Some(range)) = ranges.next() {
            for scopes in &mut found[within(addresses, range.begin, range.end)] {
                if !is_inlined {
                    scopes.clear();
                }
                if is_inlined != scopes.is_empty() {
                    scopes.push(Scope { entry: entry.offset(), called_from });
                }
            }
        }
    }
    found
}

fn lines(unit: Unit, addresses: &[u64]) -> Vec<Option<Line>> {
    let mut found = vec![None; addresses.len()];
    let Some(program) = unit.line_program.clone() else { return found };
    let mut rows = program.rows();
    let (mut previous, mut discarded) = (None, false);
    while let Ok(Some((_, row))) = rows.next_row() {
        match previous {
            None => discarded = row.address() == 0,
            Some(_) if discarded => {}
            Some((start, line)) => found[within(addresses, start, row.address())].fill(Some(line)),
        }
        let line = Line { file: row.file_index(), number: row.line().map_or(0, u64::from) };
        previous = (!row.end_sequence()).then_some((row.address(), line));
    }
    found
}

fn file_path(unit: Unit, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let text = |value| unit.attr_string(value).ok();
    // Folder zero is the one that the compiler ran in.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(text);
    let parts = [unit.comp_dir, folder, Some(text(file.path_name())?)];
    let path: PathBuf =
        parts.iter().flatten().map(|part| part.to_string_lossy().into_owned()).collect();
    Some(path.to_string_lossy().into_owned())
}
