//! Whatever the reader lets through, every format must draw without a panic.

use std::io::Read;

use clap::ValueEnum;
use fastrand::Rng;
use serde_json::{Value, json};

use super::Format;
use super::subject::Report;
use crate::runner::profile::recording::{Amount, Metric, Profile, file};

const VERSION_1: &[u8] = include_bytes!("../../../../shim-tests/commands/report/version-1.profile");

fn version_1() -> Profile {
    file::decode(VERSION_1).unwrap()
}

fn through_a_file(content: &Value) -> anyhow::Result<Profile> {
    file::decode(&file::encode(content.to_string().as_bytes())?[..])
}

fn rendered(profile: &Profile, base: Option<Profile>, metric: Metric, format: Format) -> String {
    let mut content = Vec::new();
    let report = Report::new(profile.clone(), base, Some(metric), None, format != Format::Text);
    format.write(&report, &mut content).unwrap();
    String::from_utf8_lossy(&content).into_owned()
}

fn mutate(value: &mut Value, random: &mut Rng) {
    let children: Vec<&mut Value> = match value {
        Value::Array(items) if random.u8(..12) > 0 => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children) {
        return mutate(child, random);
    }
    let options = match value {
        Value::String(_) => json!(["", "\u{1b}[2J\n;", "<<>", "+0x", "世".repeat(200)]),
        Value::Array(items) => json!([[], ([&items[..], items].concat())]),
        _ => json!([0, 1, 7, u32::MAX, u64::MAX, -1, 0.001, 1e19, 1e300, null]),
    };
    *value = random.choice(options.as_array().unwrap()).unwrap().clone();
}

#[test]
fn altered_content_is_refused_or_drawn() {
    let original = serde_json::to_value(version_1()).unwrap();
    let (mut random, mut drawn) = (Rng::with_seed(1), 0);
    for _ in 0..600 {
        let mut content = original.clone();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut content, &mut random));
        let Ok(profile) = through_a_file(&content) else { continue };
        let (base, metric) = (random.bool().then(version_1), random.choice(Metric::ALL).unwrap());
        for &format in Format::value_variants() {
            let text = rendered(&profile, base.clone(), metric, format);
            assert!(format == Format::Pprof || !text.contains('\u{1b}'), "{text}");
        }
        drawn += 1;
    }
    assert!((100..500).contains(&drawn), "{drawn} of 600 were drawn");
}

#[test]
fn altered_bytes_never_read_as_another_profile() {
    let (original, mut random) = (version_1(), Rng::with_seed(2));
    for at in 0..VERSION_1.len() {
        let refusal = file::decode(&VERSION_1[..=at]).err().map(|error| error.to_string());
        assert!(refusal.map_or(at + 1 == VERSION_1.len(), |why| why.contains("truncated")));
        let mut bytes = VERSION_1.to_vec();
        bytes[at] ^= random.u8(1..);
        assert!(file::decode(&bytes[..]).ok().is_none_or(|read| read == original));
    }
}

#[test]
fn a_bomb_is_unpacked_no_further_than_its_header_says() {
    let mut packed = Vec::new();
    let spaces = std::io::repeat(b' ').take(16 << 20);
    flate2::read::GzEncoder::new(spaces, Default::default()).read_to_end(&mut packed).unwrap();
    let bomb = [format!("mishim-profile 1 {} 1000\n", packed.len()).as_bytes(), &packed].concat();
    assert!(format!("{:#}", file::decode(&bomb[..]).unwrap_err()).contains("wrong length"));
}

#[test]
fn a_profile_that_packs_like_a_bomb_still_reads_back() {
    let profile = Profile { notes: vec!["again".into(); 100_000], ..version_1() };
    assert_eq!(through_a_file(&json!(profile)).unwrap(), profile);
}

#[test]
fn stacks_that_stand_for_too_many_frames_are_refused() {
    let mut profile = version_1();
    profile.code.frames[0].places = vec![Default::default(); 20_000];
    profile.code.stacks[0] = vec![0; 20_000];
    assert!(through_a_file(&json!(profile)).unwrap_err().to_string().contains("frames in all"));
}

#[test]
fn what_was_dropped_shows_in_every_format() {
    let mut profile = version_1();
    profile.processes[0].dropped.unattributed = Amount::exact(3, 3072);
    let show = |format| rendered(&profile, None, Metric::Allocated, format);
    for format in [Format::Text, Format::Json, Format::Html] {
        assert_eq!(show(format).matches("dropped 3 KiB in 3 blocks").count(), 1);
    }
    assert!(show(Format::Folded).lines().any(|line| line == "[dropped] 3072"));
}
