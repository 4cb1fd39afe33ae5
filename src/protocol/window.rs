//! The part of the address space where the shim puts all of mimalloc's blocks.

use core::ops::Range;

/// Each of mimalloc's mappings starts at a multiple of this.
pub const ALIGNMENT: usize = 256 << 20;
/// mimalloc gets this fraction of an address-space or data limit. It never unmaps its arenas, so
/// a larger share could starve the program's own mappings.
pub const SHARE_OF_LIMIT: u64 = 8;

/// Where the window may lie, in a process whose main stack is near `stack_address`.
///
/// Linux starts its own mappings near the top, at a third (the legacy layout, growing up) or at a
/// sixth (an unlimited stack, growing down), and the break near the bottom or at two thirds. That
/// leaves the range above a quarter alone: 0x2000_0000_0000 to 0x2800_0000_0000 with 47 bits.
pub const fn bounds(stack_address: usize) -> Range<usize> {
    let quarter = (stack_address / 4 + 1).next_power_of_two();
    quarter..quarter + quarter / 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_scales_with_the_address_space() {
        assert_eq!(bounds(0x7ffc_1234_5000), 0x2000_0000_0000..0x2800_0000_0000);
        assert_eq!(bounds(0x7f_f123_4000), 0x20_0000_0000..0x28_0000_0000);
    }
}
