//! Debug files from the servers in `DEBUGINFOD_URLS`, kept in the cache that gdb uses too.
//!
//! curl fetches them. It brings TLS, proxies and the system's certificates, at no cost in the build.

use std::collections::HashSet;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs, ptr};

use anyhow::{Context, Result, anyhow, bail};

use super::binary::Binary;
use crate::runner::base::output::{self, printable};

/// An empty file in the cache says that no server had the real one. It is believed for so long.
const MISS_LASTS: Duration = Duration::from_secs(600);
/// How many seconds a server may take to answer, unless `DEBUGINFOD_TIMEOUT` says.
const PATIENCE: u32 = 90;

pub struct Debuginfod {
    servers: Vec<String>,
    cache: PathBuf,
    may_download: bool,
    /// The servers that failed, and are not asked again. Holding it also makes downloads take turns.
    failed: Mutex<HashSet<String>>,
}

impl Debuginfod {
    /// None unless the user has named a server.
    pub fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let urls = urls.split_whitespace().filter(|word| !word.starts_with("ima:"));
        let servers: Vec<_> = urls.map(|url| url.trim_end_matches('/').to_owned()).collect();
        let folder = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let caches = || folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = folder("DEBUGINFOD_CACHE_PATH")
            .or_else(|| Some(caches()?.join("debuginfod_client")))?;
        let failed = Mutex::default();
        (!servers.is_empty()).then_some(Self { servers, cache, may_download: false, failed })
    }

    pub fn allow_downloads(&mut self) {
        self.may_download = true;
    }

    pub fn debug_file(&self, name: &str, build_id: &str) -> Option<Binary> {
        // It comes from a file, and goes into a path and a URL.
        if build_id.is_empty() || !build_id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return None;
        }
        let path = self.cache.join(build_id).join("debuginfo");
        let is_recent_miss = fs::metadata(&path).is_ok_and(|found| {
            let age = found.modified().ok().and_then(|time| time.elapsed().ok());
            found.len() == 0 && age.is_some_and(|age| age < MISS_LASTS)
        });
        Binary::open(&path, build_id).or_else(|| {
            (self.may_download && !is_recent_miss).then(|| self.download(name, build_id, &path));
            Binary::open(&path, build_id)
        })
    }

    fn download(&self, name: &str, build_id: &str, path: &Path) {
        let mut failed = self.failed.lock().unwrap_or_else(PoisonError::into_inner);
        let name = printable(name);
        for server in &self.servers {
            if failed.contains(server) {
                continue;
            }
            match fetch(&format!("{server}/buildid/{build_id}/debuginfo"), build_id, path) {
                Ok(true) => return output::warn(format!("downloaded the debug file of {name}")),
                Ok(false) => {}
                Err(error) => {
                    let error = printable(&format!("{error:#}"));
                    output::warn(format!("DEBUGINFOD_URLS: no debug file for {name}: {error}"));
                    failed.insert(server.clone());
                }
            }
        }
        if failed.is_empty() {
            let _ = fs::write(path, "");
        }
    }
}

/// False if the server does not have it.
fn fetch(url: &str, build_id: &str, path: &Path) -> Result<bool> {
    let folder = path.parent().context("the cache has no folder")?;
    let file = (fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder)))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    let patience = env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
    let patience = patience.unwrap_or(PATIENCE).to_string();
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--fail", "--location", "--globoff"])
        .args(["--proto", "=http,https,file", "--write-out", "%{http_code}"])
        .args(["--connect-timeout", &patience, "--speed-time", &patience, "--speed-limit", "1000"])
        .args(["--url", url, "--output"])
        .arg(file.path())
        .stdin(Stdio::null());
    // The runner blocks signals while it saves a profile, and Ctrl-C must still end a download.
    // SAFETY: zeros are an empty set, and sigprocmask may be called between fork and exec.
    unsafe {
        curl.pre_exec(|| {
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), ptr::null_mut());
            Ok(())
        })
    };
    let answer = curl.output().context("cannot run curl")?;
    const NO_SUCH_FILE: i32 = 37;
    if answer.stdout == b"404" || answer.status.code() == Some(NO_SUCH_FILE) {
        return Ok(false);
    } else if answer.status.signal().is_some() {
        bail!("the download was interrupted");
    } else if !answer.status.success() {
        bail!("{}", String::from_utf8_lossy(&answer.stderr).trim());
    }
    Binary::open(file.path(), build_id).ok_or(anyhow!("the server sent some other file"))?;
    file.persist(path)?;
    Ok(true)
}
