//! The three ways in which CPython has mapped instructions to lines.

#[derive(Clone, Copy)]
pub enum Encoding {
    /// 3.9: pairs of the distance to where a line starts, and the change of line.
    Starts,
    /// 3.10: pairs of the length of a range, and the change of line.
    Ranges,
    /// From 3.11: entries of any length, whose first byte alone has its top bit set.
    Locations,
}

/// How many lines after its function's first the instruction at `position` lies. That counts
/// bytes in 3.9, and pairs of bytes later. An instruction without a line gets the one before.
pub fn offset(encoding: Encoding, table: &[u8], position: usize) -> i32 {
    let (mut end, mut line) = (0, 0i32);
    match encoding {
        Encoding::Starts => {
            for &[distance, change] in table.as_chunks().0 {
                end += usize::from(distance);
                if end > position {
                    break;
                }
                line = line.wrapping_add((change as i8).into());
            }
        }
        Encoding::Ranges => {
            const NO_LINE: u8 = 128;
            for &[length, change] in table.as_chunks().0 {
                line = line.wrapping_add(if change == NO_LINE { 0 } else { (change as i8).into() });
                end += usize::from(length);
                if end / 2 > position {
                    break;
                }
            }
        }
        Encoding::Locations => {
            let mut bytes = table.iter();
            while let Some(first) = bytes.find(|&byte| byte & 128 != 0) {
                line = line.wrapping_add(match (first >> 3) & 15 {
                    form @ 10..=12 => i32::from(form - 10),
                    13 | 14 => signed_number(bytes.as_slice()),
                    _ => 0,
                });
                end += usize::from(first & 7) + 1;
                if end > position {
                    break;
                }
            }
        }
    }
    line
}

/// Six bits to a byte, lowest first. The seventh says that more follow, and the lowest is the sign.
fn signed_number(bytes: &[u8]) -> i32 {
    let mut number = 0u32;
    for (byte, shift) in bytes.iter().zip([0, 6, 12, 18, 24, 30]) {
        number |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    let magnitude = (number >> 1) as i32;
    if number & 1 == 0 { magnitude } else { -magnitude }
}
