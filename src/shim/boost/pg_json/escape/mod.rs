//! PostgreSQL's `escape_json`, a vector at a time.
//!
//! Each vector is stored in the buffer's spare room as it is scanned, and the length then advances
//! over its clean part, so no byte is read twice. When room runs short, the server's own functions
//! append the same pieces that its routine would, and so raise the same error at the same byte.
//! Errors leave by `longjmp`: nothing here may have a destructor.

use core::arch::x86_64::*;
use core::ffi::{CStr, c_char, c_int};

/// The server refuses to let a string grow to this length.
const MAX_STRING_BYTES: usize = 0x3fff_ffff;
/// With less room than this, the server's `printf` asks for [`PRINTF_GROWTH`] more.
const PRINTF_ROOM: usize = 15;
const PRINTF_GROWTH: c_int = 32;

/// The server's `StringInfoData`. A zero follows the text, so `len` is less than `capacity`.
#[repr(C)]
pub struct StringInfo {
    pub data: *mut u8,
    pub len: c_int,
    pub capacity: c_int,
    pub cursor: c_int,
}

pub type Enlarge = unsafe extern "C" fn(*mut StringInfo, c_int);
pub type Append = unsafe extern "C" fn(*mut StringInfo, *const u8, c_int);

/// `enlargeStringInfo` and `appendBinaryStringInfo`.
#[derive(Clone, Copy)]
pub struct Server {
    pub enlarge: Enlarge,
    pub append: Append,
}

/// What a byte becomes, with its length in the last place.
type Piece = [u8; 8];

static PIECES: [Piece; 256] = {
    let mut pieces = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        pieces[byte] = piece(byte as u8);
        byte += 1;
    }
    pieces
};

const fn piece(byte: u8) -> Piece {
    let letter = match byte {
        b'"' | b'\\' => byte,
        0x08 => b'b',
        b'\t' => b't',
        b'\n' => b'n',
        0x0c => b'f',
        b'\r' => b'r',
        ..0x20 => {
            let digit = b"0123456789abcdef"[byte as usize & 15];
            return [b'\\', b'u', b'0', b'0', b'0' + byte / 16, digit, 0, 6];
        }
        _ => return [byte, 0, 0, 0, 0, 0, 0, 1],
    };
    [b'\\', letter, 0, 0, 0, 0, 0, 2]
}

const QUOTE: Piece = [b'"', 0, 0, 0, 0, 0, 0, 1];

pub type Routine = unsafe fn(*mut StringInfo, &[u8], Server);

/// Appends a C string, by `routine` unless it is short and clean, as most keys and values are.
/// Measuring such a string first would cost more than copying it.
///
/// # Safety
/// As for `routine`, and `text` is a C string.
#[inline(always)]
pub unsafe fn c_string(
    buffer: *mut StringInfo,
    text: *const c_char,
    server: Server,
    routine: Routine,
) {
    const SHORT_BYTES: usize = 16;
    // SAFETY: no byte is read after a zero, which is not clean. The room holds both quotes and all
    // that is copied, and counts for nothing until it is flushed.
    unsafe {
        let mut output = Output::at_end(buffer, server);
        if output.room() >= SHORT_BYTES + 2 {
            output.next.write(b'"');
            for index in 0..SHORT_BYTES {
                let byte = text.add(index).read() as u8;
                if PIECES[usize::from(byte)][7] == 1 {
                    output.next.add(1 + index).write(byte);
                } else if byte == 0 {
                    output.next.add(1 + index).write(b'"');
                    output.next = output.next.add(2 + index);
                    return output.flush();
                } else {
                    break;
                }
            }
            // The server may raise an error before the routine writes anything.
            output.next.write(0);
        }
        routine(buffer, CStr::from_ptr(text).to_bytes(), server)
    }
}

/// Appends `text` to `buffer` as a JSON string.
///
/// # Safety
/// `buffer` is a valid string that `server` can grow, and `text` lies outside it.
pub unsafe fn with_sse2(buffer: *mut StringInfo, text: &[u8], server: Server) {
    // SAFETY: the caller vouches for the buffer, and every x86-64 processor has SSE2.
    unsafe {
        let mut output = Output::begin(buffer, text, server);
        let rest = output.put_vectors::<__m128i>(text);
        output.finish(rest);
    }
}

/// # Safety
/// As for [`with_sse2`], and the processor has AVX2.
#[target_feature(enable = "avx2")]
pub unsafe fn with_avx2(buffer: *mut StringInfo, text: &[u8], server: Server) {
    // SAFETY: the caller vouches for the buffer and the processor.
    unsafe {
        let mut output = Output::begin(buffer, text, server);
        let rest = output.put_vectors::<__m256i>(text);
        let rest = output.put_vectors::<__m128i>(rest);
        output.finish(rest);
    }
}

pub fn has_avx2() -> bool {
    const OSXSAVE_AND_AVX: u32 = 3 << 27;
    const SAVES_XMM_AND_YMM: u64 = 0b110;
    const AVX2: u32 = 1 << 5;
    __cpuid(1).ecx & OSXSAVE_AND_AVX == OSXSAVE_AND_AVX
        // SAFETY: OSXSAVE says that the instruction exists.
        && unsafe { _xgetbv(0) } & SAVES_XMM_AND_YMM == SAVES_XMM_AND_YMM
        && __cpuid_count(7, 0).ebx & AVX2 != 0
}

/// The end of a buffer, kept in registers between calls to the server.
struct Output {
    buffer: *mut StringInfo,
    server: Server,
    next: *mut u8,
    /// The last byte of the buffer, which is kept for the zero.
    limit: *mut u8,
}

impl Output {
    /// # Safety
    /// `buffer` stays valid, and is changed only through the result, while that is in use.
    #[inline(always)]
    unsafe fn begin(buffer: *mut StringInfo, text: &[u8], server: Server) -> Self {
        // SAFETY: the caller vouches for the buffer.
        let mut output = unsafe { Self::at_end(buffer, server) };
        // SAFETY: likewise.
        let len = unsafe { (*buffer).len } as usize;
        let at_least = text.len() + 2;
        if output.room() < at_least && len + at_least < MAX_STRING_BYTES {
            // SAFETY: likewise.
            unsafe {
                (server.enlarge)(buffer, at_least as c_int);
                output = Self::at_end(buffer, server);
            }
        }
        output.put(&QUOTE);
        output
    }

    /// # Safety
    /// As for [`Self::begin`].
    #[inline(always)]
    unsafe fn at_end(buffer: *mut StringInfo, server: Server) -> Self {
        // SAFETY: both offsets lie inside the data of a valid buffer.
        unsafe {
            let StringInfo { data, len, capacity, .. } = *buffer;
            let (next, limit) = (data.add(len as usize), data.add(capacity as usize - 1));
            Self { buffer, server, next, limit }
        }
    }

    #[inline(always)]
    fn room(&self) -> usize {
        self.limit.addr() - self.next.addr()
    }

    /// Tells the buffer what has been written.
    #[inline(always)]
    fn flush(&mut self) {
        // SAFETY: `next` never passes `limit`, which lies inside the buffer's data.
        unsafe {
            self.next.write(0);
            (*self.buffer).len = self.next.offset_from((*self.buffer).data) as c_int;
        }
    }

    #[inline(always)]
    fn put(&mut self, piece: &Piece) {
        if self.room() >= PRINTF_ROOM {
            // SAFETY: there is room for the whole array, of which only the piece is kept.
            unsafe {
                self.next.cast::<Piece>().write(*piece);
                self.next = self.next.add(piece[7].into());
            }
        } else {
            self.flush();
            // SAFETY: the buffer is valid and up to date.
            unsafe {
                append_slowly(self.buffer, piece, self.server);
                *self = Self::at_end(self.buffer, self.server);
            }
        }
    }

    /// Appends `text` until less than a vector is left, and returns that.
    ///
    /// # Safety
    /// The processor has the instructions for `V`.
    #[inline(always)]
    unsafe fn put_vectors<'a, V: Vector>(&mut self, mut text: &'a [u8]) -> &'a [u8] {
        let width = size_of::<V>();
        while text.len() >= width {
            let span = text.len().min(self.room());
            // SAFETY: `span` bytes can be read from the text and written to the buffer, and no
            // more than those are clean.
            unsafe {
                let clean = copy_clean::<V>(text.as_ptr(), self.next, span);
                self.next = self.next.add(clean);
                text = text.get_unchecked(clean..);
            }
            // Escapes come in runs, through which a vector would be loaded for every byte.
            while let [byte, rest @ ..] = text {
                self.put(&PIECES[usize::from(*byte)]);
                text = rest;
                if rest.first().is_none_or(|&next| PIECES[usize::from(next)][7] == 1) {
                    break;
                }
            }
        }
        text
    }

    #[inline(always)]
    fn finish(mut self, tail: &[u8]) {
        for &byte in tail {
            self.put(&PIECES[usize::from(byte)]);
        }
        self.put(&QUOTE);
        self.flush();
    }
}

/// # Safety
/// `buffer` is a valid string that `server` can grow.
#[cold]
unsafe fn append_slowly(buffer: *mut StringInfo, piece: &Piece, server: Server) {
    // SAFETY: the caller vouches for the buffer, and a piece is no longer than its array.
    unsafe {
        if piece[1] == b'u' {
            (server.enlarge)(buffer, PRINTF_GROWTH);
        }
        (server.append)(buffer, piece.as_ptr(), piece[7].into());
    }
}

/// Copies whole vectors until one holds a byte to escape, and counts the clean bytes before it.
///
/// # Safety
/// `span` bytes can be read at `from` and written at `to`, and the processor has `V`.
#[inline(always)]
unsafe fn copy_clean<V: Vector>(from: *const u8, to: *mut u8, span: usize) -> usize {
    let mut clean = 0;
    while clean + size_of::<V>() <= span {
        // SAFETY: the vector ends inside the span.
        let special = unsafe {
            let vector = from.add(clean).cast::<V>().read_unaligned();
            to.add(clean).cast::<V>().write_unaligned(vector);
            vector.special()
        };
        if special != 0 {
            return clean + special.trailing_zeros() as usize;
        }
        clean += size_of::<V>();
    }
    clean
}

trait Vector: Copy {
    /// A bit for each quote, backslash or byte below 0x20.
    ///
    /// # Safety
    /// The processor has this kind of vector.
    unsafe fn special(self) -> u32;
}

// Flipping bit 1 swaps the quote with the space and keeps the control bytes among themselves, so
// one comparison finds both: they are then the bytes up to 0x20.
impl Vector for __m128i {
    #[inline(always)]
    unsafe fn special(self) -> u32 {
        // SAFETY: every x86-64 processor has SSE2.
        unsafe {
            let flipped = _mm_xor_si128(self, _mm_set1_epi8(2));
            let low = _mm_cmpeq_epi8(_mm_min_epu8(flipped, _mm_set1_epi8(0x20)), flipped);
            let backslash = _mm_cmpeq_epi8(self, _mm_set1_epi8(b'\\' as i8));
            _mm_movemask_epi8(_mm_or_si128(low, backslash)) as u32
        }
    }
}

impl Vector for __m256i {
    #[inline(always)]
    unsafe fn special(self) -> u32 {
        // SAFETY: the caller vouches for AVX2.
        unsafe {
            let flipped = _mm256_xor_si256(self, _mm256_set1_epi8(2));
            let low = _mm256_cmpeq_epi8(_mm256_min_epu8(flipped, _mm256_set1_epi8(0x20)), flipped);
            let backslash = _mm256_cmpeq_epi8(self, _mm256_set1_epi8(b'\\' as i8));
            _mm256_movemask_epi8(_mm256_or_si256(low, backslash)) as u32
        }
    }
}

#[cfg(test)]
mod tests;
