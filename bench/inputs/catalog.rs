//! A bookshop's catalogue as XML.

use std::fmt::Write;

use fastrand::Rng;

/// A document of at least `bytes`, the same for the same seed.
pub fn document(bytes: usize, seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let mut text = String::from("<?xml version=\"1.0\"?>\n<catalog>\n");
    while text.len() < bytes {
        let (id, year, price) = (random.u32(..), random.u32(1900..2025), random.u32(3..80));
        let [title, author, summary] = [4, 2, 16].map(|count| words(count, &mut random));
        let _ = writeln!(
            text,
            "  <book id=\"b{id:08x}\" year=\"{year}\">\n    <title>{title}</title>\n    \
             <author>{author}</author>\n    <price currency=\"EUR\">{price}</price>\n    \
             <summary>{summary}</summary>\n  </book>"
        );
    }
    text + "</catalog>\n"
}

fn words(count: usize, random: &mut Rng) -> String {
    let mut word = |_| (0..random.u32(2..10)).map(|_| random.lowercase()).collect::<String>();
    (0..count).map(&mut word).collect::<Vec<_>>().join(" ")
}
