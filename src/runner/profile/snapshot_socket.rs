//! Asking a session's runner for a snapshot. It alone has the history of resident memory.

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::net::sockopt::socket_peercred;

use super::recording::{Profile, file};
use crate::runner::session::members::SessionId;

/// The first snapshot has to read the binaries' debug information.
const ANSWER_TIME: Duration = Duration::from_secs(60);
const SEND_TIME: Duration = Duration::from_secs(2);

fn address(id: SessionId) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("mishim-snapshot-{id}"))
}

/// Without the socket, `mishim snapshot` reads the tables itself.
pub struct Server(Option<UnixListener>);

impl Server {
    pub fn bind(id: SessionId) -> Self {
        let listener = address(id).and_then(|address| UnixListener::bind_addr(&address));
        Self(listener.ok().filter(|listener| listener.set_nonblocking(true).is_ok()))
    }

    /// Serves one request, if there is one and it comes from our own user or root.
    pub fn answer(&self, take: impl FnOnce() -> Profile) {
        let Some((mut stream, _)) = self.0.as_ref().and_then(|it| it.accept().ok()) else { return };
        let send = move || {
            let user = socket_peercred(&stream)?.uid;
            ensure!(user.is_root() || user == rustix::process::geteuid());
            stream.set_write_timeout(Some(SEND_TIME))?;
            Ok(stream.write_all(&file::encode(&serde_json::to_vec(&take())?)?)?)
        };
        let _ = send();
    }
}

/// Anyone can take the socket's name, so only one of `members` is believed.
pub fn ask(id: SessionId, members: impl IntoIterator<Item = u32>) -> Result<Profile> {
    let stream = UnixStream::connect_addr(&address(id)?)?;
    let peer = socket_peercred(&stream)?.pid.as_raw_nonzero().get() as u32;
    ensure!(members.into_iter().any(|pid| pid == peer));
    stream.set_read_timeout(Some(ANSWER_TIME))?;
    file::decode(stream)
}
