//! The modules in which this process has had frames, and their entries in the shared tables.

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::image::Image;
use super::link_map::{Libraries, Library};
use crate::protocol::profile::{self, BUILD_ID_BYTES, Frame, PATH_BYTES};
use crate::shim::os::{sandbox, sys};
use crate::shim::profiler::sampler::shared::Shared;

const REMEMBERED: usize = 64;

#[derive(Clone)]
pub struct Module {
    pub image: Image,
    pub code: Range<usize>,
    /// False if it could be unloaded without our knowing.
    pub can_remember: bool,
    /// None if the shared table is full.
    index: Option<usize>,
}

impl Module {
    pub fn frame(&self, pc: usize) -> Frame {
        let address = pc.wrapping_sub(self.image.bias) as u64;
        self.index.map_or(Frame::UNKNOWN, |index| Frame::new(index, address))
    }
}

pub struct Modules {
    shared: &'static Shared,
    program: Image,
    program_index: Option<usize>,
    libraries: Option<Libraries>,
    remembered: [Option<Module>; REMEMBERED],
    count: usize,
    /// Here, because the stack may be small.
    path: [u8; PATH_BYTES],
}

impl Modules {
    pub fn new(shared: &'static Shared) -> Option<Self> {
        let program = Image::of_program()?;
        let mut path = [0; PATH_BYTES];
        let program_index = publish(shared, program_path(&mut path), program.build_id());
        let (libraries, remembered) = (Libraries::of(&program), [const { None }; REMEMBERED]);
        Some(Self { shared, program, program_index, libraries, remembered, count: 0, path })
    }

    pub fn forget(&mut self) {
        self.count = 0;
    }

    /// # Safety
    /// As for [`Libraries::at`]; and freeing a watched block calls [`Modules::forget`].
    #[inline(never)]
    pub unsafe fn at(&mut self, pc: usize, watch: impl FnMut(usize) -> bool) -> Option<Module> {
        if let Some(code) = self.program.code_around(pc) {
            return Some(Module {
                image: self.program,
                code,
                can_remember: true,
                index: self.program_index,
            });
        }
        let mut known = self.remembered.iter().take(self.count).flatten();
        if let Some(module) = known.find(|module| module.code.contains(&pc)) {
            return Some(module.clone());
        }
        // SAFETY: the caller vouches for `watch` and `pc`.
        let Library { image, name, can_remember } =
            unsafe { self.libraries.as_ref()?.at(pc, watch) }?;
        let index = publish(self.shared, absolute(name, &mut self.path), image.build_id());
        let module = Module { image, code: image.code_around(pc)?, can_remember, index };
        if can_remember {
            self.remembered[self.count % REMEMBERED] = Some(module.clone());
            self.count += 1;
        }
        Some(module)
    }
}

fn program_path(buffer: &mut [u8]) -> &[u8] {
    let length = sys::read_link(c"/proc/self/exe", buffer).ok().map(<[u8]>::len);
    // When the loader itself was run, with the program as its argument, the kernel knows only it.
    if let Some(length) = length.filter(|_| sys::auxiliary(libc::AT_BASE) != 0) {
        return buffer.get(..length).unwrap_or_default();
    }
    let name = sys::auxiliary(libc::AT_EXECFN);
    // SAFETY: the name is a string at the top of the main thread's stack.
    let name = unsafe { (name as *const c_char).as_ref().map(|name| CStr::from_ptr(name)) };
    absolute(name.unwrap_or(c"?").to_bytes(), buffer)
}

/// A name without a slash, as the vDSO has, is no file's.
fn absolute<'a>(name: &'a [u8], buffer: &'a mut [u8]) -> &'a [u8] {
    let is_relative = !name.starts_with(b"/") && name.contains(&b'/');
    is_relative.then(|| in_working_folder(name, buffer)).flatten().unwrap_or(name)
}

fn in_working_folder<'a>(name: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let (folder, name) = (
        sandbox::unless_filtered(|| sys::working_folder(buffer))??,
        name.strip_prefix(b"./").unwrap_or(name),
    );
    let path = buffer.get_mut(..folder + 1 + name.len())?;
    path.iter_mut().skip(folder).zip(b"/".iter().chain(name)).for_each(|(to, from)| *to = *from);
    Some(path)
}

/// The index of this module's shared entry, which any process may have written.
fn publish(shared: &Shared, path: &[u8], build_id: &[u8]) -> Option<usize> {
    let path = path.get(..PATH_BYTES).unwrap_or(path);
    let build_id = if build_id.len() <= BUILD_ID_BYTES { build_id } else { &[] };
    let holds = |stored: &[AtomicU8], length: u32, bytes: &[u8]| {
        length as usize == bytes.len()
            && stored.iter().zip(bytes).all(|(a, b)| a.load(Relaxed) == *b)
    };
    let is_same = |entry: &profile::Module| {
        holds(&entry.path, entry.path_length.load(Acquire), path)
            && holds(&entry.build_id, entry.build_id_length.load(Relaxed), build_id)
    };
    let claimed = &shared.header.modules_claimed;
    let known = shared
        .modules
        .first(claimed.load(Relaxed) as usize)
        .unwrap_or_else(|| shared.modules.mapped());
    known.iter().position(is_same).or_else(|| {
        let (index, [entry]) = shared.modules.claim(claimed, 1)? else { return None };
        let bytes = entry.path.iter().zip(path).chain(entry.build_id.iter().zip(build_id));
        bytes.for_each(|(to, &from)| to.store(from, Relaxed));
        entry.build_id_length.store(build_id.len() as u32, Relaxed);
        entry.path_length.store(path.len() as u32, Release);
        Some(index as usize)
    })
}
