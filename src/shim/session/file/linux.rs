//! A sealed memfd.

use crate::protocol::session::NAME_PREFIX;
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, File};
use crate::shim::os::text::Text;

/// Without these seals someone could shrink the file, and the program would die of SIGBUS.
const SEALS: usize = (libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL) as usize;

/// Opens the file at `RUNNER_PID:DESCRIPTOR:ID` if it cannot shrink, and gives its length too.
pub fn open(address: &[u8]) -> Option<(File, usize)> {
    let mut parts = core::str::from_utf8(address).ok()?.splitn(3, [':']);
    let (runner, descriptor) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let name = Text::<64>::of(format_args!("{NAME_PREFIX}{}", parts.next()?));
    let file = open_through_proc(runner, descriptor, name.as_bytes())
        .or_else(|| ask_runner(runner, name.as_bytes()))?;
    sealed(file)
}

/// The file and its length, if it cannot shrink.
pub fn sealed(file: File) -> Option<(File, usize)> {
    // SAFETY: F_GET_SEALS takes no argument.
    let seals = unsafe {
        sys::call(libc::SYS_fcntl, [file.descriptor() as usize, libc::F_GET_SEALS as usize])
    }
    .ok()?;
    let file_bytes = sys::status(file.descriptor()).ok()?.st_size as usize;
    (seals & SEALS == SEALS).then_some((file, file_bytes))
}

fn open_through_proc(runner: u32, descriptor: u32, name: &[u8]) -> Option<File> {
    let path = Text::<48>::of(format_args!("/proc/{runner}/fd/{descriptor}"));
    // The runner may be long gone, and its PID someone else's.
    let mut buffer = [0; 96];
    let target = sys::read_link(path.as_c_str(), &mut buffer).ok()?;
    (target.strip_prefix(b"/memfd:")?.strip_prefix(name)? == b" (deleted)").then_some(())?;
    File::open(path.as_c_str(), libc::O_RDWR).ok()
}

/// A program that has dropped privileges cannot look into the runner's /proc folder, so the runner
/// also hands the file to its descendants over an abstract socket.
fn ask_runner(runner: u32, name: &[u8]) -> Option<File> {
    // SAFETY: zeros are valid for these C structures, each call gets buffers of the stated sizes,
    // and the kernel vouches for the control message.
    unsafe {
        let kind = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC) as usize;
        let socket = File::from_call(libc::SYS_socket, [libc::AF_UNIX as usize, kind]).ok()?;
        let (descriptor, level) = (socket.descriptor() as usize, libc::SOL_SOCKET as usize);
        let timeout = libc::timeval { tv_sec: 2, tv_usec: 0 };
        for option in [libc::SO_SNDTIMEO, libc::SO_RCVTIMEO] {
            let arguments = [
                descriptor,
                level,
                option as usize,
                &raw const timeout as usize,
                size_of_val(&timeout),
            ];
            sys::call(libc::SYS_setsockopt, arguments).ok()?;
        }
        let mut address: libc::sockaddr_un = core::mem::zeroed();
        address.sun_family = libc::AF_UNIX as _;
        address.sun_path.iter_mut().skip(1).zip(name).for_each(|(to, &byte)| *to = byte as _);
        sys::call(libc::SYS_connect, [descriptor, &raw const address as usize, 3 + name.len()])
            .ok()?;

        // Anyone can take the name once the runner has gone. Zero is a PID outside our namespace.
        let (mut peer, mut length): (libc::ucred, u32) =
            (core::mem::zeroed(), size_of::<libc::ucred>() as u32);
        let arguments = [
            descriptor,
            level,
            libc::SO_PEERCRED as usize,
            &raw mut peer as usize,
            &raw mut length as usize,
        ];
        sys::call(libc::SYS_getsockopt, arguments).ok()?;
        [0, runner].contains(&(peer.pid as u32)).then_some(())?;

        #[repr(C)]
        struct Control(libc::cmsghdr, libc::c_int);
        let (mut byte, mut control, mut message): (u8, Control, libc::msghdr) = core::mem::zeroed();
        let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
        message.msg_control = (&raw mut control).cast();
        message.msg_controllen = libc::CMSG_LEN(4) as usize;
        sys::call(
            libc::SYS_recvmsg,
            [descriptor, &raw mut message as usize, libc::MSG_CMSG_CLOEXEC as usize],
        )
        .ok()?;
        (control.0.cmsg_level == libc::SOL_SOCKET && control.0.cmsg_type == libc::SCM_RIGHTS)
            .then(|| File::adopt(control.1))
    }
}

/// Maps zeros for a session of one process.
pub fn map_alone(bytes: usize) -> Option<usize> {
    // A named file lets `mishim top` find the counters; without one they work all the same.
    let named = sandbox::unless_filtered(|| map_named(bytes).ok()).flatten();
    named.or_else(|| sys::map(0, bytes, sys::READ_WRITE, sys::ANONYMOUS).ok())
}

fn map_named(bytes: usize) -> sys::Result<usize> {
    // Growing a file past this limit would raise SIGXFSZ.
    if sys::limit(libc::RLIMIT_FSIZE) < bytes as u64 {
        return Err(libc::EFBIG);
    }
    let file = create(format_args!("alone"))?;
    // SAFETY: these calls concern only the new file.
    unsafe {
        sys::call(libc::SYS_ftruncate, [file.descriptor() as usize, bytes])?;
        sys::call(
            libc::SYS_fcntl,
            [file.descriptor() as usize, libc::F_ADD_SEALS as usize, SEALS],
        )?;
        file.map_shared(0, bytes)
    }
}

/// An empty file that is named as a session's, and can be sealed.
pub fn create(id: core::fmt::Arguments) -> sys::Result<File> {
    let name = Text::<48>::of(format_args!("{NAME_PREFIX}{id}"));
    let flags = (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) as usize;
    // SAFETY: the name is a C string, and the call returns a new descriptor.
    unsafe { File::from_call(libc::SYS_memfd_create, [name.as_c_str().as_ptr() as usize, flags]) }
}
