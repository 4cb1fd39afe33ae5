//! An array that grows in place, since the shim cannot allocate.

use core::marker::PhantomData;
use core::ops::{Index, IndexMut};

use super::kernel::Kernel;

/// The largest page of any kernel.
const STEP_BYTES: usize = 64 << 10;

/// # Safety
/// Zeros are a valid value of the type.
pub unsafe trait Zeroable {}

pub struct Table<T> {
    start: usize,
    mapped_bytes: usize,
    length: usize,
    entries: PhantomData<T>,
}

impl<T: Zeroable> Table<T> {
    /// `start` is aligned to a kernel page.
    pub const fn at(start: usize) -> Self {
        Self { start, mapped_bytes: 0, length: 0, entries: PhantomData }
    }

    /// Makes sure that the entry exists.
    #[inline(always)]
    pub fn reach(&mut self, index: usize, kernel: &mut impl Kernel) -> Option<()> {
        if index < self.length { Some(()) } else { self.grow(index, kernel) }
    }

    #[cold]
    fn grow(&mut self, index: usize, kernel: &mut impl Kernel) -> Option<()> {
        let bytes = ((index + 1) * size_of::<T>() * 3 / 2).next_multiple_of(STEP_BYTES);
        kernel.map_table(self.start + self.mapped_bytes..self.start + bytes).then_some(())?;
        (self.mapped_bytes, self.length) = (bytes, bytes / size_of::<T>());
        Some(())
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&T> {
        (index < self.length).then(|| &self[index])
    }

    /// Only a damaged ledger can ask past the end, and it is safer to stop then.
    #[inline(always)]
    fn entry(&self, index: usize) -> *mut T {
        if index >= self.length {
            // SAFETY: it has no preconditions.
            unsafe { libc::abort() }
        }
        (self.start as *mut T).wrapping_add(index)
    }
}

impl<T: Zeroable> Index<usize> for Table<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        // SAFETY: the entry is mapped, aligned and valid, and belongs to this table.
        unsafe { &*self.entry(index) }
    }
}

impl<T: Zeroable> IndexMut<usize> for Table<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        // SAFETY: as for `index`.
        unsafe { &mut *self.entry(index) }
    }
}
