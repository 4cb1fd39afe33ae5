//! What the fork handlers rely on in mimalloc 3.7.3's structures. The build script asserts it.

/// The offset of `fork.pending` in `mi_process_t`, which begins with a cache line of padding.
pub const fn adoption_pending(is_arm: bool) -> usize {
    472 + if is_arm { 128 } else { 64 }
}
