//! The DWARF sections of a file, decompressed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::convert::Infallible;

use gimli::{EndianSlice, NativeEndian, SectionId};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

use super::binary::Parsed;
use super::in_parallel;

pub type Reader<'a> = EndianSlice<'a, NativeEndian>;
pub type Unit<'a> = gimli::UnitRef<'a, Reader<'a>>;

/// Those that lead from an address to a name and a line. Variables' locations are left packed.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

pub struct Sections<'a>(HashMap<SectionId, Cow<'a, [u8]>>);

impl<'a> Sections<'a> {
    pub fn load(file: &Parsed<'a>) -> Self {
        let read =
            |id: SectionId| Some((id, file.section_by_name(id.name())?.compressed_data().ok()?));
        let (plain, packed): (Vec<_>, Vec<_>) = (NEEDED.into_iter().filter_map(read))
            .partition(|(_, section)| section.format == CompressionFormat::None);
        let unpack =
            |&(id, section): &(_, CompressedData<'a>)| Some((id, section.decompress().ok()?));
        let unpacked = in_parallel(&packed, unpack);
        Self(plain.iter().map(unpack).chain(unpacked).flatten().collect())
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        let section = |id| {
            let content = self.0.get(&id).map_or(&[][..], |content| content);
            Ok::<_, Infallible>(Reader::new(content, NativeEndian))
        };
        let Ok(dwarf) = gimli::Dwarf::load(section);
        dwarf
    }
}
