//! The code of an x86-64 ELF file, and the functions in it.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind};
use object::elf::{EM_X86_64, FileHeader64, PF_X, PT_LOAD, ProgramHeader64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};

use crate::protocol::plan::MAX_BUILD_ID_BYTES;

pub const ENDIAN: LittleEndian = LittleEndian;

type Bytes<'a> = &'a ReadCache<File>;
pub type Elf<'a> = ElfFile64<'a, LittleEndian, Bytes<'a>>;

/// A file of which only the parts in use are read.
pub struct Binary {
    bytes: ReadCache<File>,
    segment: ProgramHeader64<LittleEndian>,
    pub build_id: Option<Vec<u8>>,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a named pipe would otherwise wait for a writer.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        ensure!(file.metadata()?.is_file(), "it is not a regular file");
        let bytes = ReadCache::new(file);
        let header = FileHeader64::<LittleEndian>::parse(&bytes).ok();
        let header = header.filter(|header| header.e_machine(ENDIAN) == EM_X86_64);
        let segments = header.context("it is not x86-64 code")?.program_headers(ENDIAN, &bytes)?;
        let segment = *segments
            .iter()
            .filter(|segment| segment.p_type(ENDIAN) == PT_LOAD)
            .filter(|segment| segment.p_flags(ENDIAN).contains(PF_X))
            .max_by_key(|segment| segment.p_memsz(ENDIAN))
            .context("it holds no code")?;
        let build_id = segments.iter().find_map(|segment| build_id_in(segment, &bytes));
        Ok(Self { bytes, segment, build_id })
    }

    /// The size of the largest executable segment, the only one that is ever patched.
    pub fn code_bytes(&self) -> u64 {
        self.segment.p_memsz(ENDIAN)
    }

    pub fn elf(&self) -> Result<Elf<'_>> {
        Ok(Elf::parse(&self.bytes)?)
    }

    pub fn code(&self) -> Result<Code<'_>> {
        let bytes = self.segment.data(ENDIAN, &self.bytes).ok().context("it is truncated")?;
        let address = self.segment.p_vaddr(ENDIAN);
        ensure!(address.saturating_add(bytes.len() as u64) <= u32::MAX.into(), "it is too large");
        Ok(Code { address, bytes })
    }
}

fn build_id_in(segment: &ProgramHeader64<LittleEndian>, bytes: Bytes) -> Option<Vec<u8>> {
    let mut notes = segment.notes(ENDIAN, bytes).ok()??.map_while(Result::ok);
    let note = notes.find(|note| {
        note.name() == object::elf::ELF_NOTE_GNU
            && note.n_type(ENDIAN) == object::elf::NT_GNU_BUILD_ID
    })?;
    (1..=MAX_BUILD_ID_BYTES).contains(&note.desc().len()).then(|| note.desc().to_vec())
}

#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

impl<'a> Code<'a> {
    /// The bytes from `address` on; none if it lies outside.
    pub fn from(&self, address: u64) -> &'a [u8] {
        let offset = address.checked_sub(self.address);
        offset.and_then(|offset| self.bytes.get(offset as usize..)).unwrap_or_default()
    }

    /// The instructions that fill `range`, or nothing if it holds anything else.
    pub fn decode(&self, range: &Range<u64>) -> Option<Vec<Instruction>> {
        let bytes = self.from(range.start).get(..range.end.checked_sub(range.start)? as usize)?;
        let decoder = Decoder::with_ip(64, bytes, range.start, DecoderOptions::NONE);
        decoder.into_iter().map(|decoded| (!decoded.is_invalid()).then_some(decoded)).collect()
    }
}

/// Where a direct call or jump goes.
pub fn branch_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64())
}

/// The ranges of the sized symbols of one kind.
pub fn symbol_ranges(elf: &Elf, kind: SymbolKind) -> Vec<Range<u64>> {
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    symbols
        .filter(|symbol| symbol.kind() == kind && symbol.size() > 0 && !symbol.is_undefined())
        .map(|symbol| symbol.address()..symbol.address().saturating_add(symbol.size()))
        .collect()
}

/// The functions that the unwind tables or the symbols know, in order and without overlaps.
pub fn functions(elf: &Elf) -> Vec<Range<u64>> {
    let mut ranges = symbol_ranges(elf, SymbolKind::Text);
    ranges.extend(unwind_ranges(elf).unwrap_or_default());
    ranges.sort_by_key(|range| (range.start, range.end));
    ranges.dedup_by(|later, earlier| later.start < earlier.end);
    ranges
}

fn unwind_ranges(elf: &Elf) -> Option<Vec<Range<u64>>> {
    let section = elf.section_by_name(".eh_frame")?;
    let frames = EhFrame::new(section.data().ok()?, gimli::LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let mut entries = frames.entries(&bases);
    let mut ranges = Vec::new();
    while let Some(entry) = entries.next().ok()? {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
            // The range of a signal frame starts a byte early, inside another instruction.
            && !function.is_signal_trampoline()
        {
            ranges.push(function.initial_address()..function.end_address());
        }
    }
    Some(ranges)
}
