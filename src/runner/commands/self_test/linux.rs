//! Linux's part of `mishim self-test`.

use std::ffi::c_void;

use super::Check;
use crate::protocol::settings::Key;
use crate::protocol::window::bounds;

/// The setting whose values are tried in turn.
pub const VARIANTS: (Key, &[&str]) = (Key::HugePages, &["auto", "always", "never"]);

pub const CHECKS: &[Check] = &[];

pub fn is_ours(block: *mut c_void) -> bool {
    // SAFETY: getauxval has no preconditions.
    bounds(unsafe { libc::getauxval(libc::AT_RANDOM) } as usize).contains(&block.addr())
}
