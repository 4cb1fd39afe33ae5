//! Reads plans from their folder, and leaves word there of those that are missing.

use core::ffi::CStr;
use core::mem::MaybeUninit;

use crate::protocol::boost::Outcome;
use crate::protocol::plan::{
    HEADER_BYTES, Header, MAX_BUILD_ID_BYTES, PLAN_SUFFIX, WANTED_SUFFIX, cost, hexadecimal,
};
use crate::shim::boost::code::Mapping;
use crate::shim::sys::{self, File};

type PathBuffer = [MaybeUninit<u8>; libc::PATH_MAX as usize];

const EMPTY: PathBuffer = [MaybeUninit::uninit(); libc::PATH_MAX as usize];

pub struct Folder<'a>(pub &'a [u8]);

pub struct PlanFile(Mapping);

impl PlanFile {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the file was this long, and the runner replaces plans but never changes one.
        unsafe { core::slice::from_raw_parts(self.0.address as *const u8, self.0.length) }
    }
}

impl Folder<'_> {
    /// The plan for a build, if it can be trusted and its header promises a gain.
    pub fn load(&self, build_id: &[u8], program: cost::Program) -> Result<PlanFile, Outcome> {
        let mut buffer = EMPTY;
        let path = self.path(build_id, PLAN_SUFFIX, &mut buffer).ok_or(Outcome::NoBuildId)?;
        let flags = libc::O_RDONLY | libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::open(path, flags).map_err(|error| match error {
            libc::EACCES | libc::ELOOP => Outcome::UntrustedPlan,
            _ => Outcome::NoPlan,
        })?;
        let status = sys::status(file.descriptor()).ok().filter(is_trusted);
        let length = status.ok_or(Outcome::UntrustedPlan)?.st_size as usize;
        let mut start = [0; HEADER_BYTES];
        let header = Header::read(file.read_at(0, &mut start).unwrap_or_default(), build_id);
        let header = header.filter(|it| it.file_bytes() == length).ok_or(Outcome::StalePlan)?;
        if !program.gains_from(&header) {
            return Err(Outcome::NotWorthwhile);
        }
        Mapping::of_file(&file, length, libc::PROT_READ).map(PlanFile).map_err(|_| Outcome::Refused)
    }

    /// Leaves a link to the library. That takes one call, and no limit on file sizes applies.
    pub fn ask_for(&self, build_id: &[u8], library: &CStr) -> Option<()> {
        let [mut link, mut target] = [EMPTY; 2];
        let link = self.path(build_id, WANTED_SUFFIX, &mut link)?;
        let target = absolute(library, &mut target)?;
        let arguments = [target.as_ptr() as usize, libc::AT_FDCWD as usize, link.as_ptr() as usize];
        // SAFETY: both are C strings.
        unsafe { sys::call(libc::SYS_symlinkat, arguments) }.ok().map(drop)
    }

    fn path<'a>(&self, build_id: &[u8], suffix: &str, to: &'a mut PathBuffer) -> Option<&'a CStr> {
        let usable = (1..=MAX_BUILD_ID_BYTES).contains(&build_id.len()) && !self.0.is_empty();
        let name = hexadecimal(build_id).chain(suffix.bytes());
        joined(self.0, name, to).filter(|_| usable)
    }
}

fn is_trusted(status: &libc::stat) -> bool {
    // SAFETY: geteuid takes no arguments.
    let is_ours = || unsafe { sys::call(libc::SYS_geteuid, []) } == Ok(status.st_uid as usize);
    status.st_mode & libc::S_IFMT == libc::S_IFREG
        && status.st_mode & (libc::S_IWGRP | libc::S_IWOTH) == 0
        && (status.st_uid == 0 || is_ours())
}

fn absolute<'a>(path: &'a CStr, to: &'a mut PathBuffer) -> Option<&'a CStr> {
    if path.to_bytes().starts_with(b"/") {
        return Some(path);
    }
    let mut folder = [0; libc::PATH_MAX as usize];
    joined(
        sys::read_link(c"/proc/self/cwd", &mut folder).ok()?,
        path.to_bytes().iter().copied(),
        to,
    )
}

/// `folder/name`, if it fits.
fn joined<'a>(
    folder: &[u8],
    name: impl Iterator<Item = u8>,
    to: &'a mut PathBuffer,
) -> Option<&'a CStr> {
    let bytes = folder.iter().copied().chain([b'/']).chain(name).chain([0]);
    let length = to.iter_mut().zip(bytes).map(|(to, byte)| to.write(byte)).count();
    // SAFETY: this many bytes have just been written.
    let written = unsafe { core::slice::from_raw_parts(to.as_ptr().cast(), length) };
    CStr::from_bytes_with_nul(written).ok()
}
