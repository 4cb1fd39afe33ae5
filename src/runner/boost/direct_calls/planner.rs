//! From a library's file to its plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use anyhow::{Result, ensure};
use object::elf::{
    DF_TEXTREL, DT_FLAGS, DT_TEXTREL, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, R_X86_64_JUMP_SLOT,
    Rela64,
};
use object::read::elf::{Dyn, Rela, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::{branches, self_checking, shortcuts};
use crate::protocol::plan::x86::{self, Branch};
use crate::protocol::plan::{Draft, PAGE_BYTES, Route, Run, Shortcut, cost};
use crate::runner::binary::machine_code::{self, Binary, Code, ENDIAN, Elf};

/// MPI and RDMA libraries redirect these through the GOT, to hear of pages that they have pinned.
const HOOKED: [&str; 10] =
    ["mmap", "mmap64", "munmap", "mremap", "madvise", "brk", "sbrk", "shmat", "shmdt", "dlopen"];

/// A GOT slot and a PLT stub, or zero for none.
type Way = (u32, u32);

pub fn plan(binary: &Binary, build_id: &[u8]) -> Result<Vec<u8>> {
    ensure!(binary.code_bytes() <= cost::MAX_CODE_BYTES, "it is too large");
    let (elf, code) = (binary.elf()?, binary.code()?);
    ensure!(!relocates_code(&elf)?, "the loader changes its code");
    ensure!(!self_checking::may_check_itself(&elf, code), "it may checksum its code");
    let slots = slots(&elf)?;
    let mut sites = sites_by_way(&elf, code);
    sites.retain(|(slot, _), _| slots.contains_key(slot));
    let route_at: HashMap<u32, u32> = (0..)
        .zip(sites.values())
        .flat_map(|(index, sites)| sites.iter().map(move |&site| (site, index)))
        .collect();
    let route = |(&(slot, stub), sites): (&Way, &Vec<u32>)| {
        let shortcut = shortcut(code, slots[&slot].definition, &route_at);
        Route { stub, sites: sites.len() as u32, shortcut, ..slots[&slot] }
    };
    let routes: Vec<_> = sites.iter().map(route).collect();
    let sites: Vec<_> = sites.into_values().flatten().collect();
    Ok(Draft { routes: &routes, sites: &sites, runs: &runs(&sites) }.encode(build_id))
}

fn relocates_code(elf: &Elf) -> Result<bool> {
    Ok(elf.elf_dynamic_table()?.dynamics().iter().any(|entry| match entry.d_tag(ENDIAN) {
        DT_TEXTREL => true,
        DT_FLAGS => entry.d_val(ENDIAN) & DF_TEXTREL.0 != 0,
        _ => false,
    }))
}

/// The slots that only the loader fills in. A variable that points at a function is not one.
fn slots(elf: &Elf) -> Result<HashMap<u32, Route>> {
    let tables = sections(elf, ".got");
    let mut slots = HashMap::new();
    for section in elf.elf_section_table().iter() {
        let Some((relocations, _)) = section.rela(ENDIAN, elf.data())? else { continue };
        for (index, relocation) in (0..).zip(relocations) {
            if tables.iter().any(|table| table.contains(&relocation.r_offset(ENDIAN))) {
                slots.extend(slot(elf, relocation, index).map(|route| (route.slot, route)));
            }
        }
    }
    Ok(slots)
}

fn slot(elf: &Elf, relocation: &Rela64<LittleEndian>, index: u32) -> Option<Route> {
    let address = relocation.r_offset(ENDIAN);
    let unbound = match relocation.r_type(ENDIAN, false) {
        R_X86_64_GLOB_DAT | R_X86_64_IRELATIVE => 0,
        R_X86_64_JUMP_SLOT => u64::from_le_bytes(*slot_content(elf, address)?.first_chunk()?),
        _ => return None,
    };
    let symbols = elf.dynamic_symbol_table()?;
    let symbol = relocation
        .symbol(ENDIAN, false)
        .and_then(|index| object::ObjectSymbolTable::symbol_by_index(&symbols, index).ok());
    let name = symbol.and_then(|symbol| symbol.name().ok()).unwrap_or_default();
    (!HOOKED.contains(&name)).then_some(())?;
    let own = symbol.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
    Some(Route {
        slot: address.try_into().ok()?,
        unbound: unbound.try_into().ok()?,
        relocation: index,
        definition: own.map_or(0, |symbol| symbol.address()).try_into().ok()?,
        ..Route::default()
    })
}

/// What the file holds in the GOT slot at `address`.
fn slot_content<'a>(elf: &Elf<'a>, address: u64) -> Option<&'a [u8]> {
    let mut tables = elf.sections().filter(|it| it.name().is_ok_and(|it| it.starts_with(".got")));
    tables.find_map(|table| table.data_range(address, 8).ok()?)
}

/// The ranges of the sections whose names start with `prefix`.
fn sections(elf: &Elf, prefix: &str) -> Vec<Range<u64>> {
    elf.sections()
        .filter(|section| section.name().is_ok_and(|name| name.starts_with(prefix)))
        .map(|section| section.address()..section.address().saturating_add(section.size()))
        .collect()
}

fn sites_by_way(elf: &Elf, code: Code) -> BTreeMap<Way, Vec<u32>> {
    let stubs = [sections(elf, ".plt"), sections(elf, ".iplt")].concat();
    let is_stub = |address| stubs.iter().any(|stubs| stubs.contains(&address));
    let way = |Branch { form, operand }| -> Option<Way> {
        if form.uses_slot() {
            return Some((operand.try_into().ok()?, 0));
        }
        let slot = x86::stub_slot(code.from(operand), operand).filter(|_| is_stub(operand))?;
        Some((slot.try_into().ok()?, operand as u32))
    };
    let mut functions = machine_code::functions(elf);
    functions.retain(|function| !is_stub(function.start));
    let data = machine_code::symbol_ranges(elf, SymbolKind::Data);
    let mut sites = BTreeMap::<_, Vec<_>>::new();
    for (address, branch) in branches::find(code, &functions, &data) {
        // If the program dropped one of its two pages, half of such a site would change back.
        let spans_pages = address as usize % PAGE_BYTES + branch.form.len() > PAGE_BYTES;
        if let Some(way) = way(branch).filter(|_| !spans_pages) {
            sites.entry(way).or_default().push(address as u32);
        }
    }
    sites
}

fn shortcut(code: Code, definition: u32, route_at: &HashMap<u32, u32>) -> Shortcut {
    let function = code.from(definition.into());
    if definition == 0 || function.is_empty() {
        return Shortcut::None;
    }
    let entry = definition + x86::entry_offset(function) as u32;
    let first = code.from(entry.into()).first_chunk().and_then(|&it| Branch::read(it, 0));
    match route_at.get(&entry) {
        Some(&route) if first.is_some_and(|branch| branch.form.is_jump()) => {
            Shortcut::Forward(route)
        }
        _ => shortcuts::inline_body(code, entry.into()).map_or(Shortcut::None, Shortcut::Inline),
    }
}

fn runs(sites: &[u32]) -> Vec<Run> {
    const PAGE: u32 = PAGE_BYTES as u32;
    let last = size_of::<x86::Window>() as u32 - 1;
    let pages: BTreeSet<_> = sites.iter().flat_map(|it| [it / PAGE, (it + last) / PAGE]).collect();
    Vec::from_iter(pages)
        .chunk_by(|page, next| page + 1 == *next)
        .map(|run| Run { address: run[0] * PAGE, pages: run.len() as u32 })
        .collect()
}
