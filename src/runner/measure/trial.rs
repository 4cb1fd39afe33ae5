//! One run of one candidate, with the hooks around it.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result};

use super::allocator::unshimmed;
use super::candidate::Candidate;
use super::capture::Capture;
use super::failure::{Failure, exit_code};
use super::input::Inputs;
use super::job::{Ending, Job};
use super::launchers::is_launcher;
use super::metric::Metric;
use super::proof::{MallocProbe, Proof};
use super::sample::{Sample, ServerMemory};
use super::sampler::{Pace, Sampler};
use super::server::Server;
use super::supervisor::{self, Supervisor, Tick};
use super::warming;
use super::workload::{Output, Stage, Task, Workload};
use crate::runner::base::units::duration;
use crate::runner::os::interrupt;
use crate::runner::preload::Environment;

/// Of a run's standard output, exit status and checked files.
pub type Digest = blake3::Hash;

/// What an untimed run finds out.
pub struct Check {
    pub digest: Digest,
    pub proof: Proof,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Timing,
    Checking,
}

struct Run {
    sample: Sample,
    digest: Option<Digest>,
    /// Of the command that had the allocator, unless that was a server.
    ending: Option<Ending>,
}

pub struct Trials<'a> {
    workload: &'a Workload,
    supervisor: Supervisor,
    inputs: Inputs,
    /// The stage whose `--setup` ran last.
    stage: Option<Stage>,
    seen: Seen,
}

/// What the untimed runs have shown. It holds for every candidate, so that all are timed alike.
#[derive(Default)]
struct Seen {
    /// Whether the peak of the largest process falls short of the command's memory.
    tree: bool,
    several_programs: bool,
    peak_memory: u64,
}

impl<'a> Trials<'a> {
    pub fn new(workload: &'a Workload) -> Result<Self> {
        Ok(Self {
            workload,
            supervisor: Supervisor::new(workload.show_output)?,
            inputs: Inputs::default(),
            stage: None,
            seen: Seen::default(),
        })
    }

    pub fn time(&mut self, candidate: &Candidate) -> Result<Sample> {
        let (task, environment) = (&candidate.task, &candidate.prepared.environment);
        let pace = if task.server.is_some() { Pace::Server } else { Pace::Tree };
        let mut sampler = Sampler::new(pace, None);
        let mut sample = self.run(task, environment, Purpose::Timing, &mut sampler)?.sample;
        sample.tree_memory =
            (self.seen.tree || task.server.is_some()).then(|| sampler.peak_memory());
        if self.seen.several_programs {
            sample.programs = sampler.programs().clone();
        }
        Ok(sample)
    }

    /// Makes the checks that would disturb a timed run.
    pub fn check(&mut self, candidate: &Candidate) -> Result<Check> {
        let mut environment = candidate.prepared.environment.clone();
        let claim = candidate.prepared.claim.as_ref();
        let probe = claim.map(|_| MallocProbe::attach(&mut environment)).transpose()?;
        let mut sampler = Sampler::new(Pace::Untimed, probe);
        let run = self.run(&candidate.task, &environment, Purpose::Checking, &mut sampler)?;
        // The kernel leaves hugetlb pages out of a process's peak.
        let peak_falls_short = sampler.peak_memory() > run.sample.memory * 5 / 4 + (2 << 20);
        self.seen.tree |= sampler.saw_tree || peak_falls_short;
        let programs = sampler.programs().keys().filter(|name| !is_launcher(name));
        self.seen.several_programs |= programs.count() > 1;
        self.seen.peak_memory =
            self.seen.peak_memory.max(sampler.peak_memory()).max(run.sample.memory);
        let proof = match sampler.probe.zip(claim) {
            Some((probe, claim)) => {
                let own_malloc_counts = candidate.allocator.tunes_builtin_allocators();
                probe.judge(claim, run.ending.as_ref(), own_malloc_counts)
            }
            None => Proof { active: true, remark: None },
        };
        Ok(Check { digest: run.digest.context("the output was not hashed")?, proof })
    }

    /// Runs `--cleanup`, and ends every process that should not outlive us.
    pub fn finish(mut self) -> Result<()> {
        self.supervisor.end_commands();
        interrupt::acknowledge();
        let cleaned = self.leave_stage();
        if interrupt::exit_status().is_none() {
            self.supervisor.release_hooks();
        }
        cleaned
    }

    /// Commands whose setups differ may build the same file, so each switch sets up afresh.
    fn enter(&mut self, stage: &Stage) -> Result<()> {
        if self.stage.as_ref() != Some(stage) {
            self.leave_stage()?;
            self.supervisor.hook("--setup", stage.setup.as_ref())?;
            self.stage = Some(stage.clone());
        }
        Ok(())
    }

    fn leave_stage(&mut self) -> Result<()> {
        let cleanup = self.stage.take().and_then(|stage| stage.cleanup);
        self.supervisor.hook("--cleanup", cleanup.as_ref())
    }

    fn run(
        &mut self,
        task: &Task,
        environment: &Environment,
        purpose: Purpose,
        sampler: &mut Sampler,
    ) -> Result<Run> {
        interrupt::check()?;
        self.enter(&task.stage)?;
        self.supervisor.hook("--prepare", task.prepare.as_ref())?;
        let is_sampled =
            purpose == Purpose::Checking || self.seen.tree || self.seen.several_programs;
        let run = match &task.server {
            Some(server) => self.serve(server, task, environment, purpose, sampler),
            None => self.warm(purpose).and_then(|warmed_bytes| {
                let tick: Tick =
                    if is_sampled { &mut |job| sampler.tick(job) } else { &mut supervisor::idle };
                let run = self.execute(task, environment, purpose, tick)?;
                Ok(Run { sample: Sample { warmed_bytes, ..run.sample }, ..run })
            }),
        };
        interrupt::check()?;
        // Also after a failure, since the other candidates count on what it undoes.
        let concluded = self.supervisor.hook("--conclude", task.conclude.as_ref());
        run.and_then(|run| concluded.map(|()| run))
    }

    /// Carries out `--warm-memory`, and returns how much that was.
    fn warm(&self, purpose: Purpose) -> Result<u64> {
        match self.workload.warm_memory.filter(|_| purpose == Purpose::Timing) {
            Some(warming) => {
                let bytes = warming.bytes(self.seen.peak_memory);
                warming::warm(bytes).map(|()| bytes)
            }
            None => Ok(0),
        }
    }

    fn serve(
        &mut self,
        server: &Server,
        task: &Task,
        environment: &Environment,
        purpose: Purpose,
        sampler: &mut Sampler,
    ) -> Result<Run> {
        let cpus = self.workload.server.server_cpus.or(self.workload.cpus);
        let mut running = server.start(&mut self.supervisor, environment, cpus, sampler)?;
        let warmed_bytes = self.warm(purpose)?;
        let (before, load_start) = (running.job.usage(), sampler.seconds());
        let tick = &mut |_: &Job| sampler.tick(&running.job);
        let load = self.execute(task, &unshimmed(), purpose, tick);
        let load_end = sampler.seconds();
        sampler.sample_now(&running.job);
        let usage = running.job.usage().since(before);
        // A server that crashed explains a failed load better than the load's own status does.
        running.check_alive()?;
        let load = load?;
        let idled = purpose == Purpose::Timing && running.idle(sampler)?;
        // The probe's socket is not read while the server stops, and must not fill up.
        sampler.probe.iter_mut().for_each(MallocProbe::stop_listening);
        running.stop(&mut self.supervisor)?;
        let server = Some(ServerMemory::new(&sampler.curve, [load_start, load_end], idled));
        let sample =
            Sample { usage, memory: sampler.peak_memory(), server, warmed_bytes, ..load.sample };
        Ok(Run { sample, ending: None, ..load })
    }

    fn execute(
        &mut self,
        task: &Task,
        environment: &Environment,
        purpose: Purpose,
        tick: Tick,
    ) -> Result<Run> {
        let workload = self.workload;
        let mut captures = [(); 2].map(|()| Capture::new(&workload.metrics));
        let streams = self.connect(task, purpose, &mut captures)?;
        let arguments = &task.script.arguments;
        let mut job =
            self.supervisor.stopwatch.start(arguments, environment, workload.cpus, streams)?;
        let deadline = workload.timeout.map(|timeout| Instant::now() + timeout);
        let Some(ending) = supervisor::wait(&mut job, &mut captures, deadline, tick)? else {
            let limit = duration(workload.timeout.unwrap_or_default().as_secs_f64());
            let reason = format!("the command timed out after {limit}");
            return Err(Failure::new(reason, last_lines(&captures)).into());
        };
        let is_ignored =
            workload.ignore_failure.as_ref().is_some_and(|it| it.covers(ending.status));
        if !ending.status.success() && !is_ignored {
            return Err(Failure::ended("the command", ending.status, last_lines(&captures)).into());
        }
        let (metrics, decimal_metrics) = self.read_metrics(&mut captures)?.into_iter().unzip();
        let sample = Sample {
            // An untimed run may start a daemon that the others count on.
            left_work: purpose == Purpose::Timing
                && supervisor::outlives(&mut job, &mut captures, ending.seconds)?,
            seconds: ending.seconds,
            usage: ending.usage,
            memory: ending.peak_memory,
            exit_code: exit_code(ending.status),
            metrics,
            decimal_metrics,
            ..Sample::default()
        };
        let digest = captures[0].hasher.take().map(|hasher| digest(hasher, task, &sample));
        self.supervisor
            .keep(job, captures.into_iter().filter_map(Capture::into_open_pipe).collect());
        Ok(Run { sample, digest: digest.transpose()?, ending: Some(ending) })
    }

    /// Output passes through us only where we need to see it.
    fn connect(
        &mut self,
        task: &Task,
        purpose: Purpose,
        captures: &mut [Capture; 2],
    ) -> Result<[Stdio; 3]> {
        let [out, err] = captures;
        let stdin = match &task.input {
            Some(path) => self.inputs.open(path)?.into(),
            None => Stdio::null(),
        };
        match &task.output {
            Output::File(path) => {
                out.copy = Some(
                    File::create(path).with_context(|| format!("--output {}", path.display()))?,
                );
            }
            Output::Inherit if purpose == Purpose::Timing => {
                out.copy = Some(io::stdout().as_fd().try_clone_to_owned()?.into());
                err.copy = Some(io::stderr().as_fd().try_clone_to_owned()?.into());
            }
            _ => {}
        }
        out.hasher = (purpose == Purpose::Checking).then(blake3::Hasher::new);
        let is_piped = match task.output {
            Output::Pipe => true,
            // Our own output may be /dev/null.
            Output::Inherit => !io::stdout().is_terminal(),
            Output::Null | Output::File(_) => false,
        };
        if is_piped || out.hasher.is_some() || !self.workload.metrics.is_empty() {
            return Ok([stdin, out.open()?, err.open()?]);
        }
        let stdout = out.copy.take().map_or(Stdio::null(), Stdio::from);
        Ok([stdin, stdout, err.copy.take().map_or_else(|| err.open(), |file| Ok(file.into()))?])
    }

    fn read_metrics(&self, captures: &mut [Capture; 2]) -> Result<Vec<(f64, f64)>, Failure> {
        let read = |(index, metric): (usize, &Metric)| {
            let reading = captures.iter_mut().find_map(|capture| capture.metric(index));
            let reason = match reading.map(|reading| metric.values(reading)) {
                None => format!("--metric {} found no number in the output", metric.name),
                Some(Err(why)) => format!("--metric {}: {why}", metric.name),
                Some(Ok((value, _))) if index == 0 && value <= 0.0 => format!(
                    "--metric {} was {value}, and a ratio needs more than zero",
                    metric.name
                ),
                Some(Ok(values)) => return Ok(values),
            };
            Err(Failure::new(reason, last_lines(captures)))
        };
        self.workload.metrics.iter().enumerate().map(read).collect()
    }
}

fn last_lines(captures: &[Capture; 2]) -> Vec<String> {
    captures.iter().flat_map(Capture::last_lines).collect()
}

fn digest(mut hasher: blake3::Hasher, task: &Task, sample: &Sample) -> Result<Digest, Failure> {
    hasher.update(&sample.exit_code.to_ne_bytes());
    for path in &task.checked_files {
        File::open(path).and_then(|file| hasher.update_reader(file)).map_err(|error| {
            Failure::new(format!("--check-file {}: {error}", path.display()), Vec::new())
        })?;
    }
    Ok(hasher.finalize())
}
