//! The memory file of a session: making it, handing it to descendants, and finding others'.

use std::fs::{self, File};
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::Resource;

use crate::protocol::session::NAME_PREFIX;
use crate::runner::base::units::Bytes;
use crate::runner::os::{descendants, signals};

/// Makes a file of zeros that cannot change its size, and returns it with the address at which
/// the shim finds it.
pub fn create(bytes: u64) -> Result<(File, String)> {
    let id = format!("{:016x}", fastrand::u64(..));
    let name = format!("{NAME_PREFIX}{id}");
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(rustix::fs::memfd_create(&name, flags).context("memfd_create failed")?);
    size_and_seal(&file, bytes)?;
    // Without the socket, only programs executed by another user go uncounted.
    let _ = offer(&name, file.try_clone()?);
    let address = format!("{}:{}:{id}", std::process::id(), file.as_raw_fd());
    Ok((file, address))
}

pub fn size_and_seal(file: &File, bytes: u64) -> Result<()> {
    let limit = rustix::process::getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    ensure!(
        bytes <= limit,
        "the limit on file size (ulimit -f) is below the {} needed",
        Bytes(bytes)
    );
    file.set_len(bytes)?;
    Ok(rustix::fs::fcntl_add_seals(file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?)
}

/// Gives the file to descendants that ask, because one that has dropped privileges cannot open
/// it through /proc.
fn offer(name: &str, file: File) -> Result<()> {
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    let serve = move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let _ = hand_over(&stream, &file);
        }
    };
    // A new thread inherits the mask, and this one must never take the program's signals.
    let _blocked = signals::Blocked::all();
    std::thread::Builder::new().spawn(serve)?;
    Ok(())
}

fn hand_over(stream: &UnixStream, file: &File) -> Result<()> {
    let peer = rustix::net::sockopt::socket_peercred(stream)?.pid.as_raw_nonzero().get();
    ensure!(descendants::is_descendant(peer as u32));
    let descriptors = [file.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(
        stream,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::NOSIGNAL | SendFlags::DONTWAIT,
    )?;
    Ok(())
}

/// Whether the file cannot shrink, so that reading a mapping of it cannot fault.
pub fn is_sealed(file: &File) -> bool {
    rustix::fs::fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK))
}

/// The session's file, if that process is a runner with one and we may look.
pub fn of_runner(pid: u32) -> Option<File> {
    let descriptors =
        fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().map(|entry| entry.path());
    let is_session = |target: std::path::PathBuf| {
        target.to_string_lossy().starts_with(&format!("/memfd:{NAME_PREFIX}"))
    };
    descriptors
        .filter(|path| fs::read_link(path).is_ok_and(is_session))
        .find_map(|path| File::open(path).ok())
}
