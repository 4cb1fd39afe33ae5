//! Asking a running JVM for the list of its compiled methods, as `jcmd` would.

use std::fs;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::runner::profile::module_files::perf_map;
use crate::runner::profile::recording::kept;

/// The protocol's version, the operation and its three arguments.
const REQUEST: &[u8] = b"1\0jcmd\0Compiler.perfmap\0\0\0";
const PATIENCE: Duration = Duration::from_secs(5);

/// It must be listening already: the signal that starts its listener can kill one that has `-Xrs`.
/// `own_pid` is the number by which it knows itself.
pub fn fetch_map(pid: u32, own_pid: u32) -> Result<()> {
    let name = perf_map::path_for(own_pid);
    let (root, is_users) = (format!("/proc/{pid}/root"), perf_map::is_written(pid, &name));
    let mut stream = UnixStream::connect(format!("{root}/tmp/.java_pid{own_pid}"))?;
    ensure!(
        rustix::net::sockopt::socket_peercred(&stream)?.pid.as_raw_nonzero().get() as u32 == pid
    );
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(REQUEST)?;
    io::copy(&mut stream, &mut io::sink())?;
    let file = root + &name;
    kept::add_generated(&name, file.as_ref());
    if !is_users {
        fs::remove_file(file)?;
    }
    Ok(())
}
