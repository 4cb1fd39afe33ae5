//! The saved file: a line with its version and lengths, then gzipped JSON.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::{Profile, validation};
use crate::runner::base::failure::usage;
use crate::runner::base::files::OutputFile;
use crate::runner::base::output;
use crate::runner::base::units::{Bytes, Count};

const SIGNATURE: &str = "mishim-profile ";
const FORMAT: u64 = 1;
const MAX_HEADER_BYTES: u64 = 128;
const MAX_BYTES: u64 = 1 << 30;
/// How much larger than the file its content may be. Real profiles shrink about tenfold.
const MAX_EXPANSION: u64 = 100;

pub fn save(profile: &Profile, file: &OutputFile) -> Result<()> {
    let json = serde_json::to_vec(profile)?;
    if json.len() as u64 > MAX_BYTES {
        output::warn(format!(
            "the profile is larger than the {} that report reads",
            Bytes(MAX_BYTES)
        ));
    }
    file.write(&encode(&json)?)
}

pub fn load(path: &Path) -> Result<Profile> {
    let loaded = File::open(path).map_err(Into::into).and_then(decode);
    loaded.map_err(|error| usage(format!("cannot read {}: {error:#}", path.display())))
}

pub fn encode(json: &[u8]) -> io::Result<Vec<u8>> {
    let pack = |level| {
        let mut encoder = GzEncoder::new(Vec::new(), level);
        encoder.write_all(json).and_then(|()| encoder.finish())
    };
    let mut packed = pack(Compression::new(2))?;
    if expands_too_much(packed.len() as u64, json.len() as u64) {
        packed = pack(Compression::none())?;
    }
    let header = format!("{SIGNATURE}{FORMAT} {} {}\n", packed.len(), json.len());
    Ok([header.as_bytes(), &packed].concat())
}

fn expands_too_much(packed_bytes: u64, json_bytes: u64) -> bool {
    json_bytes > packed_bytes.saturating_mul(MAX_EXPANSION)
}

pub fn decode(input: impl Read) -> Result<Profile> {
    let mut input = BufReader::new(input);
    let (packed_bytes, json_bytes) = read_header(&mut input)?;
    ensure!(
        packed_bytes.max(json_bytes) <= MAX_BYTES,
        "a profile may hold at most {}",
        Bytes(MAX_BYTES)
    );
    ensure!(
        !expands_too_much(packed_bytes, json_bytes),
        "it would unpack to more than {MAX_EXPANSION} times its size, which no profile does"
    );
    let packed = read_at_most(input, packed_bytes + 1)?;
    ensure!(
        packed.len() as u64 >= packed_bytes,
        "it is truncated: {} bytes are missing",
        Count(packed_bytes - packed.len() as u64)
    );
    let unpack = || {
        ensure!(packed.len() as u64 == packed_bytes, "something follows its end");
        let json = read_at_most(GzDecoder::new(&packed[..]), json_bytes + 1)?;
        ensure!(json.len() as u64 == json_bytes, "its content has the wrong length");
        // The parser's message can quote the file.
        let profile = serde_json::from_slice(&json)
            .map_err(|error| anyhow!(output::clipped(&error.to_string(), 200)))?;
        validation::check_consistency(&profile).map(|()| profile)
    };
    let profile = unpack().context("it is damaged")?;
    validation::check_size(&profile).map(|()| profile)
}

/// The lengths of the rest of the file, packed and unpacked.
fn read_header(input: &mut impl BufRead) -> Result<(u64, u64)> {
    let mut line = Vec::new();
    input.take(MAX_HEADER_BYTES).read_until(b'\n', &mut line)?;
    let line = String::from_utf8_lossy(&line);
    ensure!(!line.is_empty(), "it is empty");
    ensure!(!SIGNATURE.starts_with(&*line), "it is truncated");
    let Some(fields) = line.strip_prefix(SIGNATURE) else {
        bail!("it is not a mishim profile; `mishim profile` writes those");
    };
    let numbers: Vec<_> = fields.split_ascii_whitespace().map(|n| n.parse::<u64>().ok()).collect();
    match numbers[..] {
        [Some(format), ..] if format > FORMAT => {
            bail!(
                "it has format {format}, and this mishim reads format {FORMAT}; use a newer mishim"
            )
        }
        _ if !line.ends_with('\n') => bail!("it is truncated"),
        [Some(FORMAT), Some(packed_bytes), Some(json_bytes)] => Ok((packed_bytes, json_bytes)),
        _ => bail!("it is damaged: its first line makes no sense"),
    }
}

fn read_at_most(input: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}
