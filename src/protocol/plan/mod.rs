//! Patch plans: where a library calls through its PLT or GOT. The runner writes them, one file for
//! each build ID, and the shim applies them.
//!
//! A file is a header, the routes, the sites of each route in turn, and the runs of pages that hold
//! sites. Numbers are little-endian, and addresses are relative to the library's load address.

pub mod cost;
pub mod server;
pub mod x86;

/// Names the folder of plans.
pub const FOLDER_VARIABLE: &str = "MISHIM_PLAN_DIR";
/// Follows the build ID, in hexadecimal, in a plan's name. It changes with the format.
pub const PLAN_SUFFIX: &str = ".plan1";
/// The same for the link by which the shim points the runner at a library that needs a plan.
pub const WANTED_SUFFIX: &str = ".wanted";
/// The same for the link that counts an executable's latest runs that were too brief to gain.
pub const BRIEF_SUFFIX: &str = ".brief";
pub const MAX_BUILD_ID_BYTES: usize = 64;
pub const PAGE_BYTES: usize = 4096;
pub const HEADER_BYTES: usize = 48;

const MAGIC: u64 = u64::from_le_bytes(*b"mishimP2");
/// The checksum covers all that follows itself.
const CHECKED_FROM: usize = 16;
const ROUTE_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub routes: u32,
    pub sites: u32,
    pub runs: u32,
    /// Pages that hold a site.
    pub pages: u32,
    /// Sites that call a function which the library itself defines.
    pub own_sites: u32,
}

impl Header {
    /// Reads the start of a plan, if it is in this format and for this build.
    pub fn read(file: &[u8], build_id: &[u8]) -> Option<Self> {
        let (magic, rest) = file.split_first_chunk()?;
        let (identity, rest) = rest.get(8..)?.split_first_chunk()?;
        let [routes, sites, runs, pages, own_sites, _] = words(rest.first_chunk::<24>()?);
        let ours = *magic == MAGIC.to_le_bytes() && *identity == checksum(build_id).to_le_bytes();
        ours.then_some(Self { routes, sites, runs, pages, own_sites })
    }

    pub fn file_bytes(&self) -> usize {
        let [routes, sites, runs] = [self.routes, self.sites, self.runs].map(|n| n as usize);
        HEADER_BYTES + routes * ROUTE_BYTES + sites * 4 + runs * 8
    }
}

/// One way out of the library's code: a GOT slot, and the PLT stub that jumps through it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub slot: u32,
    /// Zero if the sites use the slot themselves, as under `-fno-plt`.
    pub stub: u32,
    /// Where the slot points until lazy binding fills it in; zero if it is never lazy.
    pub unbound: u32,
    /// The index of a lazy slot's entry in `DT_JMPREL`.
    pub relocation: u32,
    pub sites: u32,
    /// The library's own function of that name, or zero. Another may be interposed.
    pub definition: u32,
    /// Holds only if the slot is bound to `definition`.
    pub shortcut: Shortcut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shortcut {
    #[default]
    None,
    /// The function is so small that it can stand in the place of a call to it.
    Inline(x86::Body),
    /// The function only jumps along the route with this index.
    Forward(u32),
}

impl Route {
    fn read(entry: &[u8; ROUTE_BYTES]) -> Self {
        let [slot, stub, unbound, relocation, sites, definition, _, forward] = words(entry);
        let shortcut = match *entry {
            [.., 1, len, a, b, c, d, e, _] => {
                Shortcut::Inline(x86::Body::new([a, b, c, d, e], len))
            }
            [.., 2, _, _, _, _, _, _, _] => Shortcut::Forward(forward),
            _ => Shortcut::None,
        };
        Self { slot, stub, unbound, relocation, sites, definition, shortcut }
    }

    fn write(&self, file: &mut impl Extend<u8>) {
        let Self { slot, stub, unbound, relocation, sites, definition, shortcut } = *self;
        write_words(file, &[slot, stub, unbound, relocation, sites, definition]);
        match shortcut {
            Shortcut::None => write_words(file, &[0, 0]),
            Shortcut::Inline(body) => {
                file.extend([1, body.len()].into_iter().chain(body.padded()).chain([0]));
            }
            Shortcut::Forward(route) => write_words(file, &[2, route]),
        }
    }
}

/// Consecutive pages that hold sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub address: u32,
    pub pages: u32,
}

/// A plan that is whole. Whether it fits the code in memory is still to be checked.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub header: Header,
    routes: &'a [[u8; ROUTE_BYTES]],
    sites: &'a [[u8; 4]],
    runs: &'a [[u8; 8]],
}

impl<'a> Plan<'a> {
    pub fn read(file: &'a [u8], build_id: &[u8]) -> Option<Self> {
        let header = Header::read(file, build_id)?;
        let (start, checked) = file.split_first_chunk::<CHECKED_FROM>()?;
        if file.len() != header.file_bytes() || start[8..] != checksum(checked).to_le_bytes() {
            return None;
        }
        let body = file.get(HEADER_BYTES..)?;
        let (routes, rest) = body.split_at_checked(header.routes as usize * ROUTE_BYTES)?;
        let (sites, runs) = rest.split_at_checked(header.sites as usize * 4)?;
        let (routes, sites, runs) = (routes.as_chunks().0, sites.as_chunks().0, runs.as_chunks().0);
        Some(Self { header, routes, sites, runs })
    }

    pub fn route(&self, index: u32) -> Option<Route> {
        self.routes.get(index as usize).map(Route::read)
    }

    /// Each route, with the addresses of the instructions that take it.
    pub fn routes(&self) -> impl Iterator<Item = (Route, impl Iterator<Item = u32> + use<'a>)> {
        let mut rest = self.sites;
        self.routes.iter().map(Route::read).map_while(move |route| {
            let sites = rest.split_off(..route.sites as usize)?;
            Some((route, sites.iter().copied().map(u32::from_le_bytes)))
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.runs.iter().map(words).map(|[address, pages]| Run { address, pages })
    }
}

/// The parts of a plan, ready to be written.
#[derive(Default)]
pub struct Draft<'a> {
    pub routes: &'a [Route],
    pub sites: &'a [u32],
    pub runs: &'a [Run],
}

impl Draft<'_> {
    pub fn encode<File: Default + Extend<u8> + AsMut<[u8]>>(&self, build_id: &[u8]) -> File {
        let own = self.routes.iter().filter(|route| route.definition != 0);
        let mut file = File::default();
        file.extend([MAGIC, 0, checksum(build_id)].into_iter().flat_map(u64::to_le_bytes));
        let counts = [self.routes.len(), self.sites.len(), self.runs.len()];
        write_words(&mut file, &counts.map(|count| count as u32));
        let pages = self.runs.iter().map(|run| run.pages).sum();
        write_words(&mut file, &[pages, own.map(|route| route.sites).sum(), 0]);
        self.routes.iter().for_each(|route| route.write(&mut file));
        write_words(&mut file, self.sites);
        self.runs.iter().for_each(|run| write_words(&mut file, &[run.address, run.pages]));
        let (start, checked) = file.as_mut().split_at_mut(CHECKED_FROM);
        start[8..].copy_from_slice(&checksum(checked).to_le_bytes());
        file
    }
}

/// Two lower-case digits for each byte.
pub fn hexadecimal(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let digit = |value: u8| b"0123456789abcdef"[usize::from(value & 15)];
    bytes.iter().flat_map(move |byte| [digit(byte >> 4), digit(*byte)])
}

fn words<const BYTES: usize, const WORDS: usize>(bytes: &[u8; BYTES]) -> [u32; WORDS] {
    const { assert!(BYTES == WORDS * 4) };
    core::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]))
}

fn write_words(file: &mut impl Extend<u8>, words: &[u32]) {
    file.extend(words.iter().copied().flat_map(u32::to_le_bytes));
}

/// Finds accidents, not attacks. Each step is one-to-one, so damage to a single word always shows.
fn checksum(bytes: &[u8]) -> u64 {
    let mix =
        |sum: u64, word: u64| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().copied().map(u64::from_le_bytes);
    words.chain(rest.iter().copied().map(u64::from)).fold(bytes.len() as u64, mix)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUILD_ID: &[u8] = b"twenty bytes of a id";

    fn routes() -> [Route; 3] {
        let plain = Route { slot: 0x4000, stub: 0x1020, sites: 1, ..Route::default() };
        let inline = Shortcut::Inline(x86::Body::new([0x89, 0xf8, 0, 0, 0], 2));
        [
            Route { unbound: 0x1026, relocation: 7, ..plain },
            Route { definition: 0x1200, sites: 2, shortcut: inline, ..plain },
            Route { definition: 0x1300, shortcut: Shortcut::Forward(1), ..plain },
        ]
    }

    fn file() -> Vec<u8> {
        let runs = [Run { address: 0x1000, pages: 2 }];
        Draft { routes: &routes(), sites: &[10, 20, 30, 40], runs: &runs }.encode(BUILD_ID)
    }

    #[test]
    fn a_plan_reads_back_as_written() {
        let file = file();
        let plan = Plan::read(&file, BUILD_ID).unwrap();
        assert_eq!(plan.header, Header { routes: 3, sites: 4, runs: 1, pages: 2, own_sites: 3 });
        let (read, sites): (Vec<_>, Vec<_>) =
            plan.routes().map(|(route, sites)| (route, Vec::from_iter(sites))).unzip();
        assert_eq!(read, routes());
        assert_eq!(sites, [vec![10], vec![20, 30], vec![40]]);
        assert!(plan.runs().eq([Run { address: 0x1000, pages: 2 }]));
    }

    #[test]
    fn any_flipped_bit_or_wrong_length_is_noticed() {
        let whole = file();
        for bit in 0..whole.len() * 8 {
            let mut damaged = whole.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Plan::read(&damaged, BUILD_ID).is_none(), "bit {bit}");
            assert!(Plan::read(&whole[..bit / 8], BUILD_ID).is_none());
        }
        assert!(Plan::read(&[&whole[..], &[0]].concat(), BUILD_ID).is_none());
    }

    #[test]
    fn a_plan_for_another_build_is_refused() {
        assert!(Plan::read(&file(), b"another build").is_none());
    }
}
