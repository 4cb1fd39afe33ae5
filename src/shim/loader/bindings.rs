//! Redirects references to functions that the loader has bound already.

use core::ops::ControlFlow;

use libc::Elf64_Rela;

use super::elf::{self, Object};
use crate::shim::os::sys;

const DT_PLTRELSZ: usize = 2;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_RELACOUNT: usize = 0x6fff_fff9;
/// The relocations that store a symbol's address: in data, in the GOT, and for the PLT.
const ADDRESS_KINDS: [u32; 3] =
    if cfg!(target_arch = "x86_64") { [1, 6, 7] } else { [257, 1025, 1026] };

/// Replaces each first address by the second, wherever a loaded object was bound to it.
///
/// # Safety
/// The loader has finished relocating, and each pair are functions that can stand for each other.
pub unsafe fn replace(pairs: &[(usize, usize)]) {
    elf::each_object(|object| {
        let bound = relocations(&object).filter(|it| ADDRESS_KINDS.contains(&(it.r_info as u32)));
        for slot in bound.map(|it| object.bias.wrapping_add(it.r_offset as usize)) {
            if !slot.is_multiple_of(size_of::<usize>()) {
                continue;
            }
            // SAFETY: the loader has written this word.
            let target = unsafe { (slot as *const usize).read() };
            if let Some(&(_, new)) = pairs.iter().find(|&&(old, _)| old == target) {
                // SAFETY: passed on to the caller.
                unsafe { store(&object, slot, new) };
            }
        }
        ControlFlow::Continue(())
    });
}

/// All but the leading relative ones, which name no symbol and are most of a large program's.
fn relocations<'a>(object: &Object<'a>) -> impl Iterator<Item = &'a Elf64_Rela> {
    let value = |wanted| object.dynamic().find_map(|[tag, value]| (tag == wanted).then_some(value));
    let table = |start, bytes| -> Option<&'a [Elf64_Rela]> {
        let (start, bytes) = (object.resolve_entry(value(start)?), value(bytes)?);
        // SAFETY: the loader has just been through this table.
        Some(unsafe { core::slice::from_raw_parts(start as _, bytes / size_of::<Elf64_Rela>()) })
    };
    let data =
        table(DT_RELA, DT_RELASZ).and_then(|all| all.get(value(DT_RELACOUNT).unwrap_or(0)..));
    data.unwrap_or_default().iter().chain(table(DT_JMPREL, DT_PLTRELSZ).unwrap_or_default())
}

/// # Safety
/// The aligned word at `slot` may hold `target`.
unsafe fn store(object: &Object, slot: usize, target: usize) -> Option<()> {
    object.segment_at(slot).filter(|segment| segment.p_flags == libc::PF_R | libc::PF_W)?;
    let page_of = |address: usize| address & !(sys::page_size() - 1);
    // The loader rounds both ends down.
    let is_read_only = object.segments.iter().any(|segment| {
        let start = object.bias.wrapping_add(segment.p_vaddr as usize);
        segment.p_type == libc::PT_GNU_RELRO
            && (page_of(start)..page_of(start + segment.p_memsz as usize)).contains(&slot)
    });
    // SAFETY: the page only gains a permission for a moment, and the store is one aligned word.
    unsafe {
        if is_read_only {
            sys::protect(page_of(slot), sys::page_size(), sys::READ_WRITE).ok()?;
        }
        (slot as *mut usize).write_volatile(target);
        if is_read_only {
            sys::protect(page_of(slot), sys::page_size(), libc::PROT_READ).ok()?;
        }
    }
    Some(())
}
