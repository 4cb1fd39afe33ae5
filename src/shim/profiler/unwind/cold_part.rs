//! The rarely run part of a function, which compilers move away and no exported symbol covers.

use core::ops::Range;

use super::eh_frame;
use super::image::Image;

/// Finds it by a conditional jump that leaves `function` and keeps its frame. Only compilers for
/// x86-64 split functions by default.
#[inline(never)]
pub fn cold_part(function: &Range<usize>, image: &Image) -> Option<Range<usize>> {
    const JUMP_BYTES: usize = 6;
    let code = image.rest_of_segment(function.start)?.get(..function.len())?;
    let segment = image.code_around(function.start).filter(|_| cfg!(target_arch = "x86_64"))?;
    let rule = |pc| eh_frame::rule_at(pc, image).map(|rule| rule.to_words());
    let on_entry = rule(function.start)?;
    function.clone().zip(code.windows(JUMP_BYTES)).find_map(|(jump, bytes)| {
        let &[0x0f, 0x80..=0x8f, a, b, c, d] = bytes else { return None };
        let distance = i32::from_le_bytes([a, b, c, d]) as isize;
        let target = (jump + JUMP_BYTES).wrapping_add_signed(distance);
        let leaves = segment.contains(&target) && !function.contains(&target);
        let frame = leaves.then(|| rule(jump))?.filter(|&frame| frame != on_entry)?;
        (rule(target)? == frame).then(|| eh_frame::function_around(target, image))?
    })
}
