//! The objects that the loader has mapped, and their dynamic symbols.
//!
//! `dlsym` would allocate, and would clear an error that the program has yet to fetch.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::ControlFlow;

use libc::{Elf64_Phdr, Elf64_Sym};

use crate::shim::os::sys;

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_SONAME: usize = 14;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
pub const STT_GNU_IFUNC: u8 = 10;
/// Marks a version that only old binaries ask for.
pub const VERSION_HIDDEN: u16 = 0x8000;

#[derive(Clone, Copy)]
pub struct Object<'a> {
    /// What the loader added to the file's addresses.
    pub bias: usize,
    /// Empty for the main program.
    #[cfg_attr(
        not(target_arch = "x86_64"),
        allow(dead_code, reason = "only the x86-64 boosts use it")
    )]
    pub path: &'a CStr,
    pub segments: &'a [Elf64_Phdr],
}

/// Visits the objects in load order, which for those loaded at start-up is the search order.
pub fn each_object<F: FnMut(Object) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(Object) -> ControlFlow<()>>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a mapped object and holds its list lock meanwhile; `visit`
        // is the closure below.
        unsafe {
            let info = &*info;
            if info.dlpi_phdr.is_null() {
                return 0;
            }
            let object = Object {
                bias: info.dlpi_addr as usize,
                path: if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) },
                segments: core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            };
            (*visit.cast::<F>())(object).is_break().into()
        }
    }
    // SAFETY: `step` gets the closure's own type.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}

/// Looks at the executable, which is the first object.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only the x86-64 boosts use it"))]
pub fn with_program<T>(mut look: impl FnMut(&Object) -> T) -> Option<T> {
    let mut seen = None;
    each_object(|program| {
        seen = Some(look(&program));
        ControlFlow::Break(())
    });
    seen
}

impl<'a> Object<'a> {
    pub fn segment_at(&self, address: usize) -> Option<&'a Elf64_Phdr> {
        let offset = address.wrapping_sub(self.bias) as u64;
        let mut loaded = self.segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        loaded.find(|segment| offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
    }

    pub fn is_shim(&self) -> bool {
        static INSIDE: u8 = 1;
        self.segment_at(&raw const INSIDE as usize).is_some()
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        self.find_in_notes(build_id_among)
    }

    /// Whether Go's linker made it.
    pub fn has_go_code(&self) -> bool {
        const GO_BUILD_ID: u32 = 4;
        self.find_in_notes(|notes| note_among(notes, b"Go\0\0", GO_BUILD_ID)).is_some()
    }

    fn find_in_notes(&self, find: fn(&[u8]) -> Option<&[u8]>) -> Option<&'a [u8]> {
        self.segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).find_map(|notes| {
            let start = self.bias.wrapping_add(notes.p_vaddr as usize);
            let mapped =
                self.segment_at(start).filter(|mapped| mapped.p_flags & libc::PF_R != 0)?;
            let length = notes.p_filesz.min(mapped.p_vaddr + mapped.p_memsz - notes.p_vaddr);
            // SAFETY: the bytes lie in a readable segment.
            find(unsafe { core::slice::from_raw_parts(start as _, length as usize) })
        })
    }

    /// The entries of the dynamic section, each a tag and a value.
    pub fn dynamic(&self) -> impl Iterator<Item = [usize; 2]> + use<'a> {
        let section = self.segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC);
        let entries: &[[usize; 2]] = section.map_or(&[], |section| {
            let start = self.bias.wrapping_add(section.p_vaddr as usize);
            // SAFETY: the loader mapped the section and has read it.
            unsafe { core::slice::from_raw_parts(start as *const _, section.p_memsz as usize / 16) }
        });
        entries.iter().copied().take_while(|&[tag, _]| tag != 0)
    }

    /// The address in a dynamic entry, which glibc has relocated unless the section is read-only.
    pub fn resolve_entry(&self, value: usize) -> usize {
        if self.segment_at(value).is_some() { value } else { self.bias.wrapping_add(value) }
    }

    pub fn symbols(&self) -> Option<Symbols<'a>> {
        let mut table =
            Symbols { object: *self, symbols: 0, names: 0, versions: 0, gnu_hash: 0, hash: 0 };
        for [tag, value] in self.dynamic() {
            let field = match tag {
                DT_SYMTAB => &mut table.symbols,
                DT_STRTAB => &mut table.names,
                DT_VERSYM => &mut table.versions,
                DT_GNU_HASH => &mut table.gnu_hash,
                DT_HASH => &mut table.hash,
                _ => continue,
            };
            *field = self.resolve_entry(value);
        }
        (table.symbols != 0 && table.names != 0).then_some(table)
    }
}

/// The build ID in a segment of notes.
pub fn build_id_among(notes: &[u8]) -> Option<&[u8]> {
    const BUILD_ID: u32 = 3;
    note_among(notes, b"GNU\0", BUILD_ID)
}

fn note_among<'a>(mut notes: &'a [u8], wanted_owner: &[u8], wanted_kind: u32) -> Option<&'a [u8]> {
    while let Some((header, rest)) = notes.split_first_chunk::<12>() {
        let &[owner_bytes, content_bytes, kind] = header.as_chunks().0 else { break };
        let [owner_bytes, content_bytes] =
            [owner_bytes, content_bytes].map(|it| u32::from_ne_bytes(it) as usize);
        let (owner, content) = rest.split_at_checked(owner_bytes.next_multiple_of(4))?;
        if (owner, kind) == (wanted_owner, wanted_kind.to_ne_bytes()) {
            return content.get(..content_bytes);
        }
        notes = content.get(content_bytes.next_multiple_of(4)..)?;
    }
    None
}

/// An object's dynamic symbols. Each field is the address of a table, or zero.
#[derive(Clone, Copy)]
pub struct Symbols<'a> {
    pub object: Object<'a>,
    pub symbols: usize,
    pub names: usize,
    pub versions: usize,
    gnu_hash: usize,
    hash: usize,
}

impl Symbols<'_> {
    /// The address of the function that the object defines under this name, at its default version.
    pub fn function(&self, name: &CStr) -> Option<usize> {
        // SAFETY: `find` gives an entry of the table.
        self.find(name).map(|entry| self.address_of(unsafe { &*entry }))
    }

    pub fn function_in_any_version(&self, name: &CStr) -> Option<usize> {
        let index = self.search(name, |_| true)?;
        // SAFETY: the search offers only indexes in the table.
        Some(self.address_of(unsafe { &*(self.symbols as *const Elf64_Sym).add(index as usize) }))
    }

    fn address_of(&self, symbol: &Elf64_Sym) -> usize {
        let address = self.object.bias.wrapping_add(symbol.st_value as usize);
        if symbol.st_info & 15 != STT_GNU_IFUNC {
            return address;
        }
        // SAFETY: an IFUNC's value is a resolver, which takes the hardware capabilities or nothing.
        let resolver: extern "C" fn(usize) -> usize = unsafe { core::mem::transmute(address) };
        resolver(sys::auxiliary(libc::AT_HWCAP))
    }

    /// The entry that defines `name`, at its default version.
    pub fn find(&self, name: &CStr) -> Option<*mut Elf64_Sym> {
        // SAFETY: the search offers only indexes in the table.
        let is_default = |index| unsafe { self.version_index(index) } & VERSION_HIDDEN == 0;
        let index = self.search(name, is_default)?;
        Some((self.symbols as *mut Elf64_Sym).wrapping_add(index as usize))
    }

    pub fn library_name(&self) -> Option<&CStr> {
        let [_, offset] = self.object.dynamic().find(|&[tag, _]| tag == DT_SONAME)?;
        // SAFETY: the entry is an offset into the table of names.
        Some(unsafe { CStr::from_ptr((self.names + offset) as *const c_char) })
    }

    /// The names that the object takes from others.
    pub fn imports(&self) -> impl Iterator<Item = &CStr> {
        // SAFETY: the second word of either hash table is a count of symbols that takes in all the
        // undefined ones.
        unsafe {
            let table = if self.gnu_hash != 0 { self.gnu_hash } else { self.hash } as *const u32;
            let count = if table.is_null() { 0 } else { *table.add(1) as usize };
            let symbols = core::slice::from_raw_parts(self.symbols as *const Elf64_Sym, count);
            let undefined = symbols.iter().filter(|symbol| symbol.st_shndx == 0);
            undefined.map(|symbol| {
                CStr::from_ptr((self.names + symbol.st_name as usize) as *const c_char)
            })
        }
    }

    /// The index of the first definition of `name`, in any version, that `accept` takes.
    pub fn search(&self, name: &CStr, mut accept: impl FnMut(u32) -> bool) -> Option<u32> {
        // SAFETY: the loader walks the same tables in the same way for every symbol it binds.
        unsafe {
            let matches = |index| self.defines(index, name) && accept(index);
            match (self.gnu_hash, self.hash) {
                (0, 0) => None,
                (0, _) => self.search_sysv(name, matches),
                _ => self.search_gnu(name, matches),
            }
        }
    }

    /// The entry of `DT_VERSYM` for a symbol; zero if the object has no versions.
    ///
    /// # Safety
    /// The table has the symbol.
    pub unsafe fn version_index(&self, index: u32) -> u16 {
        let versions = self.versions as *const u16;
        // SAFETY: there is a version for each symbol.
        if versions.is_null() { 0 } else { unsafe { *versions.add(index as usize) } }
    }

    unsafe fn defines(&self, index: u32, name: &CStr) -> bool {
        // SAFETY: the index came from the hash table, so each table has the entry.
        unsafe {
            let symbol = (self.symbols as *const Elf64_Sym).add(index as usize).read();
            symbol.st_shndx != 0
                && CStr::from_ptr((self.names + symbol.st_name as usize) as *const c_char) == name
        }
    }

    unsafe fn search_gnu(&self, name: &CStr, mut matches: impl FnMut(u32) -> bool) -> Option<u32> {
        let hash = name
            .to_bytes()
            .iter()
            .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the table is a header of four words, a Bloom filter, buckets and chains.
        unsafe {
            let word = |index: u32| *(self.gnu_hash as *const u32).add(index as usize);
            let (bucket_count, first_symbol, buckets) = (word(0), word(1), 4 + 2 * word(2));
            let mut index = word(buckets + hash.checked_rem(bucket_count)?);
            while index >= first_symbol.max(1) {
                let link = word(buckets + bucket_count + index - first_symbol);
                if link | 1 == hash | 1 && matches(index) {
                    return Some(index);
                }
                index = if link & 1 == 0 { index + 1 } else { 0 };
            }
            None
        }
    }

    unsafe fn search_sysv(&self, name: &CStr, mut matches: impl FnMut(u32) -> bool) -> Option<u32> {
        let hash = name.to_bytes().iter().fold(0u32, |hash, &byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ ((hash >> 24) & 0xf0)) & 0x0fff_ffff
        });
        // SAFETY: the table is a header of two words, buckets and chains.
        unsafe {
            let word = |index: u32| *(self.hash as *const u32).add(index as usize);
            let mut index = word(2 + hash.checked_rem(word(0))?);
            while index != 0 && !matches(index) {
                index = word(2 + word(0) + index);
            }
            (index != 0).then_some(index)
        }
    }
}
