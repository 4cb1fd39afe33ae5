//! Finds the branches that are certainly code, and not data that decodes like it.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind};

use crate::protocol::plan::x86::Branch;
use crate::runner::binary::machine_code::{Code, branch_target};

/// The patchable branches in `functions`, each with its address. `data` are ranges known to be data.
pub fn find(code: Code, functions: &[Range<u64>], data: &[Range<u64>]) -> Vec<(u64, Branch)> {
    let decoded: Vec<_> =
        functions.iter().filter_map(|range| Some((range, code.decode(range)?))).collect();
    let mut uses = Uses::default();
    for (range, instructions) in &decoded {
        instructions.iter().for_each(|instruction| uses.take_in(instruction, range, code));
    }
    let data: Vec<_> = data.iter().filter(|range| !code.from(range.start).is_empty()).collect();
    let overlaps_data = |range: &Range<u64>| {
        data.iter().any(|data| data.start < range.end && range.start < data.end)
    };
    decoded
        .iter()
        .filter(|(range, instructions)| !overlaps_data(range) && uses.allow(range, instructions))
        .flat_map(|(_, instructions)| uses.reachable(instructions))
        .filter_map(|instruction| {
            let address = instruction.ip();
            let branch = Branch::read(*code.from(address).first_chunk()?, address)?;
            Some((address, branch))
        })
        .collect()
}

/// The addresses in the code that instructions refer to.
#[derive(Default)]
struct Uses {
    branched_to: BTreeSet<u64>,
    /// Those branched to from another function, as a cold part and its parent do to each other.
    entered: BTreeSet<u64>,
    pointed_at: BTreeSet<u64>,
    read: BTreeSet<u64>,
}

impl Uses {
    fn take_in(&mut self, instruction: &Instruction, function: &Range<u64>, code: Code) {
        if let Some(target) = branch_target(instruction) {
            self.branched_to.insert(target);
            if !function.contains(&target) {
                self.entered.insert(target);
            }
        } else if instruction.is_ip_rel_memory_operand() {
            let address = instruction.ip_rel_memory_address();
            let is_lea = instruction.mnemonic() == Mnemonic::Lea;
            if !code.from(address).is_empty() {
                if is_lea { &mut self.pointed_at } else { &mut self.read }.insert(address);
            }
        }
    }

    /// Whether nothing treats the function as data, and every branch agrees with our decoding.
    fn allow(&self, function: &Range<u64>, instructions: &[Instruction]) -> bool {
        self.read.range(function.clone()).next().is_none()
            && self.pointed_at.range(function.clone()).all(|&address| address == function.start)
            && self
                .branched_to
                .range(function.clone())
                .all(|&to| index_of(instructions, to).is_some())
    }

    /// The instructions that control can reach. Jump tables are not read, so a function that has
    /// an indirect jump is taken whole.
    fn reachable<'a>(&self, instructions: &'a [Instruction]) -> Vec<&'a Instruction> {
        let (Some(first), Some(last)) = (instructions.first(), instructions.last()) else {
            return Vec::new();
        };
        let mut reached = vec![false; instructions.len()];
        let mut pending: Vec<_> = self.entered.range(first.ip()..=last.ip()).copied().collect();
        pending.push(first.ip());
        while let Some(address) = pending.pop() {
            let Some(start) = index_of(instructions, address) else { continue };
            for (instruction, reached) in instructions[start..].iter().zip(&mut reached[start..]) {
                if std::mem::replace(reached, true) {
                    break;
                }
                if is_computed_jump(instruction) {
                    return instructions.iter().collect();
                }
                pending.extend(branch_target(instruction));
                if never_falls_through(instruction) {
                    break;
                }
            }
        }
        instructions.iter().zip(reached).filter_map(|(it, reached)| reached.then_some(it)).collect()
    }
}

fn index_of(instructions: &[Instruction], address: u64) -> Option<usize> {
    instructions.binary_search_by_key(&address, Instruction::ip).ok()
}

fn is_computed_jump(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Jmp
        && instruction.op0_kind() != OpKind::NearBranch64
        && !instruction.is_ip_rel_memory_operand()
}

fn never_falls_through(instruction: &Instruction) -> bool {
    use Mnemonic::{Hlt, Int3, Jmp, Ret, Ud2};
    matches!(instruction.mnemonic(), Jmp | Ret | Ud2 | Int3 | Hlt)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &[u8] = &[0xe8, 0, 0x10, 0, 0];
    const RET: &[u8] = &[0xc3];
    const NONE: [u64; 0] = [];

    /// The offsets of the sites in one function.
    fn sites(parts: &[&[u8]], data: Option<Range<u64>>) -> Vec<u64> {
        let mut bytes = parts.concat();
        let function = 0..bytes.len() as u64;
        bytes.extend([0xcc; 8]);
        let found = find(Code { address: 0, bytes: &bytes }, &[function], data.as_slice());
        found.into_iter().map(|(address, _)| address).collect()
    }

    #[test]
    fn a_call_inside_an_immediate_is_no_site() {
        assert_eq!(sites(&[&[0x48, 0xb8], CALL, &[0, 0, 0], CALL, RET], None), [10]);
    }

    #[test]
    fn bytes_that_are_jumped_over_are_no_site() {
        assert_eq!(sites(&[&[0xeb, 5], CALL, CALL, RET, CALL], None), [7]);
    }

    #[test]
    fn the_cases_of_a_jump_table_are_sites() {
        assert_eq!(sites(&[&[0xff, 0xe0], CALL, RET, CALL, RET], None), [2, 8]);
    }

    #[test]
    fn a_function_that_is_also_data_is_left_alone() {
        let (point_at_next, load_next) = ([0x48, 0x8d, 5, 0, 0, 0, 0], [0x8b, 5, 0, 0, 0, 0]);
        assert_eq!(sites(&[CALL, RET], None), [0]);
        assert_eq!(sites(&[&point_at_next, CALL, RET], None), NONE);
        assert_eq!(sites(&[&load_next, CALL, RET], None), NONE);
        assert_eq!(sites(&[CALL, RET], Some(1..5)), NONE);
    }

    #[test]
    fn a_function_that_does_not_decode_cleanly_is_left_alone() {
        assert_eq!(sites(&[CALL, RET, &[0x06]], None), NONE);
        assert_eq!(sites(&[&[0x74, 1], CALL, RET], None), NONE);
    }
}
