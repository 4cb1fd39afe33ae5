//! The routine against a scalar reference, with its text and its buffer next to guard pages.

use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PAGE: usize = 4096;
const AREA_BYTES: usize = 16 * PAGE;
const SERVER: Server = Server { enlarge, append };

/// Memory between two pages that cannot be touched.
struct Guarded(&'static mut [u8]);

impl Guarded {
    fn new() -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the mapping is new, is checked, and is never unmapped.
        unsafe {
            let all = libc::mmap(std::ptr::null_mut(), AREA_BYTES + 2 * PAGE, 0, flags, -1, 0);
            let inside = all.wrapping_byte_add(PAGE);
            assert_eq!(libc::mprotect(inside, AREA_BYTES, libc::PROT_READ | libc::PROT_WRITE), 0);
            Self(std::slice::from_raw_parts_mut(inside.cast(), AREA_BYTES))
        }
    }
}

thread_local! {
    static TEXT: RefCell<Guarded> = RefCell::new(Guarded::new());
    static BUFFER_END: *mut u8 = Guarded::new().0.as_mut_ptr_range().end;
}

/// Doubles as the server does. The data always ends at the guard page, so growth moves it.
unsafe extern "C" fn enlarge(buffer: *mut StringInfo, needed: c_int) {
    // SAFETY: the tests pass a valid buffer, whose data stays inside the guarded area.
    unsafe {
        let buffer = &mut *buffer;
        while buffer.len + needed >= buffer.capacity {
            buffer.capacity *= 2;
        }
        assert!(buffer.capacity as usize <= AREA_BYTES);
        let moved = BUFFER_END.with(|end| end.sub(buffer.capacity as usize));
        moved.copy_from(buffer.data, buffer.len as usize + 1);
        buffer.data = moved;
    }
}

unsafe extern "C" fn append(buffer: *mut StringInfo, bytes: *const u8, len: c_int) {
    // SAFETY: `enlarge` makes room for the bytes and the zero.
    unsafe {
        enlarge(buffer, len);
        let end = (*buffer).data.add((*buffer).len as usize);
        end.copy_from(bytes, len as usize);
        end.add(len as usize).write(0);
        (*buffer).len += len;
    }
}

fn reference(text: &[u8]) -> Vec<u8> {
    let mut json = vec![b'"'];
    for &byte in text {
        match b"\x08\x0c\n\r\t\"\\".iter().position(|&named| named == byte) {
            Some(index) => json.extend([b'\\', b"bfnrt\"\\"[index]]),
            None if byte < b' ' => json.extend(format!("\\u{byte:04x}").bytes()),
            None => json.push(byte),
        }
    }
    json.push(b'"');
    json
}

/// Passes `text` as the server does, with its zero just before a guard page.
unsafe fn as_c_string(buffer: *mut StringInfo, text: &[u8], server: Server) {
    thread_local!(static C_TEXT: RefCell<Guarded> = RefCell::new(Guarded::new()));
    C_TEXT.with_borrow_mut(|area| {
        let placed = &mut area.0[AREA_BYTES - text.len() - 1..];
        placed.copy_from_slice(&[text, &[0]].concat());
        // SAFETY: the caller vouches for the buffer, and the text ends with a zero.
        unsafe { c_string(buffer, placed.as_ptr().cast(), server, with_sse2) }
    });
}

/// Escapes a copy of `text` that starts at `offset` in the guarded area, after `used` bytes of a
/// buffer that has `spare` more.
fn check_at(text: &[u8], offset: usize, used: usize, spare: usize) {
    let expected = [vec![b'-'; used], reference(text), vec![0]].concat();
    let routines: [Routine; 3] = [as_c_string, with_sse2, with_avx2];
    let can_run = [!text.contains(&0), true, is_x86_feature_detected!("avx2")];
    TEXT.with_borrow_mut(|area| {
        let placed = &mut area.0[offset..][..text.len()];
        placed.copy_from_slice(text);
        for (routine, _) in routines.iter().zip(can_run).filter(|&(_, can_run)| can_run) {
            let capacity = used + spare + 1;
            // SAFETY: the buffer is valid and lies in an area of its own.
            let written = unsafe {
                let data = BUFFER_END.with(|end| end.sub(capacity));
                data.write_bytes(b'-', used);
                data.add(used).write(0);
                let (len, capacity) = (used as c_int, capacity as c_int);
                let mut buffer = StringInfo { data, len, capacity, cursor: 0 };
                routine(&raw mut buffer, placed, SERVER);
                std::slice::from_raw_parts(buffer.data, buffer.len as usize + 1)
            };
            assert_eq!(written, expected, "{text:?} at {offset}, {used} used, {spare} spare");
        }
    });
}

fn check_at_guard(text: &[u8], spare: usize) {
    check_at(text, AREA_BYTES - text.len(), 3, spare);
}

#[test]
fn every_length_at_every_alignment() {
    let text: Vec<u8> = (0..200).map(|index| if index % 41 == 40 { b'\n' } else { b'a' }).collect();
    for len in 0..=text.len() {
        for gap in 0..64 {
            check_at(&text[..len], gap, gap, 1024);
            check_at(&text[..len], AREA_BYTES - len - gap, 0, 1024);
        }
    }
}

#[test]
fn every_byte_in_every_place() {
    // Two wide vectors, a narrow one and a tail.
    const LEN: usize = 32 + 32 + 16 + 5;
    for byte in 1..=255 {
        check_at_guard(&[byte; LEN], 1024);
        for place in 0..LEN {
            let mut text = [b'x'; LEN];
            text[place] = byte;
            check_at_guard(&text, 1024);
        }
    }
}

#[test]
fn the_buffer_can_run_out_anywhere() {
    let text = [&b"\x01\x02\"\n"[..], &[b'x'; 70], b"\x1f\\", &[b'y'; 40]].concat();
    for spare in 0..160 {
        check_at_guard(&text, spare);
        (0..20).for_each(|len| check_at_guard(&[b'x'; 20][..len], spare));
    }
}

#[test]
fn avx2_is_detected_as_the_standard_library_does() {
    assert_eq!(has_avx2(), is_x86_feature_detected!("avx2"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_runs_of_any_bytes(
        runs in prop::collection::vec((prop_oneof![1..=0x23u8, 1..=255u8], 1..70usize), 0..30),
        spare in 0..2000usize,
    ) {
        let text: Vec<u8> = runs.into_iter().flat_map(|(byte, len)| vec![byte; len]).collect();
        check_at_guard(&text, spare);
    }
}
