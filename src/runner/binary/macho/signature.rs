//! What a code signature asks of the system. Nothing here checks that it is valid.

use anyhow::{Context, Result};
use object::BigEndian;
use object::macho::{self, CsFlags};
use object::read::macho::CodeSignature;

/// The default is an unsigned file.
#[derive(Default)]
pub struct Signature {
    flags: u32,
    pub is_platform_binary: bool,
    pub allows_dyld_variables: bool,
    pub allows_any_library: bool,
}

impl Signature {
    pub fn parse(data: &[u8]) -> Result<Self> {
        let mut signature = Self::default();
        for blob in CodeSignature::parse(data)?.blobs() {
            let blob = blob?;
            match blob.slot() {
                macho::CSSLOT_CODEDIRECTORY => {
                    let header =
                        blob.code_directory()?.context("it has no code directory")?.header();
                    signature.flags = header.flags.get(BigEndian).0;
                    signature.is_platform_binary = header.platform != 0;
                }
                macho::CSSLOT_ENTITLEMENTS | macho::CSSLOT_DER_ENTITLEMENTS => {
                    let grants = |name| grants(blob.contents(), name);
                    signature.allows_dyld_variables |= grants("allow-dyld-environment-variables");
                    signature.allows_any_library |= grants("disable-library-validation");
                }
                _ => {}
            }
        }
        Ok(signature)
    }

    pub fn has(&self, flag: CsFlags) -> bool {
        self.flags & flag.0 != 0
    }
}

/// Whether entitlements, in XML or in DER, set this key to true.
fn grants(entitlements: &[u8], name: &str) -> bool {
    let key = format!("com.apple.security.cs.{name}");
    memchr::memmem::find_iter(entitlements, &key).any(|at| {
        let rest = &entitlements[at + key.len()..];
        match rest.strip_prefix(b"</key>") {
            Some(value) => value.trim_ascii_start().starts_with(b"<true"),
            // DER's boolean: its tag, its length and its value.
            None => matches!(rest, [1, 1, 1..=0xff, ..]),
        }
    })
}
