//! The memory file of a session: making it, handing it to descendants, and finding others'.

use std::fs::{self, File};
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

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
    // Any file that memfd_create did not make has this seal from the start, or takes no seals.
    let seals = rustix::fs::fcntl_get_seals(file).unwrap_or(SealFlags::SEAL);
    ensure!(
        !seals.contains(SealFlags::SEAL) && file.metadata()?.len() == 0,
        "the file for the session is not an empty memory file"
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

/// Opens a memory file through another process's link in /proc. That process chooses where the
/// link leads and what it reads as, and merely opening a device or a pipe has effects. So this gives
/// None for all but a regular file with a session's name and no path.
pub fn open_link(link: &Path, id: &str, for_writing: bool) -> std::io::Result<Option<File>> {
    let pinned = File::options().read(true).custom_flags(libc::O_PATH).open(link)?;
    let ours = PathBuf::from(format!("/proc/self/fd/{}", pinned.as_raw_fd()));
    if !is_named(&ours, id) || !pinned.metadata().is_ok_and(|it| it.is_file() && it.nlink() == 0) {
        return Ok(None);
    }
    let mut options = File::options();
    options.read(true).write(for_writing).custom_flags(libc::O_NONBLOCK).open(ours).map(Some)
}

/// An empty ID stands for any.
fn is_named(link: &Path, id: &str) -> bool {
    let name = format!("/memfd:{NAME_PREFIX}{id}");
    fs::read_link(link).is_ok_and(|target| target.to_string_lossy().starts_with(&name))
}

/// Whether the file cannot shrink, so that reading a mapping of it cannot fault.
pub fn is_sealed(file: &File) -> bool {
    rustix::fs::fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK))
}

/// The session's file, if that process is a runner with one and we may look.
pub fn of_runner(pid: u32) -> Option<File> {
    let descriptors =
        fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().map(|entry| entry.path());
    descriptors
        .filter(|link| is_named(link, ""))
        .find_map(|link| open_link(&link, "", false).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link_to(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    #[test]
    fn an_ordinary_file_is_neither_opened_nor_resized() {
        let folder = tempfile::tempdir().unwrap();
        for contents in ["", "kept"] {
            let path = folder.path().join("file");
            fs::write(&path, contents).unwrap();
            let file = File::options().read(true).write(true).open(&path).unwrap();
            for _linked_then_not in 0..2 {
                assert!(open_link(&link_to(&file), "", true).unwrap().is_none());
                assert!(size_and_seal(&file, 4096).is_err());
                assert_eq!(file.metadata().unwrap().len(), contents.len() as u64);
                let _ = fs::remove_file(&path);
            }
        }
    }

    #[test]
    fn a_memory_file_is_opened_by_its_id_and_sized_once() {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(rustix::fs::memfd_create(format!("{NAME_PREFIX}12"), flags).unwrap());
        assert!(open_link(&link_to(&file), "34", true).unwrap().is_none());
        let opened = open_link(&link_to(&file), "12", true).unwrap().unwrap();
        size_and_seal(&opened, 4096).unwrap();
        assert!(size_and_seal(&opened, 8192).is_err());
        assert_eq!(file.metadata().unwrap().len(), 4096);
    }
}
