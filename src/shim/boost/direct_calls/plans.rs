//! Reads plans from their folder, and leaves word there of those that are missing.

use core::ffi::CStr;
use core::mem::MaybeUninit;

use super::lifetimes;
use crate::protocol::boost::Outcome;
use crate::protocol::plan::{
    BRIEF_SUFFIX, HEADER_BYTES, Header, MAX_BUILD_ID_BYTES, PLAN_SUFFIX, Plan, WANTED_SUFFIX,
    hexadecimal,
};
use crate::shim::boost::Attempt;
use crate::shim::boost::code::Mapping;
use crate::shim::os::sys::{self, File};

type PathBuffer = [MaybeUninit<u8>; libc::PATH_MAX as usize];

const EMPTY: PathBuffer = [MaybeUninit::uninit(); libc::PATH_MAX as usize];

pub struct Folder<'a>(pub &'a [u8]);

pub struct PlanFile {
    pub header: Header,
    file: File,
}

impl PlanFile {
    /// Reads the rest, and lends the plan to `follow` if it is whole.
    pub fn with_plan(self, build_id: &[u8], follow: impl FnOnce(&Plan) -> Attempt) -> Attempt {
        let mapping = Mapping::of_file(&self.file, self.header.file_bytes(), libc::PROT_READ)
            .map_err(|_| Outcome::Refused)?;
        // SAFETY: the file was this long, and the runner replaces plans but never changes one.
        let bytes = unsafe { core::slice::from_raw_parts(mapping.address as _, mapping.length) };
        follow(&Plan::read(bytes, build_id).ok_or(Outcome::StalePlan)?)
    }
}

impl Folder<'_> {
    /// The plan for a build, if it can be trusted. Only its header is read so far.
    pub fn open(&self, build_id: &[u8]) -> Result<PlanFile, Outcome> {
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
        Ok(PlanFile { header, file })
    }

    pub fn brief_runs(&self, executable_id: &[u8]) -> u8 {
        let mut buffer = EMPTY;
        self.path(executable_id, BRIEF_SUFFIX, &mut buffer).map_or(0, lifetimes::brief_runs)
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
