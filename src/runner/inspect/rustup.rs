//! rustup's proxies, which stand between `rustc` or `cargo` and the toolchain's own programs.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::runner::os;
use crate::runner::preload::Environment;

/// The tool that `file` hands over to, if it is a proxy and its toolchain is installed.
pub fn proxied_tool(
    file: &Path,
    arguments: &[OsString],
    environment: &Environment,
) -> Option<PathBuf> {
    let tool = file.file_name()?.to_str().filter(|&name| name != "rustup")?;
    ["rust", "cargo", "clippy"].iter().find(|start| tool.starts_with(*start))?;
    let identity = |path: &Path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    if identity(file)? != identity(&file.with_file_name("rustup"))? {
        return None;
    }
    let home = match environment.get("RUSTUP_HOME") {
        Some(home) => PathBuf::from(home),
        None => Path::new(&environment.get("HOME")?).join(".rustup"),
    };
    let named = arguments.first().and_then(|first| Some(first.to_str()?.strip_prefix('+')?.into()));
    let toolchain = named
        .or_else(|| environment.get("RUSTUP_TOOLCHAIN")?.into_string().ok())
        .or_else(|| configured_toolchain(&home))?;
    let with_host = format!("{toolchain}-{}-{}", std::env::consts::ARCH, os::RUST_PLATFORM);
    let tools = [toolchain, with_host]
        .map(|name| home.join("toolchains").join(name).join("bin").join(tool));
    tools.into_iter().find(|tool| tool.is_file())
}

/// The nearest folder's override or toolchain file, or else the default.
fn configured_toolchain(home: &Path) -> Option<String> {
    let settings: Table = fs::read_to_string(home.join("settings.toml")).ok()?.parse().ok()?;
    let text = |value: Option<&Value>| Some(value?.as_str()?.to_owned());
    let chosen_for = |folder: &Path| {
        let overridden = settings.get("overrides").and_then(|all| all.get(folder.to_str()?));
        text(overridden).or_else(|| {
            let names = ["rust-toolchain", "rust-toolchain.toml"];
            let file = names.iter().find_map(|name| fs::read_to_string(folder.join(name)).ok())?;
            match file.parse::<Table>() {
                Ok(table) => text(table.get("toolchain")?.get("channel")),
                Err(_) => Some(file.trim().to_owned()),
            }
        })
    };
    let here = std::env::current_dir().ok()?;
    here.ancestors().find_map(chosen_for).or_else(|| text(settings.get("default_toolchain")))
}
