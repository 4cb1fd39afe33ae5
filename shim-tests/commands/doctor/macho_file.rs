//! Builds small Mach-O files. The reader's fuzz test mounts this file too.

pub const ARM64: [u32; 2] = [0x0100_000c, 0];
/// With the bit that marks its pointer-authentication ABI.
pub const ARM64E: [u32; 2] = [0x0100_000c, 0x8000_0002];
pub const X86_64: [u32; 2] = [0x0100_0007, 3];

#[derive(Clone)]
pub struct MachO {
    /// The type and the subtype.
    pub cpu: [u32; 2],
    /// The names of its only segment and section.
    pub section: [&'static str; 2],
    /// The signature's flags, or None for an unsigned file.
    pub flags: Option<u32>,
    pub platform: u8,
    /// Signature slots and their contents.
    pub entitlements: Vec<(u32, Vec<u8>)>,
}

impl MachO {
    /// As a linker leaves it: signed ad hoc.
    pub const PLAIN: Self = Self {
        cpu: ARM64,
        section: ["__TEXT", "__text"],
        flags: Some(0x2_0002),
        platform: 0,
        entitlements: Vec::new(),
    };

    pub fn bytes(&self) -> Vec<u8> {
        let little =
            |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let [segment, section] = self.section.map(|name| format!("{name:\0<16}").into_bytes());
        let mut commands = [
            little(&[0x19, 152]),
            segment.clone(),
            little(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0]),
            section,
            segment,
            vec![0; 48],
        ]
        .concat();
        let signature = self.flags.map(|flags| self.signature(flags));
        if let Some(signature) = &signature {
            commands.extend(little(&[0x1d, 16, 32 + 152 + 16, signature.len() as u32]));
        }
        let count = 1 + u32::from(signature.is_some());
        let header =
            little(&[0xfeed_facf, self.cpu[0], self.cpu[1], 2, count, commands.len() as u32, 0, 0]);
        [header, commands, signature.unwrap_or_default()].concat()
    }

    fn signature(&self, flags: u32) -> Vec<u8> {
        let directory =
            [big(&[0x2_0001, flags, 0, 0, 0, 0, 0]), vec![32, 2, self.platform, 12, 0, 0, 0, 0]];
        let mut blobs = vec![(0, blob(0xfade_0c02, &directory.concat()))];
        let entitlements = self.entitlements.iter();
        blobs.extend(
            entitlements.map(|(slot, content)| (*slot, blob(0xfade_7171 + slot / 7, content))),
        );
        let mut index = big(&[blobs.len() as u32]);
        let mut contents = Vec::new();
        for (slot, blob) in &blobs {
            index.extend(big(&[*slot, (12 + 8 * blobs.len() + contents.len()) as u32]));
            contents.extend(blob);
        }
        blob(0xfade_0cc0, &[index, contents].concat())
    }
}

pub fn xml_entitlement(name: &str, value: bool) -> (u32, Vec<u8>) {
    (5, format!("<dict>\n\t<key>com.apple.security.cs.{name}</key>\n\t<{value}/>\n</dict>").into())
}

pub fn der_entitlement(name: &str) -> (u32, Vec<u8>) {
    let key = format!("com.apple.security.cs.{name}");
    let length = key.len() as u8;
    (7, [&[0x30, length + 5, 0x0c, length], key.as_bytes(), &[1, 1, 0xff]].concat())
}

pub fn fat(slices: &[MachO]) -> Vec<u8> {
    let mut header = big(&[0xcafe_babe, slices.len() as u32]);
    let mut contents = Vec::new();
    for slice in slices {
        let (offset, bytes) = (8 + 20 * slices.len() + contents.len(), slice.bytes());
        header.extend(big(&[slice.cpu[0], slice.cpu[1], offset as u32, bytes.len() as u32, 0]));
        contents.extend(bytes);
    }
    [header, contents].concat()
}

fn blob(magic: u32, content: &[u8]) -> Vec<u8> {
    [&big(&[magic, 8 + content.len() as u32]), content].concat()
}

fn big(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}
