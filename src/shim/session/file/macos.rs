//! A POSIX shared memory object.

use crate::protocol::session::NAME_PREFIX;
use crate::shim::os::sys::{self, File};
use crate::shim::os::text::Text;

/// Opens the object whose ID is `address`, and gives its length too. macOS sizes such an object
/// only once, so it cannot shrink.
pub fn open(address: &[u8]) -> Option<(File, usize)> {
    let name = Text::<64>::of(format_args!("/{NAME_PREFIX}{}", str::from_utf8(address).ok()?));
    let file = File::open(name.as_c_str()).ok()?;
    file.length().ok().map(|length| (file, length))
}

/// Maps zeros for a session of one process.
pub fn map_alone(bytes: usize) -> Option<usize> {
    sys::map_zeros(bytes).ok()
}
