//! The modules in which this process has had frames, and their entries in the shared tables.

use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::image::Image;
use super::link_map::{Libraries, Library};
use super::module_files::{self, library_path, program_path};
use crate::protocol::profile::{self, BUILD_ID_BYTES, Frame, PATH_BYTES};
use crate::shim::os::sys;
use crate::shim::profiler::tables::shared::Shared;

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
        let address = sys::auxiliary(libc::AT_PHDR);
        let program_index = publish(shared, program_path(&mut path), program.build_id(), address);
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
        let code = image.code_around(pc)?;
        let path = library_path(name, &code, &mut self.path);
        let index = publish(self.shared, path, image.build_id(), image.bias);
        let module = Module { image, code, can_remember, index };
        if can_remember {
            self.remembered[self.count % REMEMBERED] = Some(module.clone());
            self.count += 1;
        }
        Some(module)
    }
}

/// The index of this module's shared entry, which any process may have written.
fn publish(shared: &Shared, path: &[u8], build_id: &[u8], address: usize) -> Option<usize> {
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
        entry.pid.store(module_files::own_pid(), Relaxed);
        entry.address.store(address as u64, Relaxed);
        entry.path_length.store(path.len() as u32, Release);
        module_files::let_runner_open(shared.header, entry);
        Some(index as usize)
    })
}
