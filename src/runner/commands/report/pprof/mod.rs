//! The report as a gzipped pprof profile, shaped like Go's heap profiles.

mod messages;

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use self::messages::{Function, Label, Line, Location, Mapping, Sample, ValueType};
use super::Report;
use crate::runner::profile::recording::{Code, Interner, Metric, Naming, Profile};

const SAMPLE_TYPES: [(&str, &str); 4] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
];

pub fn render(report: &Report) -> Result<Vec<u8>> {
    let Report { profile, base, metric } = report;
    let mut builder = Builder::default();
    // The format wants the empty text first.
    builder.text("");
    builder.add(profile, *metric, false);
    if let Some(base) = base {
        builder.add(base, *metric, true);
    }
    let shown_first = match metric {
        Metric::Count => "alloc_objects",
        Metric::Allocated => "alloc_space",
        Metric::Peak | Metric::Live => "inuse_space",
    };
    let comments = [profile.command_line()].into_iter().chain(report.caveats());
    let message = messages::Profile {
        sample_types: SAMPLE_TYPES.map(|names| builder.value_type(names)).into(),
        default_sample_type: builder.text(shown_first),
        period_type: Some(builder.value_type(("space", "bytes"))),
        period: profile.sample_bytes.unwrap_or(1) as i64,
        time_nanos: profile.started_unix_ns as i64,
        duration_nanos: profile.duration_ns as i64,
        comments: comments.map(|comment| builder.text(&comment)).collect(),
        strings: builder.strings.into_values(),
        ..builder.message
    };
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&message.encode_to_vec())?;
    Ok(encoder.finish()?)
}

#[derive(Default)]
struct Builder {
    message: messages::Profile,
    strings: Interner<String>,
}

impl Builder {
    fn text(&mut self, text: &str) -> i64 {
        self.strings.intern(text.to_owned()).into()
    }

    fn value_type(&mut self, (name, unit): (&str, &str)) -> ValueType {
        ValueType { name: self.text(name), unit: self.text(unit) }
    }

    fn label(&mut self, key: &str, text: &str) -> Label {
        Label { key: self.text(key), text: self.text(text) }
    }

    /// A base goes in negated and labelled, as pprof's own `-diff_base` would put it.
    fn add(&mut self, profile: &Profile, metric: Metric, is_base: bool) {
        let first_location = self.add_code(&profile.code);
        let sign = if is_base { -1 } else { 1 };
        for process in &profile.processes {
            let mut labels = vec![self.label("pid", &process.pid.to_string())];
            labels.extend(is_base.then(|| self.label("pprof::base", "true")));
            for site in &process.sites {
                let allocated = site.figures.allocated;
                let in_use =
                    if metric == Metric::Peak { site.figures.peak } else { site.figures.live };
                let values = [allocated.count, allocated.bytes, in_use.count, in_use.bytes];
                let frames = &profile.code.stacks[site.stack as usize];
                self.message.samples.push(Sample {
                    locations: frames.iter().map(|&id| first_location + u64::from(id)).collect(),
                    values: values.map(|value| sign * value.round() as i64).into(),
                    labels: labels.clone(),
                });
            }
        }
    }

    /// Returns the ID of its first frame. IDs start at one.
    fn add_code(&mut self, code: &Code) -> u64 {
        let first_mapping = self.message.mappings.len() as u64 + 1;
        let first_function = self.message.functions.len() as u64 + 1;
        let first_location = self.message.locations.len() as u64 + 1;
        for (id, module) in (first_mapping..).zip(&code.modules) {
            let has_lines = module.naming == Naming::DebugInfo;
            let (file, build_id) = (self.text(&module.path), self.text(&module.build_id));
            self.message.mappings.push(Mapping {
                id,
                memory_limit: 0,
                file,
                build_id,
                has_functions: true,
                has_files: has_lines,
                has_lines,
                has_inlined_frames: has_lines,
            });
        }
        for (id, function) in (first_function..).zip(&code.functions) {
            let (name, file) = (self.text(&function.name), self.text(&function.file));
            let system_name =
                if function.symbol.is_empty() { name } else { self.text(&function.symbol) };
            self.message.functions.push(Function { id, name, system_name, file });
        }
        for (id, frame) in (first_location..).zip(&code.frames) {
            let mapping = frame.module.map_or(0, |module| first_mapping + u64::from(module));
            if let Some(mapping) = mapping.checked_sub(1) {
                let limit = &mut self.message.mappings[mapping as usize].memory_limit;
                *limit = frame.address.saturating_add(1).max(*limit);
            }
            let lines = frame.places.iter().map(|place| Line {
                function: first_function + u64::from(place.function),
                line: place.line.into(),
            });
            let (address, lines) = (frame.address, lines.collect());
            self.message.locations.push(Location { id, mapping, address, lines });
        }
        first_location
    }
}
