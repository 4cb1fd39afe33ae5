//! A web server's log.

use std::fmt::Write;

use fastrand::Rng;

const SECTIONS: &[&str] = &["books", "authors", "images", "reviews", "search", "static"];
const STATUSES: &[u32] = &[200, 200, 200, 200, 301, 304, 404];

/// At least `bytes` of lines in order of time, the same for the same seed.
pub fn lines(bytes: usize, seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let (mut text, mut milliseconds) = (String::new(), 1_700_000_000_000_u64);
    while text.len() < bytes {
        milliseconds += random.u64(..200);
        let client = std::net::Ipv4Addr::from(10 << 24 | random.u32(..1 << 18));
        let section = SECTIONS[random.usize(..SECTIONS.len())];
        let status = STATUSES[random.usize(..STATUSES.len())];
        let (page, size) = (random.u32(..100_000), random.u32(200..90_000));
        let _ = writeln!(
            text,
            "{client} [{milliseconds}] \"GET /{section}/{page} HTTP/1.1\" {status} {size}"
        );
    }
    text
}
