//! How the runner tells the shim which PostgreSQL server it has recognised.

use core::ffi::CStr;

use super::hexadecimal;

/// Holds the server's [`signature`].
pub const VARIABLE: &str = "MISHIM_PG_SERVER";
/// The function that is redirected.
pub const ESCAPE: &CStr = c"escape_json";
pub const ENLARGE: &CStr = c"enlargeStringInfo";
pub const APPEND: &CStr = c"appendBinaryStringInfo";

/// The build ID and the bytes that the jump replaces, as text.
pub fn signature(build_id: &[u8], entry: &[u8]) -> impl Iterator<Item = u8> {
    hexadecimal(build_id).chain([b'-']).chain(hexadecimal(entry))
}
