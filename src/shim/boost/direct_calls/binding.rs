//! Works out what lazy binding would put in a slot, by the rules of glibc's `_dl_fixup` and
//! `do_lookup_x`. Wherever the answer is in doubt there is none, and the slot's sites stay as they are.
//!
//! `dlvsym` would not do: it allocates, and it picks among versions by rules of its own.

use core::ffi::{CStr, c_char};
use core::mem::transmute;
use core::ops::ControlFlow;

use libc::{Elf64_Rela, Elf64_Sym};

use super::sets_any;
use crate::protocol::plan::Route;
use crate::shim::loader::elf::{self, Object, STT_GNU_IFUNC, Symbols, VERSION_HIDDEN};
use crate::shim::loader::search_order;
use crate::shim::os::environment::Environment;
use crate::shim::os::sys;

const DT_PLTRELSZ: usize = 2;
const DT_SYMBOLIC: usize = 16;
const DT_JMPREL: usize = 23;
const DT_FLAGS: usize = 30;
const DT_VERDEF: usize = 0x6fff_fffc;
const DT_VERNEED: usize = 0x6fff_fffe;
const DT_AUXILIARY: usize = 0x7fff_fffd;
const DT_FILTER: usize = 0x7fff_ffff;
const DF_SYMBOLIC: usize = 2;
const R_X86_64_JUMP_SLOT: u32 = 7;
const STB_GLOBAL: u8 = 1;
const STB_WEAK: u8 = 2;
const STT_FUNC: u8 = 2;
/// Indexes below this stand for no version.
const FIRST_VERSION: u16 = 2;

/// A symbol that is defined only beyond this many objects stays unresolved.
const MAX_OBJECTS: usize = 48;

/// The objects in which the loader looks for a library's symbols, in its order.
pub struct Scope {
    library: Tables,
    relocations: &'static [Elf64_Rela],
    objects: [Option<Tables>; MAX_OBJECTS],
}

impl Scope {
    /// Only for use at load, while no object can be unloaded.
    pub fn of(library: &Object, environment: Environment) -> Option<Self> {
        let symbolic = library
            .dynamic()
            .any(|[tag, value]| tag == DT_SYMBOLIC || tag == DT_FLAGS && value & DF_SYMBOLIC != 0);
        if symbolic || sets_any(environment, &[b"LD_DYNAMIC_WEAK=", b"LD_BIND_NOT="]) {
            return None;
        }
        let count = value(library, DT_PLTRELSZ)? / size_of::<Elf64_Rela>();
        let start = library.resolve_entry(value(library, DT_JMPREL)?);
        // SAFETY: the loader has just been through this table.
        let relocations = unsafe { core::slice::from_raw_parts(start as *const _, count) };
        Some(Self { library: Tables::of(library)?, relocations, objects: search_order()? })
    }

    pub fn bind(&self, route: &Route) -> Option<usize> {
        let relocation = self.relocations.get(route.relocation as usize).filter(|entry| {
            entry.r_offset == route.slot.into() && entry.r_info as u32 == R_X86_64_JUMP_SLOT
        })?;
        let index = (relocation.r_info >> 32) as u32;
        let wanted = Some(self.library.symbol(index)).filter(is_visible)?;
        let name = self.library.text(wanted.st_name);
        let version = match self.library.version_index(index) & !VERSION_HIDDEN {
            ..FIRST_VERSION => None,
            index => Some(self.library.version_name(index)?),
        };
        let mut objects = self.objects.iter().map_while(Option::as_ref);
        objects.find_map(|object| object.offer(name, version)).flatten()
    }
}

/// The objects up to the first that cannot be read. Nothing if a filter reorders the search.
fn search_order() -> Option<[Option<Tables>; MAX_OBJECTS]> {
    let vdso = sys::auxiliary(libc::AT_SYSINFO_EHDR);
    let mut objects = [None; MAX_OBJECTS];
    let mut places = objects.iter_mut();
    let mut filtered = false;
    elf::each_object(|object| {
        filtered |= object.dynamic().any(|[tag, _]| tag == DT_FILTER || tag == DT_AUXILIARY);
        let is_vdso = vdso != 0 && object.segment_at(vdso).is_some();
        if !is_vdso && let Some(place) = places.next() {
            *place = Tables::of(&object);
        }
        ControlFlow::Continue(())
    });
    (!filtered).then_some(objects)
}

fn value(object: &Object, wanted: usize) -> Option<usize> {
    object.dynamic().find_map(|[tag, value]| (tag == wanted).then_some(value))
}

fn is_visible(symbol: &Elf64_Sym) -> bool {
    symbol.st_other & 3 == 0
}

/// One object's symbols and versions. Every index and offset given to it comes from those tables,
/// which the loader trusts as well.
#[derive(Clone, Copy)]
struct Tables {
    symbols: Symbols<'static>,
    /// The addresses of the lists of versions that it defines and needs.
    defined: Option<usize>,
    needed: Option<usize>,
    is_glibc: bool,
}

impl Tables {
    fn of(object: &Object) -> Option<Self> {
        let table = |tag| value(object, tag).map(|address| object.resolve_entry(address));
        Some(Self {
            // SAFETY: a scope is used only at load, and nothing is unloaded then.
            symbols: unsafe { transmute::<Symbols<'_>, Symbols<'static>>(object.symbols()?) },
            defined: table(DT_VERDEF),
            needed: table(DT_VERNEED),
            is_glibc: search_order::is_glibc(object),
        })
    }

    /// Nothing if the loader would go on to the next object; else the address, if that is certain.
    fn offer(&self, name: &CStr, version: Option<&CStr>) -> Option<Option<usize>> {
        let mut candidates = 0;
        let mut chosen = None;
        self.symbols.search(name, |index| {
            if version.is_none_or(|version| self.serves(index, version)) {
                candidates += 1;
                chosen = Some(index);
            }
            false
        });
        let index = chosen?;
        // Asked for no version, the loader takes the oldest or the only visible one.
        let hidden = version.is_none() && self.version_index(index) & VERSION_HIDDEN != 0;
        Some(if candidates == 1 && !hidden { self.address(index) } else { None })
    }

    /// Whether a definition has this version, or has none and so stands for any.
    fn serves(&self, index: u32, version: &CStr) -> bool {
        match self.version_index(index) {
            ..FIRST_VERSION => true,
            index => self.version_name(index & !VERSION_HIDDEN) == Some(version),
        }
    }

    fn address(&self, index: u32) -> Option<usize> {
        let symbol = self.symbol(index);
        let is_exported = is_visible(&symbol)
            && matches!(symbol.st_info >> 4, STB_GLOBAL | STB_WEAK)
            && symbol.st_value != 0
            // Absolute symbols and the like have special indexes.
            && symbol.st_shndx < 0xff00;
        let address = self.symbols.object.bias.wrapping_add(symbol.st_value as usize);
        match symbol.st_info & 15 {
            STT_FUNC if is_exported => Some(address),
            // Another library's resolver may count on its constructor having run.
            STT_GNU_IFUNC if is_exported && self.is_glibc => {
                // SAFETY: glibc's resolvers take nothing, and the loader runs them this early too.
                Some(unsafe { transmute::<usize, extern "C" fn() -> usize>(address) }())
            }
            _ => None,
        }
    }

    fn symbol(&self, index: u32) -> Elf64_Sym {
        read(self.symbols.symbols, index as usize * size_of::<Elf64_Sym>())
    }

    fn text(&self, offset: u32) -> &CStr {
        // SAFETY: the offset is that of a string in the table.
        unsafe { CStr::from_ptr((self.symbols.names + offset as usize) as *const c_char) }
    }

    fn version_index(&self, symbol: u32) -> u16 {
        // SAFETY: the index is that of a symbol in the table.
        unsafe { self.symbols.version_index(symbol) }
    }

    /// The fields' offsets are those of `Elf64_Verdef`, `Elf64_Verneed` and their auxiliaries. A
    /// need that is marked hidden is not found, so its stricter rule never applies.
    fn version_name(&self, index: u16) -> Option<&CStr> {
        let follow = |entry, field| entry + read::<u32>(entry, field) as usize;
        let defined = linked(self.defined, 16)
            .find(|&definition| read::<u16>(definition, 4) == index)
            .map(|definition| read(follow(definition, 12), 0));
        let needed = || {
            linked(self.needed, 12)
                .flat_map(|file| linked(Some(follow(file, 8)), 12))
                .find(|&need| read::<u16>(need, 6) == index)
                .map(|need| read(need, 8))
        };
        defined.or_else(needed).map(|offset| self.text(offset))
    }
}

/// The entries of a list in which `field` holds the distance to the next, or zero.
fn linked(first: Option<usize>, field: usize) -> impl Iterator<Item = usize> {
    core::iter::successors(first, move |&entry| match read::<u32>(entry, field) {
        0 => None,
        distance => Some(entry + distance as usize),
    })
}

/// A field of one of the loader's tables; see [`Tables`].
fn read<T: Copy>(entry: usize, offset: usize) -> T {
    // SAFETY: this module passes only addresses in tables that the loader has mapped.
    unsafe { ((entry + offset) as *const T).read_unaligned() }
}
