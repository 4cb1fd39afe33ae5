//! Telling a library that may checksum its own code, as FIPS modules do. A patch would fail that test.

use std::collections::HashSet;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use object::{Object, ObjectSymbol};

use crate::runner::binary::machine_code::{self, Code, Elf};

/// Parts of the names with which such libraries, or the linker, mark the bounds of the code.
const NAMES: [&str; 6] =
    ["fips", "bcm_text", "text_start", "text_end", "moduleintegrity", "verifyintegrity"];

const KEPT_ACROSS_CALLS: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

pub fn may_check_itself(elf: &Elf, code: Code) -> bool {
    let mut symbols = elf.symbols().chain(elf.dynamic_symbols());
    let is_telling =
        |name: String| name == "dl_iterate_phdr" || NAMES.iter().any(|it| name.contains(it));
    let mut functions = machine_code::functions(elf).into_iter().filter_map(|it| code.decode(&it));
    symbols.any(|symbol| symbol.name().is_ok_and(|name| is_telling(name.to_lowercase())))
        || functions.any(|function| treats_code_as_data(&function, code))
}

/// Whether a function reads through the address of some code, or measures the distance between two.
fn treats_code_as_data(instructions: &[Instruction], code: Code) -> bool {
    let own = instructions.first().map_or(0, Instruction::ip) + 1
        ..instructions.last().map_or(0, Instruction::next_ip);
    let mut pointers = HashSet::new();
    for instruction in instructions {
        let register = |place| {
            (place < instruction.op_count() && instruction.op_kind(place) == OpKind::Register)
                .then(|| widened(instruction.op_register(place)))
        };
        let holds_pointer = |place| register(place).is_some_and(|it| pointers.contains(&it));
        let mnemonic = instruction.mnemonic();
        let is_read = !matches!(mnemonic, Mnemonic::Lea | Mnemonic::Nop)
            && [instruction.memory_base(), instruction.memory_index()]
                .iter()
                .any(|it| pointers.contains(it));
        if is_read
            || matches!(mnemonic, Mnemonic::Sub | Mnemonic::Cmp)
                && holds_pointer(0)
                && holds_pointer(1)
        {
            return true;
        }
        // A function's own labels serve computed jumps. The end of the code is a bound too.
        let target = instruction.ip_rel_memory_address();
        let points_at_code = mnemonic == Mnemonic::Lea
            && instruction.is_ip_rel_memory_operand()
            && !own.contains(&target)
            && [target, target.wrapping_sub(1)].iter().any(|&at| !code.from(at).is_empty());
        let is_pointer = points_at_code || mnemonic == Mnemonic::Mov && holds_pointer(1);
        match register(0) {
            Some(register) if is_pointer => _ = pointers.insert(register),
            _ if mnemonic == Mnemonic::Call => pointers.retain(|it| KEPT_ACROSS_CALLS.contains(it)),
            // What follows is reached from elsewhere, with other values.
            _ if matches!(mnemonic, Mnemonic::Jmp | Mnemonic::Ret) => pointers.clear(),
            Some(register) if !matches!(mnemonic, Mnemonic::Cmp | Mnemonic::Test) => {
                pointers.remove(&register);
            }
            _ => {}
        }
    }
    false
}

/// The decoder lists the sixteen registers of 64 bits just after those of 32.
fn widened(register: Register) -> Register {
    if (Register::EAX..=Register::R15D).contains(&register) { register + 16u32 } else { register }
}
