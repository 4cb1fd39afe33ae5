//! The few x86-64 encodings that the shim checks and writes. It never looks for them: the runner
//! says where an instruction starts.

/// Marks a place that an indirect branch may land on.
pub const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
pub const CALL: u8 = 0xe8;
pub const RET: u8 = 0xc3;
pub const FAR_JUMP_BYTES: usize = 12;

/// The bytes at a site. A branch of five bytes is followed by one that is not its own.
pub type Window = [u8; 6];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Call,
    Jump,
    /// A conditional jump, with the second byte of its opcode.
    JumpIf(u8),
    CallThroughSlot,
    JumpThroughSlot,
}

impl Form {
    pub fn len(self) -> usize {
        if matches!(self, Self::Call | Self::Jump) { 5 } else { 6 }
    }

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::CallThroughSlot)
    }

    /// Whether it always leaves, never to return.
    pub fn is_jump(self) -> bool {
        matches!(self, Self::Jump | Self::JumpThroughSlot)
    }

    pub fn uses_slot(self) -> bool {
        matches!(self, Self::CallThroughSlot | Self::JumpThroughSlot)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub form: Form,
    /// Where it goes, or the slot that it goes through.
    pub operand: u64,
}

impl Branch {
    pub fn read(window: Window, address: u64) -> Option<Self> {
        let (form, distance) = match window {
            [CALL, distance @ .., _] => (Form::Call, distance),
            [0xe9, distance @ .., _] => (Form::Jump, distance),
            [0x0f, opcode @ 0x80..=0x8f, distance @ ..] => (Form::JumpIf(opcode), distance),
            [0xff, 0x15, distance @ ..] => (Form::CallThroughSlot, distance),
            [0xff, 0x25, distance @ ..] => (Form::JumpThroughSlot, distance),
            _ => return None,
        };
        let end = address.wrapping_add(form.len() as u64);
        Some(Self { form, operand: end.wrapping_add_signed(i32::from_le_bytes(distance).into()) })
    }
}

/// Makes the branch in `window` go straight to a place `offset` bytes from its own start. A call
/// keeps its length, and so its return address, by the prefix that linkers use for the same job.
pub fn direct(window: Window, form: Form, offset: i32) -> Window {
    let from = |length: i32| offset.wrapping_sub(length).to_le_bytes();
    let short = |opcode, [a, b, c, d]: [u8; 4], last| [opcode, a, b, c, d, last];
    let long = |first, second, [a, b, c, d]: [u8; 4]| [first, second, a, b, c, d];
    match form {
        Form::Call | Form::Jump => short(window[0], from(5), window[5]),
        Form::JumpIf(opcode) => long(0x0f, opcode, from(6)),
        Form::CallThroughSlot => long(0x67, 0xe8, from(6)),
        Form::JumpThroughSlot => short(0xe9, from(5), 0x90),
    }
}

/// All the instructions of a function but its `ret`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Body {
    /// Ends in a no-op if the instructions are shorter.
    bytes: [u8; Self::MAX_BYTES],
    len: u8,
}

impl Body {
    pub const MAX_BYTES: usize = 5;

    pub fn new([a, b, c, d, e]: [u8; Self::MAX_BYTES], len: u8) -> Self {
        let bytes = match len {
            0 => [0x0f, 0x1f, 0x44, 0, 0],
            1 => [a, 0x0f, 0x1f, 0x40, 0],
            2 => [a, b, 0x0f, 0x1f, 0],
            3 => [a, b, c, 0x66, 0x90],
            4 => [a, b, c, d, 0x90],
            _ => [a, b, c, d, e],
        };
        Self { bytes, len: len.min(Self::MAX_BYTES as u8) }
    }

    pub fn len(self) -> u8 {
        self.len
    }

    pub fn padded(self) -> [u8; Self::MAX_BYTES] {
        self.bytes
    }

    /// Whether `code` starts with this body and a `ret`.
    pub fn starts(self, code: &[u8]) -> bool {
        let expected = self.bytes.iter().take(self.len.into()).chain(&[RET]);
        code.iter().take(usize::from(self.len) + 1).eq(expected)
    }

    /// Puts the body in the place of the call in `window`.
    pub fn replace(self, window: Window, form: Form) -> Window {
        let [a, b, c, d, e] = self.bytes;
        [a, b, c, d, e, if form.len() == 5 { window[5] } else { 0x90 }]
    }
}

/// How far into a function its first real instruction lies.
pub fn entry_offset(function: &[u8]) -> usize {
    if function.first_chunk() == Some(&ENDBR64) { ENDBR64.len() } else { 0 }
}

/// The slot that the PLT stub at the start of `code` jumps through.
pub fn stub_slot(code: &[u8], address: u64) -> Option<u64> {
    let jump = match code.get(entry_offset(code)..)? {
        // The `bnd` prefix of older GNU linkers.
        [0xf2, jump @ ..] => jump,
        // mold loads the relocation's index into r11, which only lazy binding reads.
        [0x41, 0xbb, _, _, _, _, jump @ ..] => jump,
        jump => jump,
    };
    let branch = Branch::read(*jump.first_chunk()?, address + (code.len() - jump.len()) as u64)?;
    (branch.form == Form::JumpThroughSlot).then_some(branch.operand)
}

/// A jump to anywhere, through rax: a function without variable arguments expects nothing there.
pub fn far_jump(target: u64) -> [u8; FAR_JUMP_BYTES] {
    let [a, b, c, d, e, f, g, h] = target.to_le_bytes();
    [0x48, 0xb8, a, b, c, d, e, f, g, h, 0xff, 0xe0]
}

#[cfg(all(test, feature = "runner"))]
mod tests {
    use iced_x86::{Decoder, Instruction, Mnemonic};

    use super::*;

    const AT: u64 = 0x7f00_0000_1000;

    fn decode(bytes: &[u8]) -> Vec<Instruction> {
        Decoder::with_ip(64, bytes, AT, 0).into_iter().collect()
    }

    #[test]
    fn every_form_becomes_the_same_branch_to_the_target() {
        let windows = [
            [0xe8, 1, 2, 3, 4, 0x55],
            [0xe9, 1, 2, 3, 0xf4, 0x55],
            [0x0f, 0x85, 1, 2, 3, 4],
            [0xff, 0x15, 1, 2, 3, 0xf4],
            [0xff, 0x25, 1, 2, 3, 4],
        ];
        for window in windows {
            let (Branch { form, operand }, old) =
                (Branch::read(window, AT).unwrap(), decode(&window)[0]);
            let expected =
                if form.uses_slot() { old.ip_rel_memory_address() } else { old.near_branch64() };
            assert_eq!((form.len(), operand), (old.len(), expected));
            for offset in [0, 5, -77, 1 << 30, -(1 << 30)] {
                let patched = direct(window, form, offset);
                let new = decode(&patched)[0];
                assert_eq!(new.mnemonic(), old.mnemonic());
                assert_eq!(new.near_branch64(), AT.wrapping_add_signed(offset.into()));
                assert_eq!(patched[old.len()..], window[old.len()..]);
                assert!(new.len() == old.len() || form == Form::JumpThroughSlot);
            }
        }
    }

    #[test]
    fn a_body_is_padded_with_no_ops_to_the_length_of_the_call() {
        for len in 0..=5 {
            let body = Body::new([0x99; 5], len);
            let patched = body.replace([0xff, 0x15, 0, 0, 0, 0], Form::CallThroughSlot);
            let mnemonics: Vec<_> = decode(&patched).iter().map(Instruction::mnemonic).collect();
            let (kept, padding) = mnemonics.split_at(len.into());
            assert!(kept.iter().all(|&mnemonic| mnemonic == Mnemonic::Cdq));
            assert!(padding.iter().all(|&mnemonic| mnemonic == Mnemonic::Nop));
            assert_eq!(body.replace([0xe8, 0, 0, 0, 0, 0x55], Form::Call)[5], 0x55);
        }
    }

    #[test]
    fn the_stubs_of_each_linker_are_known() {
        let jump = [0xff, 0x25, 0, 1, 0, 0];
        let prefixes: [&[&[u8]]; 4] =
            [&[], &[&ENDBR64], &[&ENDBR64, &[0xf2]], &[&ENDBR64, &[0x41, 0xbb, 9, 0, 0, 0]]];
        for prefix in prefixes {
            let stub = [&prefix.concat()[..], &jump].concat();
            assert_eq!(stub_slot(&stub, AT), Some(AT + stub.len() as u64 + 0x100));
        }
        assert_eq!(stub_slot(&[0xff, 0x35, 0, 1, 0, 0], AT), None);
    }
}
