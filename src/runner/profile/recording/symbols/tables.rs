//! Which function holds an address, by the symbol tables and the unwinding tables.

use std::collections::HashMap;

use gimli::{BaseAddresses, CieOrFde, EhFrame, NativeEndian, UnwindSection};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::binary::Parsed;
use super::{go_table, within};

#[derive(Clone, Copy, Default)]
pub struct Holder<'a> {
    /// The function's first address, by `.eh_frame`.
    pub start: Option<u64>,
    pub symbol: Option<&'a str>,
}

/// A symbol counts only if it covers the address. The nearest export before a static function of a
/// stripped library is some other function.
pub fn holders<'a>(files: &[Parsed<'a>], addresses: &[u64]) -> Vec<Holder<'a>> {
    let mut holders = vec![Holder::default(); addresses.len()];
    for file in files {
        find_starts(file, addresses, &mut holders);
    }
    let mut by_start = HashMap::<_, Vec<_>>::new();
    for (index, holder) in holders.iter().enumerate() {
        by_start.entry(holder.start).or_default().push(index);
    }
    let mut ranks = vec![None; addresses.len()];
    let symbols = files.iter().flat_map(|file| file.symbols().chain(file.dynamic_symbols()));
    for symbol in symbols.filter(|it| it.kind() == SymbolKind::Text && !it.is_undefined()) {
        let start = symbol.address();
        let covered: Vec<_> = match symbol.size() {
            0 => by_start.get(&Some(start)).cloned().unwrap_or_default(),
            size => within(addresses, start, start.saturating_add(size)).collect(),
        };
        for index in covered {
            let Ok(name) = symbol.name() else { continue };
            let rank = Some(rank(name, symbol.is_local()));
            if !name.is_empty() && (ranks[index].is_none() || rank < ranks[index]) {
                (ranks[index], holders[index].symbol) = (rank, Some(name));
            }
        }
    }
    for table in files.iter().filter_map(go_table::GoTable::of) {
        for (holder, &address) in holders.iter_mut().zip(addresses) {
            holder.symbol = holder.symbol.or_else(|| table.function_at(address));
        }
    }
    holders
}

/// Among aliases the least is the one that people know: `strdup`, not `__GI___strdup`.
fn rank(name: &str, is_local: bool) -> (bool, usize, usize, &str) {
    let name = name.split('@').next().unwrap_or(name);
    (is_local, name.len() - name.trim_start_matches('_').len(), name.len(), name)
}

fn find_starts(file: &Parsed, addresses: &[u64], holders: &mut [Holder]) -> Option<()> {
    let section = file.section_by_name(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let table = EhFrame::new(section.data().ok()?, NativeEndian);
    let mut entries = table.entries(&bases);
    while let Some(entry) = entries.next().ok()? {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
        {
            let start = function.initial_address();
            for index in within(addresses, start, function.end_address()) {
                holders[index].start = Some(start);
            }
        }
    }
    Some(())
}
