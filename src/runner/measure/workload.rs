//! What is measured and how: the options that `compare` and `tune` share.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::failure::Ignored;
use super::input;
use super::metric::Metric;
use super::parameters::Parameters;
use super::script::{Script, Shell};
use super::server::{Server, ServerArgs};
use super::warming::Warming;
use crate::runner::base::failure::usage;
use crate::runner::base::output::printable;
use crate::runner::base::units::parse_duration;
use crate::runner::os::cpu_list::CpuList;

#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
pub struct Workload {
    /// Commands for the shell
    #[arg(
        value_name = "SHELL COMMAND",
        required_unless_present = "arguments",
        help_heading = "Arguments"
    )]
    lines: Vec<String>,
    /// One program and its arguments, run without a shell
    #[arg(last = true, value_name = "CMD", conflicts_with = "lines", help_heading = "Arguments")]
    arguments: Vec<OsString>,
    /// Untimed rounds before the timed ones
    #[arg(short, long, value_name = "NUM", default_value_t = 0)]
    pub warmup: u32,
    /// Run CMD before a command's first run
    #[arg(short, long, value_name = "CMD")]
    setup: Option<String>,
    /// Run CMD before each run; give it once, or once for each command
    #[arg(short, long, value_name = "CMD")]
    prepare: Vec<String>,
    /// Run CMD after each run; give it once, or once for each command
    #[arg(short = 'C', long, value_name = "CMD")]
    conclude: Vec<String>,
    /// Run CMD after a command's last run
    #[arg(short, long, value_name = "CMD")]
    cleanup: Option<String>,
    /// The shell for commands and hooks: default, none, or one such as "bash --norc"
    #[arg(short = 'S', long)]
    shell: Option<Shell>,
    /// The same as --shell=none
    #[arg(short = 'N', conflicts_with = "shell")]
    no_shell: bool,
    /// Time a command even if it fails, or only with these statuses, as in --ignore-failure=1,2
    #[arg(short, long, value_name = "CODES", num_args = 0..=1, require_equals = true, default_missing_value = "all-non-zero")]
    pub ignore_failure: Option<Ignored>,
    /// Standard input of every run: null, a file or a pipe [default: null]
    #[arg(long, value_name = "WHERE")]
    input: Option<String>,
    /// Standard output of the timed runs: null, pipe, inherit or a file [default: pipe]
    #[arg(long, value_name = "WHERE")]
    output: Vec<String>,
    /// Show the output of timed runs and hooks
    #[arg(long, conflicts_with = "output")]
    pub show_output: bool,
    /// Count FILE, which the command writes, as part of its output
    #[arg(long, value_name = "FILE")]
    check_file: Vec<String>,
    /// Pin the command to these processors, such as 0 or 0,2-3
    #[arg(long, value_name = "LIST")]
    pub cpus: Option<CpuList>,
    /// End a run that takes longer than this, and count it as failed
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Judge by the number that REGEX finds in the output; NAME:lower=REGEX if lower is better
    ///
    /// A unit after the number counts, captured or not: 900us is less than 1.2ms. Give it several
    /// times for several figures, such as throughput and latency. The first decides the winner.
    #[arg(long = "metric", value_name = "NAME=REGEX")]
    pub metrics: Vec<Metric>,
    /// Touch and release memory before each timed run, for virtual machines [default SIZE: auto]
    ///
    /// A virtual machine's host takes back memory that has been free for a moment, and a run that
    /// touches such cold memory is slower. auto is a little more than the command needs.
    #[arg(long, value_name = "SIZE", num_args = 0..=1, require_equals = true, default_missing_value = "auto")]
    pub warm_memory: Option<Warming>,

    /// Repeat the order of an earlier comparison's runs
    #[arg(long, value_name = "NUM")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub server: ServerArgs,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Null,
    Pipe,
    Inherit,
    File(PathBuf),
}

/// The hooks around all the runs of a command.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub setup: Option<Script>,
    pub cleanup: Option<Script>,
}

/// One command, with its parameters filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub script: Script,
    pub parameters: Parameters,
    pub stage: Stage,
    pub prepare: Option<Script>,
    pub conclude: Option<Script>,
    pub server: Option<Server>,
    pub input: Option<PathBuf>,
    pub output: Output,
    pub checked_files: Vec<PathBuf>,
}

impl Task {
    /// The command that gets the allocator.
    pub fn subject(&self) -> &Script {
        self.server.as_ref().map_or(&self.script, |server| &server.start)
    }
}

impl Workload {
    pub fn command_count(&self) -> usize {
        self.lines.len().max(1)
    }

    /// Each command with each combination of parameters.
    pub fn tasks(&self, combinations: &[Parameters]) -> Result<Vec<Task>> {
        let commands = self.command_count();
        let count = commands * combinations.len();
        let lists =
            [("prepare", &self.prepare), ("conclude", &self.conclude), ("output", &self.output)];
        for (flag, given) in lists {
            if ![0, 1, commands, count].contains(&given.len()) {
                return Err(usage(format!(
                    "give --{flag} once, or once for each command ({count})"
                )));
            }
        }
        let words = self.arguments.iter().map(|word| word.to_string_lossy());
        words
            .chain(self.lines.iter().map(Into::into))
            .try_for_each(|it| input::refuse_pipes(&it))?;
        let mut names = BTreeSet::new();
        if let Some(repeated) = self.metrics.iter().find(|metric| !names.insert(&metric.name)) {
            return Err(usage(format!("two metrics are named '{}'", printable(&repeated.name))));
        }
        (0..count).map(|index| self.task(index, &combinations[index / commands])).collect()
    }

    fn task(&self, index: usize, parameters: &Parameters) -> Result<Task> {
        let shell =
            if self.no_shell { Shell::None } else { self.shell.clone().unwrap_or_default() };
        let script = |line: &String| Script::from_line(&parameters.fill(line), &shell);
        let hook = |line: Option<&String>| {
            line.filter(|line| !line.trim().is_empty()).map(script).transpose()
        };
        let own = |list: &[String]| list.iter().cycle().nth(index).cloned();
        let fill_word = |word: &OsString| {
            word.to_str().map_or(word.clone(), |word| parameters.fill(word).into())
        };
        let output = match own(&self.output).as_deref() {
            _ if self.show_output => Output::Inherit,
            // As in the untimed run: grep and tar skip work when they write to /dev/null.
            None | Some("pipe") => Output::Pipe,
            Some("null" | "/dev/null") => Output::Null,
            Some("inherit") => Output::Inherit,
            Some(file) => Output::File(parameters.fill(file).into()),
        };
        let path = |text: &String| PathBuf::from(parameters.fill(text));
        Ok(Task {
            script: match own(&self.lines) {
                Some(line) => script(&line)?,
                None => Script::from_arguments(self.arguments.iter().map(fill_word).collect()),
            },
            parameters: parameters.clone(),
            stage: Stage {
                setup: hook(self.setup.as_ref())?,
                cleanup: hook(self.cleanup.as_ref())?,
            },
            prepare: hook(own(&self.prepare).as_ref())?,
            conclude: hook(own(&self.conclude).as_ref())?,
            server: self.server.server(script)?,
            input: self.input.as_ref().filter(|&input| input != "null").map(path),
            output,
            checked_files: self.check_file.iter().map(path).collect(),
        })
    }
}
