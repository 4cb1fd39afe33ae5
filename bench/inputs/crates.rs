//! Published sources, fetched by Cargo from the registry that the user has set up.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::harness::work_dir::{WorkDir, output_of};

#[derive(Clone, Copy)]
pub struct Crate {
    pub name: &'static str,
    pub version: &'static str,
}

pub const MIMALLOC: Crate = Crate { name: "libmimalloc-sys", version: "3.7.3" };
pub const SNMALLOC: Crate = Crate { name: "snmalloc-sys", version: "0.7.6" };
pub const JQ: Crate = Crate { name: "jq-src", version: "0.4.1" };
/// Real, small, and without dependencies, so that many rounds of it take little time.
pub const SEMVER: Crate = Crate { name: "semver", version: "1.0.28" };
pub const REGEX_SYNTAX: Crate = Crate { name: "regex-syntax", version: "0.8.12" };

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: String,
}

/// Copies the crate's files into a folder of its name.
pub fn unpack(work: &WorkDir, wanted: Crate) -> Result<()> {
    work.cached(wanted.name, wanted.version, || {
        let manifest = fetch(work, wanted)?;
        let _ = fs::remove_dir_all(work.path(wanted.name));
        copy_tree(Path::new(&manifest).parent().context("no folder")?, &work.path(wanted.name))
    })
}

/// Unpacks a crate that builds without others, and drops its optional and test dependencies,
/// which Cargo would look up on the network.
pub fn unpack_alone(work: &WorkDir, wanted: Crate) -> Result<()> {
    unpack(work, wanted)?;
    let file = format!("{}/Cargo.toml", wanted.name);
    let mut manifest: toml::Table = fs::read_to_string(work.path(&file))?.parse()?;
    manifest.retain(|table, _| ["package", "lib", "features", "lints"].contains(&table));
    manifest.insert("workspace".into(), toml::Table::new().into());
    let features = manifest.get_mut("features").and_then(toml::Value::as_table_mut);
    for (_, needs) in features.into_iter().flatten() {
        if needs.to_string().contains("dep:") {
            *needs = toml::Value::Array(Vec::new());
        }
    }
    let _ = fs::remove_file(work.path(wanted.name).join("Cargo.lock"));
    work.write(&file, manifest.to_string())
}

/// Returns the path of the crate's manifest in Cargo's own cache.
fn fetch(work: &WorkDir, Crate { name, version }: Crate) -> Result<String> {
    let manifest = format!(
        "[package]\nname = \"fetch\"\nedition = \"2021\"\n[lib]\npath = \"none.rs\"\n\
         [workspace]\n[dependencies]\n{name} = \"={version}\"\n"
    );
    work.write("fetch/Cargo.toml", manifest)?;
    let metadata = |flags: &[&str]| {
        // Unlike measured commands, this one needs the user's proxy and registry variables.
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or(OsString::from("cargo")));
        cargo.args(["metadata", "--format-version=1", "--manifest-path"]);
        output_of(cargo.arg(work.path("fetch/Cargo.toml")).args(flags))
    };
    let json = metadata(&["--offline"]).or_else(|_| metadata(&[]))?;
    let mut packages = serde_json::from_str::<Metadata>(&json)?.packages.into_iter();
    let found = packages.find(|package| package.name == name);
    Ok(found.with_context(|| format!("Cargo did not list {name}"))?.manifest_path)
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &to.join(entry.file_name()))?;
        } else {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}
