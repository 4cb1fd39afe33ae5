//! A profile in pprof's gzipped format, shaped like Go's heap profiles.

mod messages;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use self::messages::{Function, Label, Line, Location, Mapping, Sample, ValueType};
use super::{Code, Interner, Metric, Module, Naming, Profile};

const SAMPLE_TYPES: [(&str, &str); 4] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
];

pub fn write(
    profile: &Profile,
    base: Option<&Profile>,
    metric: Metric,
    caveats: Vec<String>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut builder = Builder::default();
    // The format wants the empty text first.
    builder.text("");
    builder.add(profile, metric, false);
    if let Some(base) = base {
        builder.add(base, metric, true);
    }
    let shown_first = match metric {
        Metric::Count => "alloc_objects",
        Metric::Allocated => "alloc_space",
        Metric::Peak | Metric::Live => "inuse_space",
    };
    let comments = [profile.command_line()].into_iter().chain(caveats);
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
    let mut encoder = GzEncoder::new(out, Compression::default());
    encoder.write_all(&message.encode_to_vec())?;
    encoder.finish().map(drop)
}

/// The executable with frames in the most allocated bytes, which under a shell is not the command.
fn main_binary(profile: &Profile) -> Option<usize> {
    let Code { modules, frames, stacks, .. } = &profile.code;
    let is_executable = |module: &Module| {
        let name = module.file_name();
        let is_library = name.contains(".so.") || name.ends_with(".so") || name.ends_with(".node");
        !is_library && !module.is_perf_map()
    };
    let executables: Vec<_> = modules.iter().map(is_executable).collect();
    let mut bytes = vec![0.0; modules.len()];
    for site in profile.sites() {
        let outermost_first = stacks[site.stack as usize].iter().rev();
        let mut ids = outermost_first.filter_map(|&frame| frames[frame as usize].module);
        if let Some(id) = ids.find(|&id| executables[id as usize]) {
            bytes[id as usize] += site.figures.allocated.bytes;
        }
    }
    (0..modules.len()).filter(|&id| executables[id]).max_by(|&a, &b| bytes[a].total_cmp(&bytes[b]))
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
        let main = main_binary(profile);
        // pprof takes the first mapping for the program.
        if main.is_none() && !is_base {
            let file = self.text(profile.command.first().map_or("", String::as_str));
            let mapping = Mapping { id: 1, file, has_functions: true, ..Mapping::default() };
            self.message.mappings.push(mapping);
        }
        let first_location = self.add_code(&profile.code, main.unwrap_or(0));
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
    fn add_code(&mut self, code: &Code, main_module: usize) -> u64 {
        let swapped = |index: usize| match index {
            0 => main_module,
            _ if index == main_module => 0,
            _ => index,
        };
        let first_mapping = self.message.mappings.len() as u64 + 1;
        let first_function = self.message.functions.len() as u64 + 1;
        let first_location = self.message.locations.len() as u64 + 1;
        for (id, index) in (first_mapping..).zip(0..code.modules.len()) {
            let module = &code.modules[swapped(index)];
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
            let mapping =
                frame.module.map_or(0, |module| first_mapping + swapped(module as usize) as u64);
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
