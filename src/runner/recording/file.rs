//! The saved file: a line with its version and length, then gzipped JSON.

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::Profile;
use crate::runner::files::OutputFile;

pub fn save(profile: &Profile, file: &OutputFile) -> Result<()> {
    let json = serde_json::to_vec(profile)?;
    let header = format!("mishim-profile 1 {}\n", json.len());
    let mut encoder = GzEncoder::new(header.into_bytes(), Compression::fast());
    encoder.write_all(&json)?;
    file.write(&encoder.finish()?)
}
