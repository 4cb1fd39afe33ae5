//! The few facts about a Mach-O file that decide insertion.

mod signature;

use anyhow::{Context, Result, ensure};
use object::macho::{self, FatArch32, FatArch64, FatHeader, LinkeditDataCommand, MachHeader64};
use object::read::macho::{FatArch, MachHeader, Section, Segment};
use object::{BigEndian, Endianness};

use super::Source;
use signature::Signature;

/// Java's class files start as fat files do, with a version of at least 45 in place of this count.
const MAX_SLICES: u8 = 44;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cpu {
    Arm64,
    Arm64e,
    X86_64,
    #[default]
    Other,
}

impl Cpu {
    pub fn name(self) -> &'static str {
        ["arm64", "arm64e", "x86-64", "other"][self as usize]
    }
}

/// The code for one processor.
#[derive(Default)]
pub struct Slice {
    pub cpu: Cpu,
    pub is_program: bool,
    pub has_restrict_section: bool,
    pub signature: Signature,
}

pub fn has_magic(head: &[u8]) -> bool {
    matches!(
        head,
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
            | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..]
            | [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, 1..=MAX_SLICES, ..]
    )
}

/// At least one slice.
pub fn slices(source: &Source) -> Result<Vec<Slice>> {
    ensure!(has_magic(&source.read_up_to(0, 8)?), "it is not a Mach-O file");
    let header: FatHeader = source.get(0, "header")?;
    let count = header.nfat_arch.get(BigEndian).into();
    let offsets = match header.magic.get(BigEndian) {
        macho::FAT_MAGIC => slice_offsets::<FatArch32>(source, count)?,
        macho::FAT_MAGIC_64 => slice_offsets::<FatArch64>(source, count)?,
        _ => vec![0],
    };
    offsets.into_iter().map(|offset| slice(source, offset)).collect()
}

fn slice_offsets<Entry: FatArch>(source: &Source, count: u64) -> Result<Vec<u64>> {
    let entries: Vec<Entry> =
        source.table(size_of::<FatHeader>() as u64, count, "list of slices")?;
    let ranges = entries.iter().map(FatArch::file_range);
    ranges
        .map(|(offset, size)| source.check_holds(offset, size, "slices").map(|()| offset))
        .collect()
}

fn slice(source: &Source, start: u64) -> Result<Slice> {
    let header: MachHeader64<Endianness> = source.get(start, "header")?;
    let endian = Endianness::Little;
    let cpu = match header.cputype(endian) {
        _ if !header.is_little_endian() => Cpu::Other,
        macho::CPU_TYPE_X86_64 => Cpu::X86_64,
        macho::CPU_TYPE_ARM64 if header.cpusubtype(endian).id() == macho::CPU_SUBTYPE_ARM64E => {
            Cpu::Arm64e
        }
        macho::CPU_TYPE_ARM64 => Cpu::Arm64,
        _ => Cpu::Other,
    };
    if cpu == Cpu::Other {
        return Ok(Slice::default());
    }
    let is_program = header.filetype(endian) == macho::MH_EXECUTE;
    let mut slice = Slice { cpu, is_program, ..Slice::default() };
    let size = size_of_val(&header) as u64 + u64::from(header.sizeofcmds(endian));
    let bytes = source.read(start, size, "load commands")?;
    for command in header.load_commands(endian, &bytes[..], 0)? {
        let command = command.context("it is damaged")?;
        if let Some((segment, data)) = command.segment_64().context("it is damaged")? {
            let (offset, size) = segment.file_range(endian);
            source.check_holds(start.saturating_add(offset), size, "code and data")?;
            let sections = segment.sections(endian, data).context("it is damaged")?;
            slice.has_restrict_section |= segment.name() == b"__RESTRICT"
                && sections.iter().any(|section| section.name() == b"__restrict");
        } else if command.cmd() == macho::LC_CODE_SIGNATURE {
            let place: &LinkeditDataCommand<Endianness> =
                command.data().context("it is damaged")?;
            let [offset, size] =
                [place.dataoff, place.datasize].map(|field| u64::from(field.get(endian)));
            let data = source.read(start + offset, size, "signature")?;
            slice.signature = Signature::parse(&data).context("its signature is damaged")?;
        }
    }
    Ok(slice)
}
