//! The DWARF sections of a file, decompressed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::OnceLock;

use gimli::{EndianSlice, NativeEndian, SectionId};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

use super::binary::Parsed;
use super::in_parallel;
use crate::runner::profile::recording::code::hexadecimal;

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

/// The build ID of the one file whose sections are kept, and those.
static KEPT_ID: OnceLock<String> = OnceLock::new();
static KEPT: OnceLock<HashMap<SectionId, Vec<u8>>> = OnceLock::new();

/// Has that file decompressed only once. Returns false if one has been chosen already.
pub fn keep(build_id: &str) -> bool {
    KEPT_ID.set(build_id.into()).is_ok()
}

impl<'a> Sections<'a> {
    pub fn load(file: &Parsed<'a>) -> Self {
        let build_id = file.build_id().ok().flatten().map(hexadecimal);
        if build_id.is_none() || KEPT_ID.get() != build_id.as_ref() {
            return Self::unpack(file);
        }
        let own = |(id, content): (_, Cow<[u8]>)| (id, content.into_owned());
        let kept = KEPT.get_or_init(|| Self::unpack(file).0.into_iter().map(own).collect());
        Self(kept.iter().map(|(&id, content)| (id, content.into())).collect())
    }

    fn unpack(file: &Parsed<'a>) -> Self {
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
