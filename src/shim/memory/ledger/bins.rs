//! Lists by length, sixteen to each doubling. Only their heads are here: the records hold the links.

/// No length is shorter.
pub const LEAST_BYTES: usize = 4096;

const BINS_A_DOUBLING: usize = 16;
const BINS: usize = 7 * 64;

#[inline(always)]
pub fn bin_of(bytes: usize) -> usize {
    let doubling = (bytes | LEAST_BYTES).ilog2() as usize;
    let step = (bytes >> (doubling - 4)) % BINS_A_DOUBLING;
    ((doubling - LEAST_BYTES.ilog2() as usize) * BINS_A_DOUBLING + step).min(BINS - 1)
}

/// The first length of a bin that is at least `bytes`.
#[inline(always)]
pub fn round_up(bytes: usize) -> usize {
    let step = 1 << ((bytes | LEAST_BYTES).ilog2() - 4);
    (bytes + step - 1) & !(step - 1)
}

pub struct Bins {
    heads: [u32; BINS],
    /// A bit for each bin that has a head.
    filled: [u64; BINS / 64],
}

impl Bins {
    pub const EMPTY: Self = Self { heads: [0; _], filled: [0; _] };

    /// Zero is none.
    #[inline(always)]
    pub fn head(&self, bin: usize) -> usize {
        self.heads[bin.min(BINS - 1)] as usize
    }

    #[inline(always)]
    pub fn set_head(&mut self, bin: usize, id: usize) {
        let (word, bit) = (&mut self.filled[bin.min(BINS - 1) / 64], bin % 64);
        *word = *word & !(1 << bit) | u64::from(id != 0) << bit;
        self.heads[bin.min(BINS - 1)] = id as u32;
    }

    #[inline(always)]
    pub fn first_filled(&self, from: usize) -> Option<usize> {
        self.filled.iter().enumerate().skip(from / 64).find_map(|(word, &bins)| {
            let bins = if word == from / 64 { bins & u64::MAX << (from % 64) } else { bins };
            (bins != 0).then(|| 64 * word + bins.trailing_zeros() as usize)
        })
    }
}
