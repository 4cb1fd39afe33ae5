//! `mishim setup systemd`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::postgres_cluster::Cluster;
use super::unit_file::{Service, UnitName};
use super::variables::{self, Rule, Variable};
use super::{Request, Setup, places, tell};
use crate::runner::preload::library;

pub const DROP_IN: &str = "mishim.conf";
/// What ProtectHome and PrivateTmp hide.
const HIDDEN: [&str; 5] = ["/home", "/root", "/run/user", "/tmp", "/var/tmp"];
/// Such a line adds to a list of allowed calls, and takes from a list of forbidden ones.
const NEEDED_CALLS: &str = "# The service filters system calls, and would be killed for these.
SystemCallFilter=madvise mremap munlock prctl clone tgkill getrusage sched_getaffinity getrandom getcpu
SystemCallFilter=geteuid getpid getppid prlimit64 close_range rt_sigprocmask openat pread64 close
";

#[derive(clap::Args)]
pub struct Args {
    /// The service, such as nginx or postgresql@15-main
    #[arg(value_parser = UnitName::parse)]
    unit: UnitName,
    /// It is a service of this user's own manager
    #[arg(long)]
    user: bool,
    /// The program to ready the boosts for [default: the service's ExecStart]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Setup for Args {
    fn usual_file(&self) -> Result<PathBuf> {
        Ok(places::units(self.user)?.join(format!("{}.d", self.unit.as_str())).join(DROP_IN))
    }

    fn text(&self, Request { choices, lib_dir, installs, .. }: Request) -> Result<String> {
        let service = self.service();
        let is_shared = !self.user && lib_dir.is_none();
        let folder = places::library_folder(if is_shared {
            Some(places::SHARED_LIBRARY_FOLDER.as_ref())
        } else {
            lib_dir
        })?;
        // Anyone may look at a system service's drop-in, but only root can fill its folder.
        ensure!(
            !(installs && is_shared) || places::is_root(),
            "setting up a system service needs root; for your own, add --user"
        );
        let start = service.command(&self.unit);
        let cluster = Cluster::started_by(&start)?;
        let server = cluster.as_ref().map(Cluster::server);
        let command =
            if self.command.is_empty() { server.as_ref().unwrap_or(&start) } else { &self.command };
        let variables = variables::in_folder(choices, command, &folder, installs)?;
        self.warn_if_out_of_reach(&folder);
        let lines = match cluster {
            Some(cluster) => {
                let wrapper = cluster.wrapper(&variables, &folder, installs)?;
                start_through(&wrapper, &service, &start)
            }
            None => variables
                .iter()
                .filter_map(|variable| environment_line(variable, &service))
                .collect(),
        };
        let calls = if service.has_filter { NEEDED_CALLS } else { "" };
        Ok(format!("# A drop-in for {}.\n[Service]\n{lines}{calls}", self.unit.as_str()))
    }

    fn after_writing(&self, _: &Path) -> Option<String> {
        self.after_removing()
    }

    fn after_removing(&self) -> Option<String> {
        let systemctl = if self.user { "systemctl --user" } else { "systemctl" };
        let unit = shell_words::quote(self.unit.as_str());
        Some(format!("to apply it: {systemctl} daemon-reload && {systemctl} restart {unit}"))
    }
}

impl Args {
    fn service(&self) -> Service {
        Service::read(&self.unit, self.user).unwrap_or_else(|| {
            let unit = self.unit.as_str();
            tell(&format!("{unit} is not installed here, so its own settings were not read"));
            Service::default()
        })
    }

    fn warn_if_out_of_reach(&self, folder: &Path) {
        if self.user {
            return;
        }
        let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let obstacle = match library::closed_folder(&real.join("library")) {
            Some(closed) => format!("a service of another user cannot enter {}", closed.display()),
            None if HIDDEN.iter().any(|hidden| real.starts_with(hidden)) => {
                format!("ProtectHome or PrivateTmp hides {} from a service", folder.display())
            }
            None => return,
        };
        tell(&format!("{obstacle}; {} has no such problem", places::SHARED_LIBRARY_FOLDER));
    }
}

/// A drop-in replaces a value that the service sets, so that value is merged in here.
fn environment_line(
    Variable { name, value, rule }: &Variable,
    service: &Service,
) -> Option<String> {
    let mut value = value.replace('%', "%%");
    if let Some((own, source)) = service.environment.get(name) {
        match rule {
            Rule::Replace => {}
            Rule::Keep => return None,
            Rule::Prepend { separator, unless } if format!("{separator}{own}").contains(unless) => {
                return None;
            }
            Rule::Prepend { separator, .. } => {
                value.extend((!own.is_empty()).then(|| format!("{separator}{own}")))
            }
        }
        if let Some(later) =
            source.as_ref().filter(|file| file.file_name() > Some(DROP_IN.as_ref()))
        {
            tell(&format!(
                "{} is read after {DROP_IN} and overrides its {name}; give it an earlier name",
                later.display()
            ));
        }
    }
    Some(format!("Environment={}\n", quoted(&format!("{name}={value}"))))
}

/// Has pg_ctlcluster tell pg_ctl to start `wrapper` in place of the server.
fn start_through(wrapper: &Path, service: &Service, start: &[OsString]) -> String {
    let line = service.start_line.as_deref().unwrap_or_default();
    let divider = if start.iter().any(|word| word == "--") { "" } else { " --" };
    let wrapper = quoted(&wrapper.to_string_lossy().replace('%', "%%"));
    format!(
        "# pg_ctlcluster clears the environment, so a wrapper around the server sets the variables.\n\
         ExecStart=\nExecStart={line}{divider} -p {wrapper}\n"
    )
}

/// One word of a unit file. Specifiers are left to the caller.
fn quoted(word: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\x{:02x}", c as u8),
        _ => c.to_string(),
    };
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}
