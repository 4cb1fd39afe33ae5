//! Functions so small that a call need not enter them.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use crate::protocol::plan::x86::{self, Body};
use crate::runner::binary::machine_code::Code;

/// The body of the function at `entry`, if it fits in the place of a call and does the same there.
/// An empty function is kept: its only use is as a place for a debugger to stop.
pub fn inline_body(code: Code, entry: u64) -> Option<Body> {
    let bytes = code.from(entry);
    let len = (1..=Body::MAX_BYTES).find(|&len| {
        let instructions = || code.decode(&(entry..entry + len as u64));
        bytes.get(len) == Some(&x86::RET)
            && instructions().is_some_and(|all| all.iter().all(only_computes))
    })?;
    Some(Body::new(*bytes.first_chunk()?, len as u8))
}

/// Whether it works on registers alone, cannot fault, and cannot tell where it runs.
fn only_computes(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    use Register::{EIP, ESP, RIP, RSP, SP, SPL};
    let general = |register| (Register::AL..=Register::R15).contains(&register);
    let neutral = |register| !matches!(register, RSP | ESP | SP | SPL | RIP | EIP);
    let operand_is_plain = |operand| match instruction.op_kind(operand) {
        OpKind::Register => {
            let register = instruction.op_register(operand);
            general(register) && neutral(register)
        }
        OpKind::Memory => instruction.mnemonic() == Lea && neutral(instruction.memory_base()),
        _ => true,
    };
    let plain = [Mov, Movzx, Movsx, Movsxd, Lea, Add, Sub, And, Or, Xor, Not, Neg, Shl, Shr, Sar];
    plain.contains(&instruction.mnemonic()) && (0..instruction.op_count()).all(operand_is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inlined_bytes(function: &[u8]) -> Option<u8> {
        let bytes = [function, &[0xcc; 8]].concat();
        inline_body(Code { address: 64, bytes: &bytes }, 64).map(Body::len)
    }

    #[test]
    fn arithmetic_on_registers_is_inlined() {
        assert_eq!(inlined_bytes(&[0x89, 0xf8, 0x83, 0xe0, 0x0f, 0xc3]), Some(5));
        assert_eq!(inlined_bytes(&[0x8d, 0x47, 1, 0xc3]), Some(3));
        // The first 0xc3 is a part of `mov $0xc3, %eax`.
        assert_eq!(inlined_bytes(&[0xb8, 0xc3, 0, 0, 0, 0xc3]), Some(5));
    }

    #[test]
    fn whatever_could_notice_the_move_is_not() {
        let functions: [(&str, &[u8]); 7] = [
            ("empty", &[0xc3]),
            ("load", &[0x8b, 0x07, 0xc3]),
            ("return address", &[0x48, 0x8b, 0x04, 0x24, 0xc3]),
            ("stack pointer", &[0x48, 0x89, 0xe0, 0xc3]),
            ("stack address", &[0x48, 0x8d, 0x04, 0x24, 0xc3]),
            ("system call", &[0x0f, 0x05, 0xc3]),
            ("too long", &[0x48, 0x89, 0xf8, 0x83, 0xe0, 0x0f, 0xc3]),
        ];
        for (name, function) in functions {
            assert_eq!(inlined_bytes(function), None, "{name}");
        }
    }
}
