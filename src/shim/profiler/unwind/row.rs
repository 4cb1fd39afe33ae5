//! Running call frame instructions, for the three values that the unwinder follows.
//!
//! gimli can do this for every register, but needs 7 KiB of stack for it.

use gimli::{
    CallFrameInstruction as Instruction, EhFrame, EndianSlice, NativeEndian, Operation, Register,
    UnwindExpression,
};

use super::registers::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use super::rule::Rule;

pub type Section = EhFrame<EndianSlice<'static, NativeEndian>>;

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Default)]
enum Saved {
    #[default]
    Unchanged,
    Nowhere,
    FromCfa(i32),
    AtFramePointer,
    OutOfReach,
}

#[derive(Clone, Copy, Default)]
pub struct Row {
    cfa_register: u16,
    cfa_offset: i32,
    /// Takes the place of the register and offset.
    cfa_expression: Option<UnwindExpression<usize>>,
    frame_pointer: Saved,
    return_address: Saved,
}

impl Row {
    /// Follows an instruction that changes the row; `initial` is what a restore goes back to.
    pub fn apply(
        &mut self,
        instruction: Instruction<usize>,
        initial: &Self,
        data_factor: i64,
        section: &Section,
    ) -> Option<()> {
        let scaled = |factored: i64| i32::try_from(factored.checked_mul(data_factor)?).ok();
        match instruction {
            Instruction::DefCfa { register, offset } => {
                self.set_cfa(register, offset.try_into().ok()?)
            }
            Instruction::DefCfaSf { register, factored_offset } => {
                self.set_cfa(register, scaled(factored_offset)?)
            }
            Instruction::DefCfaRegister { register } => self.set_cfa(register, self.cfa_offset),
            Instruction::DefCfaOffset { offset } => self.cfa_offset = offset.try_into().ok()?,
            Instruction::DefCfaOffsetSf { factored_offset } => {
                self.cfa_offset = scaled(factored_offset)?
            }
            Instruction::DefCfaExpression { expression } => self.cfa_expression = Some(expression),
            Instruction::Undefined { register } => self.set(register, Saved::Nowhere),
            Instruction::SameValue { register } => self.set(register, Saved::Unchanged),
            Instruction::Offset { register, factored_offset } => {
                self.set(register, Saved::FromCfa(scaled(factored_offset as i64)?))
            }
            Instruction::OffsetExtendedSf { register, factored_offset } => {
                self.set(register, Saved::FromCfa(scaled(factored_offset)?))
            }
            Instruction::Expression { register, expression } => {
                let place = evaluate(expression, section).map(|rule| (rule.flags, rule.cfa_offset));
                let at_fp = place == Some((Rule::FROM_FP, 0));
                self.set(register, if at_fp { Saved::AtFramePointer } else { Saved::OutOfReach });
            }
            Instruction::Register { dest_register: register, .. }
            | Instruction::ValOffset { register, .. }
            | Instruction::ValOffsetSf { register, .. }
            | Instruction::ValExpression { register, .. } => self.set(register, Saved::OutOfReach),
            Instruction::Restore { register: FRAME_POINTER } => {
                self.frame_pointer = initial.frame_pointer
            }
            Instruction::Restore { register: RETURN_ADDRESS } => {
                self.return_address = initial.return_address
            }
            _ => {}
        }
        Some(())
    }

    /// None if the caller can only be found through another register.
    pub fn rule(&self, section: &Section) -> Option<Rule> {
        let mut rule = match self.cfa_expression {
            Some(expression) => evaluate(expression, section)?,
            None => based_on(Register(self.cfa_register), self.cfa_offset.into())?,
        };
        match self.return_address {
            Saved::Unchanged => {}
            Saved::FromCfa(offset) => rule.return_offset = offset,
            Saved::Nowhere => return Some(Rule::only(Rule::OUTERMOST)),
            Saved::AtFramePointer | Saved::OutOfReach => return None,
        }
        match self.frame_pointer {
            Saved::FromCfa(offset) => rule.fp_offset = offset,
            Saved::AtFramePointer => rule.flags |= Rule::FP_AT_FP,
            Saved::Unchanged | Saved::Nowhere | Saved::OutOfReach => {}
        }
        Some(rule)
    }

    fn set_cfa(&mut self, register: Register, offset: i32) {
        (self.cfa_register, self.cfa_offset, self.cfa_expression) = (register.0, offset, None);
    }

    fn set(&mut self, register: Register, saved: Saved) {
        match register {
            FRAME_POINTER => self.frame_pointer = saved,
            RETURN_ADDRESS => self.return_address = saved,
            _ => {}
        }
    }
}

fn based_on(register: Register, offset: i64) -> Option<Rule> {
    let flags = match register {
        STACK_POINTER => 0,
        FRAME_POINTER => Rule::FROM_FP,
        _ => return None,
    };
    Some(Rule { cfa_offset: offset.try_into().ok()?, ..Rule::only(flags) })
}

/// Understands "register plus offset", then perhaps "load", then perhaps "add a constant".
fn evaluate(expression: UnwindExpression<usize>, section: &Section) -> Option<Rule> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut operations = expression.get(section).ok()?.operations(encoding);
    let mut result: Option<Rule> = None;
    while let Some(operation) = operations.next().ok()? {
        result = Some(match (operation, result) {
            (Operation::RegisterOffset { register, offset, .. }, None) => {
                based_on(register, offset)?
            }
            (Operation::Deref { size: 8, .. }, Some(rule)) if rule.flags & Rule::LOAD == 0 => {
                Rule { flags: rule.flags | Rule::LOAD, ..rule }
            }
            (Operation::PlusConstant { value }, Some(rule)) if rule.flags & Rule::LOAD != 0 => {
                Rule { after_load: rule.after_load.checked_add(value.try_into().ok()?)?, ..rule }
            }
            _ => return None,
        });
    }
    result
}
