//! The calling thread's Ruby frames.

use core::ffi::{c_char, c_int};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::profile::MAX_DEPTH;
use crate::protocol::profile::script::{MAX_TEXT_BYTES, UTF_8};
use crate::shim::loader::elf::Symbols;
use crate::shim::os::thread;
use crate::shim::profiler::runtimes::{self, Call, Text, export};

/// Ruby's `VALUE`.
type Value = usize;

/// The thread that is making an object, or zero.
static MAKER: AtomicUsize = AtomicUsize::new(0);

/// Compiled code keeps its position up to date only where the collector might run, as it might here.
pub fn while_making_object(work: impl FnOnce()) {
    MAKER.store(thread::pointer(), Relaxed);
    work();
    MAKER.store(0, Relaxed);
}

pub struct Api {
    frames: unsafe extern "C" fn(c_int, c_int, *mut Value, *mut c_int) -> c_int,
    path: unsafe extern "C" fn(Value) -> Value,
    label: unsafe extern "C" fn(Value) -> Value,
    contents: unsafe extern "C" fn(&Value) -> *const c_char,
    source_line: unsafe extern "C" fn() -> c_int,
}

impl Api {
    /// # Safety
    /// These are the symbols of Ruby 3.1 to 4.0.
    pub unsafe fn of(symbols: &Symbols) -> Option<Self> {
        // SAFETY: each field has its function's signature in those versions.
        unsafe {
            Some(Self {
                frames: export(symbols, c"rb_profile_frames")?,
                path: export(symbols, c"rb_profile_frame_path")?,
                label: export(symbols, c"rb_profile_frame_label")?,
                contents: export(symbols, c"rb_string_value_ptr")?,
                source_line: export(symbols, c"rb_sourceline")?,
            })
        }
    }

    /// # Safety
    /// The value is a string that does not move while the result is in use, or is nil or false.
    unsafe fn text(&self, value: Value) -> Option<Text<'_>> {
        // nil is 4 or 8, by the version.
        (value > 8).then_some(())?;
        // SAFETY: a string is not converted, and Ruby ends every name and path with a zero.
        unsafe {
            let start = core::ptr::from_ref((self.contents)(&value).as_ref()?);
            let length = (0..MAX_TEXT_BYTES).take_while(|&at| start.add(at).read() != 0).count();
            let bytes = core::slice::from_raw_parts(start.cast(), length);
            Some(Text { bytes, width: UTF_8, hash: None })
        }
    }
}

/// All are one group.
pub struct Frames<'a>(Option<&'a Api>);

impl<'a> Frames<'a> {
    /// # Safety
    /// The thread holds the GVL, is running Ruby code and is outside the collector, for as long as
    /// the result lives.
    pub unsafe fn of_this_thread(api: &'a Api) -> Self {
        Self(Some(api))
    }
}

impl runtimes::Frames for Frames<'_> {
    fn is_done(&self) -> bool {
        self.0.is_none()
    }

    /// Kept apart, so that only Ruby's threads need the stack for it.
    #[inline(never)]
    fn visit_next_group(&mut self, mut visit: impl FnMut(&Call) -> bool) {
        let Some(api) = self.0.take() else { return };
        // Before 3.3, Ruby cannot be asked for the frames in several parts.
        let (mut frames, mut lines) = ([0; MAX_DEPTH], [0; MAX_DEPTH]);
        // SAFETY: see `of_this_thread`. Both arrays have room for that many.
        let count =
            unsafe { (api.frames)(0, MAX_DEPTH as c_int, frames.as_mut_ptr(), lines.as_mut_ptr()) };
        if lines[0] == 0 && MAKER.load(Relaxed) == thread::pointer() && count > 0 {
            // SAFETY: as above, and the position is up to date. A method in C has no path.
            lines[0] =
                unsafe { api.text((api.path)(frames[0])).map_or(0, |_| (api.source_line)()) };
        }
        for (index, (&frame, &line)) in
            frames.iter().zip(&lines).take(count.max(0) as usize).enumerate()
        {
            // SAFETY: as above. Each of these gives a string that the frame keeps alive, or nil.
            let texts = unsafe { api.text((api.label)(frame)).zip(api.text((api.path)(frame))) };
            // A method in C has neither. Asking for its name can let another Ractor collect.
            let Some((name, file)) = texts else { continue };
            // Before 3.3 the list ends with a frame that stands for the interpreter itself.
            if line == 0 && name.bytes == b"<main>" && index + 1 == count as usize {
                return;
            }
            let line = line.max(0) as u32;
            if !visit(&Call { name, file, position: (&[], [line.into(), 0]), line: &|| line }) {
                return;
            }
        }
    }
}
