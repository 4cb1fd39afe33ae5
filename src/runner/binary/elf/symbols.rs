//! The dynamic symbols of a 64-bit file, found as the loader finds them: without section headers.

use anyhow::{Context, Result};
use object::elf::{self, GnuHashHeader, HashHeader, Sym64};
use object::{Endianness, U32};

use super::Elf;

const SYMBOL_BYTES: u64 = size_of::<Sym64<Endianness>>() as u64;
/// A longer chain in a hash table is a loop or garbage.
const MAX_CHAIN: u64 = 4096;

impl Elf {
    /// Whether it exports `name`. This costs a few small reads, whatever the file's size.
    pub fn defines(&self, name: &str) -> Result<bool> {
        let candidates = match (self.table(elf::DT_GNU_HASH), self.table(elf::DT_HASH)) {
            (Some(table), _) => self.gnu_hash_chain(table.offset, name)?,
            (None, Some(table)) => self.sysv_hash_chain(table.offset, name)?,
            (None, None) => return Ok(false),
        };
        let symbols = self.table(elf::DT_SYMTAB).context("it is damaged: it has no symbols")?;
        for index in candidates {
            let symbol = self.source.get(symbols.offset + index * SYMBOL_BYTES, "symbols")?;
            if !self.is_import(&symbol) && self.symbol_name(&symbol)? == name {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The symbols that it needs from others. No table indexes those, so this reads every symbol.
    pub fn imports(&self) -> Result<Vec<String>> {
        self.imports_where(|_| true)
    }

    /// Those that it can do without.
    pub fn weak_imports(&self) -> Result<Vec<String>> {
        self.imports_where(|symbol| symbol.st_bind() == elf::STB_WEAK)
    }

    fn imports_where(&self, is_wanted: fn(&Sym64<Endianness>) -> bool) -> Result<Vec<String>> {
        let Some(table) = self.table(elf::DT_SYMTAB) else { return Ok(Vec::new()) };
        // Nothing records the table's length, but it ends where another begins.
        let others = [elf::DT_STRTAB, elf::DT_VERSYM, elf::DT_GNU_HASH, elf::DT_HASH, elf::DT_RELA];
        let gaps = others.iter().filter_map(|&tag| self.value(tag)?.checked_sub(table.address));
        let count = gaps.fold(table.size, u64::min) / SYMBOL_BYTES;
        let symbols = self.source.table(table.offset, count, "symbols")?;
        let imports = symbols.iter().filter(|symbol| self.is_import(symbol) && is_wanted(symbol));
        Ok(imports.filter_map(|symbol| self.symbol_name(symbol).ok()).collect())
    }

    fn is_import(&self, symbol: &Sym64<Endianness>) -> bool {
        symbol.st_shndx.get(self.target.endian) == elf::SHN_UNDEF
            && symbol.st_name.get(self.target.endian) != 0
    }

    fn symbol_name(&self, symbol: &Sym64<Endianness>) -> Result<String> {
        let name = self.name(symbol.st_name.get(self.target.endian).into())?;
        Ok(name.to_string_lossy().into_owned())
    }

    /// The indexes of the symbols that share the hash of `name`.
    fn gnu_hash_chain(&self, table: u64, name: &str) -> Result<Vec<u64>> {
        let header: GnuHashHeader<Endianness> = self.source.get(table, "hash table")?;
        let [bucket_count, first_symbol, bloom_count] =
            [header.bucket_count, header.symbol_base, header.bloom_count]
                .map(|field| u64::from(field.get(self.target.endian)));
        let hash = u64::from(elf::gnu_hash(name.as_bytes()));
        let buckets = table + size_of_val(&header) as u64 + 8 * bloom_count;
        let start = self.word(buckets, hash % bucket_count.max(1))?;
        let mut chain = Vec::new();
        if start < first_symbol.max(1) {
            return Ok(chain);
        }
        for index in start..start + MAX_CHAIN {
            // The lowest bit of each stored hash marks the end of the chain.
            let stored = self.word(buckets, bucket_count + index - first_symbol)?;
            chain.extend((stored | 1 == hash | 1).then_some(index));
            if stored & 1 == 1 {
                break;
            }
        }
        Ok(chain)
    }

    fn sysv_hash_chain(&self, table: u64, name: &str) -> Result<Vec<u64>> {
        let header: HashHeader<Endianness> = self.source.get(table, "hash table")?;
        let bucket_count = u64::from(header.bucket_count.get(self.target.endian));
        let buckets = table + size_of_val(&header) as u64;
        let hash = u64::from(elf::hash(name.as_bytes()));
        let mut index = self.word(buckets, hash % bucket_count.max(1))?;
        let mut chain = Vec::new();
        while index != 0 && (chain.len() as u64) < MAX_CHAIN {
            chain.push(index);
            index = self.word(buckets, bucket_count + index)?;
        }
        Ok(chain)
    }

    fn word(&self, table: u64, index: u64) -> Result<u64> {
        let word: U32<Endianness> = self.source.get(table + 4 * index, "hash table")?;
        Ok(word.get(self.target.endian).into())
    }
}
