//! Giving names to addresses, from binaries, debug files and perf maps.

mod binary;
mod cython;
mod debug_files;
mod debuginfod;
mod dwarf;
mod go_table;
pub mod kept;
mod names;
mod nesting;
mod perf_map;
mod sections;
mod tables;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::thread;

use object::Object;

use self::binary::Binary;
use self::debug_files::Search;
use self::debuginfod::Debuginfod;
use super::code::Interner;
use super::{Code, CodeBuilder, Frame, Function, Module, Naming, Place};

/// The name of a frame in no module, such as one in generated code.
pub const UNKNOWN: &str = "[unknown]";
const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The functions at one address with their lines, innermost first.
type Chain = Vec<(Function, u32)>;

/// What is known of one module.
#[derive(Default)]
struct Findings {
    naming: Naming,
    chains: HashMap<u64, Chain>,
}

/// Keep one to name many profiles: it remembers what it has looked up.
pub struct Symbolizer {
    search: Search,
    /// By path and build ID.
    known: HashMap<(String, String), Findings>,
}

impl Default for Symbolizer {
    fn default() -> Self {
        Self::with_debug_folders(Vec::new())
    }
}

impl Symbolizer {
    /// Searches these folders for debug files, and then the system's.
    pub fn with_debug_folders(mut debug_folders: Vec<PathBuf>) -> Self {
        debug_folders.push(SYSTEM_DEBUG_FOLDER.into());
        let search = Search { folders: debug_folders, debuginfod: Debuginfod::from_environment() };
        Self { search, known: HashMap::new() }
    }

    /// Improves names from the servers in `DEBUGINFOD_URLS`, if it is set. That can take minutes, so
    /// the other methods use only what they have already sent.
    pub fn ask_servers(mut self, code: &mut Code) {
        if let Some(debuginfod) = &mut self.search.debuginfod {
            debuginfod.allow_downloads();
            self.known.clear();
            self.name_frames(code);
        }
    }

    pub fn symbolize(&mut self, stacks: CodeBuilder) -> Code {
        let mut code = stacks.finish();
        self.name_frames(&mut code);
        code
    }

    /// Names the frames that have no name yet, and those for which there is now a better source.
    pub fn name_frames(&mut self, code: &mut Code) {
        self.look_up(code);
        let mut functions = Interner::default();
        for frame in &mut code.frames {
            let module = frame.module.map(|id| &code.modules[id as usize]);
            let chain = match module.and_then(|module| self.better_chain(module, frame)) {
                Some(chain) => chain.clone(),
                None if frame.places.is_empty() => vec![(Function::named(UNKNOWN), 0)],
                None => (frame.places.iter())
                    .map(|place| (code.functions[place.function as usize].clone(), place.line))
                    .collect(),
            };
            let place = |(function, line)| Place { function: functions.intern(function), line };
            frame.places = chain.into_iter().map(place).collect();
        }
        code.functions = functions.into_values();
        for module in &mut code.modules {
            let found = self.known.get(&key(module)).map(|findings| findings.naming);
            module.naming = module.naming.max(found.unwrap_or_default());
        }
    }

    fn better_chain(&self, module: &Module, frame: &Frame) -> Option<&Chain> {
        let findings = self.known.get(&key(module))?;
        let better = frame.places.is_empty() || findings.naming > module.naming;
        findings.chains.get(&frame.address).filter(|_| better)
    }

    fn look_up(&mut self, code: &Code) {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        for frame in &code.frames {
            let Some(id) = frame.module else { continue };
            // Without a build ID, nothing shows later that a file is still the one that ran.
            let Module { build_id, naming, .. } = &code.modules[id as usize];
            if frame.places.is_empty() || (!build_id.is_empty() && *naming < Naming::DebugInfo) {
                wanted.entry(id).or_default().insert(frame.address);
            }
        }
        let unknown = |(id, addresses): (u32, BTreeSet<u64>)| {
            let module = &code.modules[id as usize];
            let known = self.known.get(&key(module));
            // A list of generated code grows.
            let is_final = |chain: &Chain| !module.is_perf_map() || chain[0].0.name != UNKNOWN;
            let is_new =
                |address: &u64| !known.and_then(|it| it.chains.get(address)).is_some_and(is_final);
            let addresses: Vec<_> = addresses.into_iter().filter(is_new).collect();
            (!addresses.is_empty()).then_some((module, addresses))
        };
        let jobs: Vec<_> = wanted.into_iter().filter_map(unknown).collect();
        let found = in_parallel(&jobs, |(module, at)| examine(module, at, &self.search));
        for ((module, _), found) in jobs.iter().zip(found) {
            let findings = self.known.entry(key(module)).or_default();
            findings.naming = found.naming;
            findings.chains.extend(found.chains);
        }
    }
}

/// Every profile has frames in libc, whose debug file takes longer to decompress than all else takes
/// to name. So that is done on another thread, while the program runs.
pub fn read_ahead(module: Module) {
    if module.file_name().starts_with("libc.so") && sections::keep(&module.build_id) {
        let read = move || examine(&module, &[], &Symbolizer::default().search);
        drop(thread::Builder::new().spawn(read));
    }
}

fn key(module: &Module) -> (String, String) {
    (module.path.clone(), module.build_id.clone())
}

/// `addresses` are in order.
fn examine(module: &Module, addresses: &[u64], search: &Search) -> Findings {
    if module.is_perf_map() {
        return perf_map::examine(module, addresses);
    }
    let binary = Binary::of(module);
    let separate = debug_files::find(module, binary.as_ref(), search);
    let exports = kept::exports(module);
    let binaries: Vec<_> = separate.iter().chain(&binary).collect();
    let files: Vec<_> = binaries.iter().filter_map(|binary| binary.parse()).collect();

    let with_dwarf = binaries.iter().find(|binary| binary.has_dwarf());
    let from_dwarf = with_dwarf.and_then(|binary| {
        let shared = debug_files::find_supplement(binary, search);
        let shared = shared.as_ref().and_then(Binary::parse);
        dwarf::chains(&binary.parse()?, shared.as_ref(), addresses)
    });
    let naming = match &from_dwarf {
        Some(_) => Naming::DebugInfo,
        None if files.iter().any(|file| file.symbol_table().is_some()) => Naming::Symbols,
        None if !files.is_empty() || !exports.is_empty() => Naming::Exports,
        None => Naming::Nothing,
    };

    let mut from_dwarf = from_dwarf.unwrap_or_default();
    let complete = |(&address, holder): (&u64, tables::Holder)| {
        let mut chain = from_dwarf.remove(&address).unwrap_or_else(|| vec![Default::default()]);
        if let Some((outermost, _)) = chain.last_mut() {
            name_outermost(outermost, &holder, module, address);
        }
        (address, chain)
    };
    let mut holders = tables::holders(&files, addresses);
    for export in exports.iter() {
        for holder in &mut holders[within(addresses, export.code.start, export.code.end)] {
            holder.symbol.get_or_insert(&export.name);
        }
    }
    Findings { naming, chains: addresses.iter().zip(holders).map(complete).collect() }
}

/// A symbol beats DWARF, which has glibc's internal aliases and leaves static C++ unqualified.
fn name_outermost(function: &mut Function, holder: &tables::Holder, module: &Module, address: u64) {
    if let Some(symbol) = holder.symbol {
        *function =
            Function { file: std::mem::take(&mut function.file), ..names::function(symbol) };
    }
    if function.name.is_empty() {
        function.name = format!("{}+{:#x}", module.file_name(), holder.start.unwrap_or(address));
    }
}

/// Maps on a few threads, or on this one if no other can be started.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    const AT_ONCE: usize = 16;
    let work = &work;
    let batch = |items: &[T]| {
        thread::scope(|scope| {
            let start =
                |item| (item, thread::Builder::new().spawn_scoped(scope, move || work(item)));
            let started: Vec<_> = items.iter().map(start).collect();
            let results = started.into_iter().map(|(item, thread)| match thread {
                Ok(thread) => {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                }
                Err(_) => work(item),
            });
            results.collect::<Vec<_>>()
        })
    };
    items.chunks(AT_ONCE).flat_map(batch).collect()
}

/// The indices of those of the ordered `addresses` that lie in `start..end`.
fn within(addresses: &[u64], start: u64, end: u64) -> std::ops::Range<usize> {
    // Linkers leave the code that they discard described at address zero.
    if start == 0 {
        return 0..0;
    }
    let first = addresses.partition_point(|&address| address < start);
    first..first + addresses[first..].partition_point(|&address| address < end)
}
