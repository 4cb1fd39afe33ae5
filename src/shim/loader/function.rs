//! Functions that the shim looks up by name, past its own and the program's definitions.

use core::ffi::CStr;
use core::marker::PhantomData;
use core::num::NonZeroUsize;

use once_cell::race::OnceNonZeroUsize;

use super::elf::Object;
use super::search_order;

/// A function of type `F` that is looked up by name on first use.
pub struct Function<F> {
    name: &'static CStr,
    /// The first definition after ours, which may be a second interposer's.
    next: OnceNonZeroUsize,
    glibc: OnceNonZeroUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Function<F> {
    /// # Safety
    /// `F` is a pointer to what `name` is in glibc: a function with its signature, as a rule.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Self {
            name,
            next: OnceNonZeroUsize::new(),
            glibc: OnceNonZeroUsize::new(),
            signature: PhantomData,
        }
    }

    #[inline]
    pub fn next(&self) -> Option<F> {
        self.get(&self.next)
    }

    /// Never looks it up.
    #[inline(always)]
    pub fn next_if_known(&self) -> Option<F> {
        Self::read(&self.next)
    }

    pub fn glibc(&self) -> Option<F> {
        self.get(&self.glibc)
    }

    #[inline]
    fn get(&self, slot: &OnceNonZeroUsize) -> Option<F> {
        if slot.get().is_none() {
            look_up(self.name, &self.next, &self.glibc);
        }
        Self::read(slot)
    }

    #[inline(always)]
    fn read(slot: &OnceNonZeroUsize) -> Option<F> {
        // SAFETY: `new` was promised that this is the function's type.
        slot.get().map(|address| unsafe { core::mem::transmute_copy(&address) })
    }

    pub fn is_interposed(&self) -> bool {
        self.next().and(self.glibc()).is_some() && self.next.get() != self.glibc.get()
    }
}

#[cold]
#[inline(never)]
fn look_up(name: &CStr, next: &OnceNonZeroUsize, glibc: &OnceNonZeroUsize) {
    // The first answer stands, since `repoint` later changes what libc's table says.
    let offer = |slot: &OnceNonZeroUsize, address| {
        _ = NonZeroUsize::new(address).map(|address| slot.set(address))
    };
    // That library hides its versions from the linker, but the loader binds programs to them.
    let define = |object: Object| match search_order::is_malloc_debug(&object) {
        true => object.symbols()?.function_in_any_version(name),
        false => object.symbols()?.function(name),
    };
    let in_glibc = search_order::glibc().and_then(|glibc| glibc.symbols()?.function(name));
    let mut others = search_order::behind_shim();
    others.next_back();
    others.find_map(define).or(in_glibc).inspect(|&address| offer(next, address));
    in_glibc.inspect(|&address| offer(glibc, address));
}

/// Declares statics for functions behind ours.
macro_rules! functions {
    ($($visibility:vis $item:ident = $name:literal ($($argument:tt)*) $(-> $result:ty)?;)*) => {$(
        $visibility static $item: $crate::shim::loader::function::Function<unsafe extern "C" fn($($argument)*) $(-> $result)?> =
            // SAFETY: each use of this macro gives glibc's signature.
            unsafe { $crate::shim::loader::function::Function::new($name) };
    )*};
}
pub(crate) use functions;
