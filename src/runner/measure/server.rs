//! `--server`: a server that runs under the candidate while the measured command loads it.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::capture::Log;
use super::failure::Failure;
use super::job::Job;
use super::sampler::Sampler;
use super::script::Script;
use super::supervisor::{self, Supervisor};
use crate::runner::base::units::duration;
use crate::runner::base::units::parse_duration;
use crate::runner::os::cpu_list::CpuList;
use crate::runner::os::interrupt;
use crate::runner::preload::Environment;

const PAUSE: Duration = Duration::from_millis(10);
/// How long a server has to stop after a failure or Ctrl-C.
const SHORT_GRACE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(next_help_heading = "Servers")]
#[command(group = clap::ArgGroup::new("readiness").args(["ready", "ready_port"]))]
pub struct ServerArgs {
    /// Start CMD under the candidate for each run; the measured command is then its load
    #[arg(long, value_name = "CMD", requires = "readiness")]
    server: Option<String>,
    /// The server is ready when CMD succeeds
    #[arg(long, value_name = "CMD", requires = "server")]
    ready: Option<String>,
    /// The server is ready when it accepts a connection to this port on loopback
    #[arg(long, value_name = "PORT", requires = "server")]
    ready_port: Option<u16>,
    /// Run CMD, untimed, each time the server has become ready
    #[arg(long, value_name = "CMD", requires = "server")]
    server_warmup: Option<String>,
    /// Leave the server idle this long after each load, and measure the memory that it settles at
    #[arg(long, value_name = "TIME", requires = "server", value_parser = parse_duration)]
    server_idle: Option<Duration>,

    /// Stop the server with CMD instead of SIGTERM
    #[arg(long, value_name = "CMD", requires = "server")]
    server_stop: Option<String>,
    /// How long the server may take to become ready, and to stop
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    server_timeout: Duration,
    /// Pin the server to these processors [default: those of --cpus]
    #[arg(long, value_name = "LIST", requires = "server")]
    pub server_cpus: Option<CpuList>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub start: Script,
    ready: Option<Script>,
    port: Option<u16>,
    warmup: Option<Script>,
    pub idle: Option<Duration>,
    stop: Option<Script>,
    timeout: Duration,
}

impl ServerArgs {
    pub fn server(&self, script: impl Fn(&String) -> Result<Script>) -> Result<Option<Server>> {
        let optional = |line: &Option<String>| line.as_ref().map(&script).transpose();
        let Some(start) = optional(&self.server)? else { return Ok(None) };
        Ok(Some(Server {
            start,
            ready: optional(&self.ready)?,
            port: self.ready_port,
            warmup: optional(&self.server_warmup)?,
            idle: self.server_idle,
            stop: optional(&self.server_stop)?,
            timeout: self.server_timeout,
        }))
    }
}

/// A server that has been started. Dropping it stops it, by force if need be.
pub struct Running<'a> {
    server: &'a Server,
    pub job: Job,
    log: Log,
    first_process_ended: bool,
}

impl Server {
    /// Returns when the server is ready and warm.
    pub fn start(
        &self,
        supervisor: &mut Supervisor,
        environment: &Environment,
        cpus: Option<CpuList>,
        sampler: &mut Sampler,
    ) -> Result<Running<'_>> {
        let deadline = Instant::now() + self.timeout;
        if self.is_ready(supervisor, deadline, &mut supervisor::idle)? {
            let reason =
                "the readiness check passed before the server was started; is another one running?";
            return Err(Failure::new(reason.into(), Vec::new()).into());
        }
        let log = Log::new(supervisor.show_output)?;
        sampler.restart_clock();
        let job =
            supervisor.stopwatch.start(&self.start.arguments, environment, cpus, log.streams()?)?;
        let mut running = Running { server: self, job, log, first_process_ended: false };
        while !self.is_ready(supervisor, deadline, &mut |_| sampler.tick(&running.job))? {
            running.check_alive()?;
            if Instant::now() >= deadline {
                let timeout = duration(self.timeout.as_secs_f64());
                return Err(running.failure(format!("the server was not ready within {timeout}")));
            }
            sampler.tick(&running.job);
            sleep(PAUSE);
        }
        let tick = &mut |_: &Job| sampler.tick(&running.job);
        supervisor.hook_with("--server-warmup", self.warmup.as_ref(), None, tick)?;
        Ok(running)
    }

    fn is_ready(
        &self,
        supervisor: &mut Supervisor,
        deadline: Instant,
        tick: supervisor::Tick,
    ) -> Result<bool> {
        interrupt::check()?;
        if let Some(port) = self.port {
            let loopback = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
            let accepts =
                |host| TcpStream::connect_timeout(&(host, port).into(), 10 * PAUSE).is_ok();
            return Ok(loopback.into_iter().any(accepts));
        }
        match supervisor.hook_with("--ready", self.ready.as_ref(), Some(deadline), tick) {
            // With 127 the shell says that there is no such command, and waiting will not help.
            Err(error)
                if error
                    .downcast_ref::<Failure>()
                    .is_some_and(|not| not.exit_code != Some(127)) =>
            {
                Ok(false)
            }
            checked => checked.map(|()| true),
        }
    }
}

impl Running<'_> {
    /// Fails if the server has gone. A first process that leaves a daemon behind may end.
    pub fn check_alive(&mut self) -> Result<()> {
        let is_over = self.job.is_over();
        interrupt::check()?;
        if !self.first_process_ended && supervisor::sleep(&self.job, &[], Duration::ZERO) {
            self.first_process_ended = true;
            let status = self.job.ending()?.status;
            if !status.success() {
                return Err(Failure::ended("the server", status, self.log.last_lines()).into());
            }
        }
        if is_over { Err(self.failure("the server ended by itself".into())) } else { Ok(()) }
    }

    /// Waits out `--server-idle`, and returns whether there is such a period.
    pub fn idle(&mut self, sampler: &mut Sampler) -> Result<bool> {
        let Some(period) = self.server.idle else { return Ok(false) };
        let end = Instant::now() + period;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            sleep(sampler.tick(&self.job).min(left).min(10 * PAUSE));
            self.check_alive()?;
        }
        sampler.sample_now(&self.job);
        self.check_alive().map(|()| true)
    }

    pub fn stop(mut self, supervisor: &mut Supervisor) -> Result<()> {
        let deadline = Instant::now() + self.server.timeout;
        let stop = self.server.stop.as_ref();
        supervisor.hook_with("--server-stop", stop, Some(deadline), &mut supervisor::idle)?;
        if !self.await_end(deadline, stop.is_none()) {
            interrupt::check()?;
            return Err(self.failure("the server did not stop; see --server-stop".into()));
        }
        Ok(())
    }

    fn await_end(&mut self, deadline: Instant, signal: bool) -> bool {
        let was_interrupted = interrupt::check().is_err();
        let mut asked = BTreeSet::new();
        while !self.job.is_over() {
            if Instant::now() >= deadline || (!was_interrupted && interrupt::check().is_err()) {
                return false;
            }
            if signal {
                self.job.ask_to_stop(&mut asked);
            }
            sleep(PAUSE);
        }
        true
    }

    fn failure(&self, reason: String) -> anyhow::Error {
        Failure::new(reason, self.log.last_lines()).into()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.await_end(Instant::now() + SHORT_GRACE.min(self.server.timeout), true);
    }
}
