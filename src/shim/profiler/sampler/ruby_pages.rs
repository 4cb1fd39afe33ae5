//! The pages that hold Ruby's objects. Each counts as a block of the line that needed it.
//!
//! Ruby's events for each object would be more exact. But they turn off its fast path for
//! allocation, and crash some versions when a Ractor starts.

use core::ops::Range;

use super::recorder::Recorder;
use super::recursion_guard::unless_busy;
use super::{can_pass_over, carved, local, pass_over};
use crate::protocol::profile::script::Gap;
use crate::shim::profiler::runtimes::{self, Runtime, ruby};

/// Returns whether the new mapping is for a page. Ruby maps twice the size, and trims that to align it.
#[inline(always)]
pub fn mapped(recorder: &Recorder, range: &Range<usize>) -> bool {
    let Some(ruby) = ruby::FOUND.loaded().filter(|it| range.len() == 2 * it.page_bytes) else {
        return false;
    };
    let caller = unless_busy(|guard| recorder.caller(guard, &local().stack));
    if caller.and_then(|pc| ruby.role_of(pc)).is_none() {
        return false;
    }
    runtimes::note(Gap::RubyByPage);
    // It never takes the very start, even if that is aligned.
    let size = ruby.page_bytes;
    let page = (range.start + size) & !(size - 1);
    match can_pass_over(size) {
        true => pass_over(size),
        false => ruby::while_making_object(|| carved::sample(page, size as u64)),
    }
    true
}

pub fn unmapping(recorder: &Recorder, range: &Range<usize>) {
    if ruby::FOUND.latest().is_some_and(|ruby| range.len() == ruby.page_bytes) {
        carved::freeing(recorder, range.start);
    }
}
