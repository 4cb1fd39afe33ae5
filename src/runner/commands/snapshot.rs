//! `mishim snapshot`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::runner::base::files::OutputFile;
use crate::runner::os::{proc, process_tree};
use crate::runner::profile::capture::Capture;
use crate::runner::profile::guard;
use crate::runner::profile::publish::{publish, unused_name};
use crate::runner::profile::recording::Profile;
use crate::runner::profile::snapshot_socket;
use crate::runner::session::Session;
use crate::runner::session::members::{self, Member, SessionId};

#[derive(clap::Args)]
pub struct Args {
    /// A process under `mishim profile`, or that command's own process
    pid: u32,
    /// Where to save the profile [default: mishim-PROGRAM-PID-N.profile]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn execute(Args { pid, output }: Args) -> Result<i32> {
    proc::maps_for_user(pid)?;
    let path = output.unwrap_or_else(|| unused_name(pid).into());
    let file = OutputFile::check(&path)?;
    // After `profile --pid`, each process that was running already has a session of its own.
    let family = process_tree::family(pid);
    let pids: HashSet<_> = family.iter().map(|it| it.pid).collect();
    let (mut parts, mut sessions) = (Vec::<Profile>::new(), Vec::from_iter(members::by_session()?));
    sessions.sort_by_key(|(_, members)| members.iter().all(|member| member.pid != pid));
    for (id, members) in sessions {
        if members.iter().any(|member| pids.contains(&member.pid)) {
            let is_of_the_run = |it: &Profile| {
                parts.first().is_none_or(|first| first.started_unix_ns == it.started_unix_ns)
            };
            let part = take(pid, id, &members)?.filter(is_of_the_run);
            parts.extend(part);
        }
    }
    if let Some(mut profile) = Profile::merged(parts) {
        keep_family(&mut profile, pid);
        guard::add_other_processes(&mut profile, pid, &family);
        return publish(profile, &file, &path).map(|()| 0);
    }
    bail!(
        "process {pid} is not being profiled; `mishim profile --pid {pid} --duration 30s` samples \
         it, if it has the library loaded"
    )
}

/// None if that session has no profile.
fn take(pid: u32, id: SessionId, members: &[Member]) -> Result<Option<Profile>> {
    if let Ok(profile) = snapshot_socket::ask(id, members.iter().map(|member| member.pid)) {
        return Ok(Some(profile));
    }
    let session = members::open(id, members).and_then(Session::open);
    let session = session.with_context(|| format!("cannot read process {pid}"))?;
    if session.has_lapsed() || !session.has_profiler() {
        return Ok(None);
    }
    let command = members::describe(pid).map(|it| it.command).unwrap_or_default();
    let mut profile =
        Capture::new(&session, command.split(' ').map(str::to_owned).collect())?.now();
    if profile.processes.is_empty() {
        bail!(
            "the runner of process {pid} has gone, and only root can read its profile without it"
        );
    }
    profile.notes.push("its runner gave no answer, so resident memory has no history.".into());
    Ok(Some(profile))
}

/// Leaves the process and its descendants. The runner itself stands for all.
fn keep_family(profile: &mut Profile, pid: u32) {
    if profile.processes.iter().any(|process| process.pid == pid) {
        let parents: HashMap<_, _> =
            profile.processes.iter().map(|it| (it.pid, it.parent)).collect();
        let present: HashSet<_> = process_tree::family(pid).iter().map(|it| it.pid).collect();
        profile.processes.retain(|process| {
            let line = std::iter::successors(Some(process.pid), |it| parents.get(it).copied());
            line.take(parents.len() + 1).any(|it| it == pid || present.contains(&it))
        });
    }
}
