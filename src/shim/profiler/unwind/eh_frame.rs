//! Reading a [`Rule`] from a module's `.eh_frame`.

use core::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction as Instruction, EhFrame, EhFrameHdr, EndianSlice,
    NativeEndian, UnwindSection,
};

use super::image::Image;
use super::registers::VENDOR;
use super::row::{Row, Section};
use super::rule::Rule;

type Entry = gimli::FrameDescriptionEntry<EndianSlice<'static, NativeEndian>>;

/// None if no table covers `pc`, or if its rule needs a register that we do not follow.
#[inline(never)]
pub fn rule_at(pc: usize, image: &Image) -> Option<Rule> {
    with_entry(pc, image, |entry, section, bases| {
        (!entry.is_signal_trampoline()).then_some(())?;
        row_at(pc as u64, entry, section, bases)?.rule(section)
    })
}

/// The addresses that share a table with `pc`.
pub fn function_around(pc: usize, image: &Image) -> Option<Range<usize>> {
    with_entry(pc, image, |entry, _, _| {
        Some(entry.initial_address() as usize..entry.end_address() as usize)
    })
}

#[inline(always)]
fn with_entry<T>(
    pc: usize,
    image: &Image,
    read: impl FnOnce(&Entry, &Section, &BaseAddresses) -> Option<T>,
) -> Option<T> {
    let index = image.eh_frame_index()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr() as u64);
    let index = EhFrameHdr::new(index, NativeEndian).parse(&bases, 8).ok()?;
    let start = index.eh_frame_ptr().direct().ok()?;
    let mut section = EhFrame::new(image.rest_of_segment(start as usize)?, NativeEndian);
    section.set_vendor(VENDOR);
    let (bases, table) = (bases.set_eh_frame(start), index.table()?);
    let entry =
        table.fde_for_address(&section, &bases, pc as u64, Section::cie_from_offset).ok()?;
    read(&entry, &section, &bases)
}

fn row_at(pc: u64, entry: &Entry, section: &Section, bases: &BaseAddresses) -> Option<Row> {
    let common = entry.cie();
    let (mut row, mut initial, mut position) =
        (Row::default(), Row::default(), entry.initial_address());
    let (mut remembered, mut depth) = ([row; 3], 0usize);
    for mut instructions in
        [common.instructions(section, bases), entry.instructions(section, bases)]
    {
        while position <= pc
            && let Some(instruction) = instructions.next().ok()?
        {
            match instruction {
                Instruction::SetLoc { address } => position = address,
                Instruction::AdvanceLoc { delta } => {
                    let distance = common.code_alignment_factor().checked_mul(delta.into())?;
                    position = position.checked_add(distance)?;
                }
                Instruction::RememberState => {
                    *remembered.get_mut(depth)? = row;
                    depth += 1;
                }
                Instruction::RestoreState => {
                    depth = depth.checked_sub(1)?;
                    row = *remembered.get(depth)?;
                }
                other => row.apply(other, &initial, common.data_alignment_factor(), section)?,
            }
        }
        initial = row;
    }
    Some(row)
}
