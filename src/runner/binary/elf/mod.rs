//! What the loader sees of an ELF file. Each question reads only the few bytes that answer it.

mod symbols;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use object::Endianness;
use object::elf::{self, DynamicTag, FileHeader32, FileHeader64, Machine};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};

use super::Source;

const MAX_NAME_BYTES: u64 = 64 << 10;
const MAX_DYNAMIC_ENTRIES: u64 = 4096;

/// The kind of processor that a file is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub machine: Machine,
    pub is_64_bit: bool,
    pub endian: Endianness,
}

impl Target {
    pub const OURS: Self = Self {
        machine: if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 },
        is_64_bit: true,
        endian: Endianness::Little,
    };
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.machine {
            elf::EM_X86_64 => out.write_str("x86-64"),
            elf::EM_AARCH64 => out.write_str("aarch64"),
            other => write!(out, "ELF machine {}", other.0),
        }
    }
}

/// A part of the file that is mapped into memory.
#[derive(Clone, Copy)]
struct Segment {
    address: u64,
    offset: u64,
    size: u64,
}

pub struct Elf {
    pub target: Target,
    /// The loader that it names. Static programs and most libraries name none.
    pub interpreter: Option<PathBuf>,
    source: Source,
    is_shared_object: bool,
    segments: Vec<Segment>,
    dynamic: Vec<(DynamicTag, u64)>,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(Source::open(path)?)
    }

    pub fn read(source: Source) -> Result<Self> {
        match source.read_up_to(0, 5)?.strip_prefix(&elf::ELFMAG) {
            Some([1]) => Self::parse::<FileHeader32<Endianness>>(source),
            Some(_) => Self::parse::<FileHeader64<Endianness>>(source),
            None => bail!("it is not an ELF file"),
        }
    }

    fn parse<Header: FileHeader<Endian = Endianness>>(source: Source) -> Result<Self> {
        let header: Header = source.get(0, "header")?;
        ensure!(header.is_supported(), "its ELF header is damaged");
        let endian = header.endian()?;
        let kind = header.e_type(endian);
        ensure!(
            kind == elf::ET_EXEC || kind == elf::ET_DYN,
            "it is an ELF file, but not a program (an object file or a core dump, perhaps)"
        );
        let machine = header.e_machine(endian);
        let mut file = Self {
            target: Target { machine, is_64_bit: header.is_type_64(), endian },
            interpreter: None,
            source,
            is_shared_object: kind == elf::ET_DYN,
            segments: Vec::new(),
            dynamic: Vec::new(),
        };
        let (offset, count) = (header.e_phoff(endian).into(), header.e_phnum(endian).into());
        for entry in file.source.table(offset, count, "program headers")? {
            file.take_in::<Header>(&entry)?;
        }
        ensure!(!file.segments.is_empty(), "it is damaged: it has nothing to load");
        Ok(file)
    }

    fn take_in<Header: FileHeader<Endian = Endianness>>(
        &mut self,
        entry: &Header::ProgramHeader,
    ) -> Result<()> {
        let endian = self.target.endian;
        let (offset, size) = entry.file_range(endian);
        match entry.p_type(endian) {
            elf::PT_LOAD if size > 0 => {
                self.source.check_holds(offset, size, "code and data")?;
                self.segments.push(Segment { address: entry.p_vaddr(endian).into(), offset, size });
            }
            elf::PT_INTERP if self.interpreter.is_none() => {
                self.source.check_holds(offset, size, "loader's name")?;
                self.interpreter = Some(self.string_at(offset)?.into());
            }
            elf::PT_DYNAMIC if self.dynamic.is_empty() => {
                let count = (size / size_of::<Header::Dyn>() as u64).min(MAX_DYNAMIC_ENTRIES);
                let table: Vec<Header::Dyn> =
                    self.source.table(offset, count, "dynamic section")?;
                let pairs =
                    table.iter().map(|pair| (pair.d_tag(endian), pair.d_val(endian).into()));
                self.dynamic = pairs.take_while(|&(tag, _)| tag != elf::DT_NULL).collect();
            }
            _ => {}
        }
        Ok(())
    }

    /// The libraries that it names itself, in order.
    pub fn needed(&self) -> Result<Vec<OsString>> {
        self.values(elf::DT_NEEDED).map(|index| self.name(index)).collect()
    }

    /// The text of an entry such as `DT_SONAME` or `DT_RUNPATH`.
    pub fn text(&self, tag: DynamicTag) -> Result<Option<OsString>> {
        self.value(tag).map(|index| self.name(index)).transpose()
    }

    /// Whether it is only a library, which cannot be run.
    pub fn is_library(&self) -> bool {
        self.is_shared_object && self.interpreter.is_none() && self.value(elf::DT_NEEDED).is_some()
    }

    /// Shows `visit` all code and data, in pieces that overlap enough to hold any short string.
    pub fn scan(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        const STEP: u64 = 256 << 10;
        const OVERLAP: u64 = 256;
        let end = self.segments.iter().map(|segment| segment.offset + segment.size).max();
        for offset in (0..end.unwrap_or(0)).step_by(STEP as usize) {
            visit(&self.source.read_up_to(offset, STEP + OVERLAP)?);
        }
        Ok(())
    }

    fn values(&self, tag: DynamicTag) -> impl Iterator<Item = u64> {
        self.dynamic.iter().filter(move |entry| entry.0 == tag).map(|entry| entry.1)
    }

    fn value(&self, tag: DynamicTag) -> Option<u64> {
        self.values(tag).next()
    }

    /// The file's bytes from the table that `tag` points at to the end of its segment.
    fn table(&self, tag: DynamicTag) -> Option<Segment> {
        let address = self.value(tag)?;
        self.segments.iter().find_map(|segment| {
            let skipped = address.checked_sub(segment.address).filter(|&gap| gap < segment.size)?;
            Some(Segment {
                address,
                offset: segment.offset + skipped,
                size: segment.size - skipped,
            })
        })
    }

    fn name(&self, index: u64) -> Result<OsString> {
        let strings = self.table(elf::DT_STRTAB).filter(|strings| index < strings.size);
        self.string_at(
            strings.context("it is damaged: a name lies outside its table")?.offset + index,
        )
    }

    fn string_at(&self, offset: u64) -> Result<OsString> {
        for size in [256, MAX_NAME_BYTES] {
            let bytes = self.source.read_up_to(offset, size)?;
            if let Some(end) = bytes.iter().position(|&byte| byte == 0) {
                return Ok(OsStr::from_bytes(&bytes[..end]).to_owned());
            }
        }
        bail!("it is damaged: a name has no end")
    }
}
