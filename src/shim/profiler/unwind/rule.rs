//! How to get from one frame to its caller, boiled down to sixteen bytes.

use super::registers::{Registers, SAVED, code_address};
use super::stack::Stack;

/// Offsets count from the canonical frame address (CFA), which is the caller's stack pointer.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Rule {
    pub cfa_offset: i32,
    /// Zero if the return address is still in the link register.
    pub return_offset: i32,
    /// Zero if the frame pointer is unchanged.
    pub fp_offset: i32,
    pub after_load: u16,
    pub flags: u16,
}

impl Rule {
    /// `cfa_offset` counts from the frame pointer, not the stack pointer.
    pub const FROM_FP: u16 = 1;
    /// The CFA is the word at that place plus `after_load`, as in a frame that realigns the stack.
    pub const LOAD: u16 = 2;
    /// The frame pointer points to its own saved value.
    pub const FP_AT_FP: u16 = 4;
    pub const SIGNAL: u16 = 8;
    pub const OUTERMOST: u16 = 16;
    /// There is no table for this code, and the frame pointer may hold anything.
    pub const GUESSED: u16 = 32;
    /// The caller's frame may be on another stack.
    pub const ANY_STACK: u16 = 64;

    /// JITs mostly keep frame pointers.
    pub const GUESS: Self = Self {
        cfa_offset: 16,
        return_offset: -8,
        fp_offset: -16,
        after_load: 0,
        flags: Self::FROM_FP | Self::GUESSED,
    };

    /// Go always keeps frame pointers, and leaves the goroutine's stack to call C.
    pub const GO: Self = Self { flags: Self::FROM_FP | Self::ANY_STACK, ..Self::GUESS };

    pub fn only(flags: u16) -> Self {
        Self { flags, ..Self::default() }
    }

    pub fn to_words(self) -> [u64; 2] {
        // SAFETY: a rule is sixteen bytes of integers without padding.
        unsafe { core::mem::transmute(self) }
    }

    pub fn from_words(words: [u64; 2]) -> Self {
        // SAFETY: any sixteen bytes are a valid rule.
        unsafe { core::mem::transmute(words) }
    }

    /// The caller's registers, unless the stack ends here or makes no sense.
    #[inline(always)]
    pub fn step(self, from: Registers, stack: &mut Stack) -> Option<Registers> {
        const LARGEST_GUESSED_FRAME: usize = 1 << 20;
        let has = |flag| self.flags & flag != 0;
        let at = |base: usize, offset: i32| base.wrapping_add_signed(offset as isize);
        let mut cfa = at(if has(Self::FROM_FP) { from.fp } else { from.sp }, self.cfa_offset);
        let mut fp = from.fp;
        if has(!Self::FROM_FP) {
            if has(Self::SIGNAL) {
                return interrupted(from.sp, stack);
            }
            let wild = has(Self::GUESSED) && cfa.wrapping_sub(from.sp) > LARGEST_GUESSED_FRAME;
            if wild || has(Self::OUTERMOST) {
                return None;
            }
            stack.is_guessing |= has(Self::GUESSED);
            if has(Self::LOAD) {
                cfa = stack.read(cfa)?.wrapping_add(self.after_load.into());
            }
            if has(Self::FP_AT_FP) {
                fp = stack.read(fp)?;
            }
        }
        if self.fp_offset != 0 {
            fp = stack.read(at(cfa, self.fp_offset))?;
        }
        let returns_to = match self.return_offset {
            0 => from.lr,
            _ if cfa <= from.sp && !has(Self::ANY_STACK) => return None,
            offset => stack.read(at(cfa, offset))?,
        };
        Some(Registers { pc: code_address(returns_to).checked_sub(1)?, sp: cfa, fp, lr: 0 })
    }
}

#[inline(always)]
fn interrupted(signal_frame: usize, stack: &mut Stack) -> Option<Registers> {
    let mut saved = |offset| stack.read(signal_frame.wrapping_add(offset));
    let lr = if SAVED.lr == 0 { 0 } else { saved(SAVED.lr)? };
    Some(Registers { pc: saved(SAVED.pc)?, sp: saved(SAVED.sp)?, fp: saved(SAVED.fp)?, lr })
}
