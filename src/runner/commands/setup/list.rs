//! `mishim setup list`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use regex_lite::Regex;

use super::owned_file::{self, Origin};
use super::{docker, places, systemd};
use crate::protocol::settings::Settings;
use crate::runner::base::output::{self, printable};
use crate::runner::preload::{PRELOAD_VARIABLE, embedded_library};

/// A folder of links to what was written, since `-o` can name any place.
fn links() -> Result<PathBuf> {
    Ok(places::configuration()?.join("mishim/written"))
}

fn link_to(file: &Path) -> Result<PathBuf> {
    Ok(links()?.join(&blake3::hash(file.as_os_str().as_encoded_bytes()).to_hex()[..16]))
}

/// A failure only keeps the file out of the list.
pub fn remember(file: &Path) {
    if let (Ok(folder), Ok(link)) = (links(), link_to(file)) {
        let _ = fs::create_dir_all(folder).and_then(|()| std::os::unix::fs::symlink(file, link));
    }
}

pub fn forget(file: &Path) {
    let _ = link_to(file).map(fs::remove_file);
}

pub fn show() -> Result<()> {
    let mut text = String::new();
    let mut needs_update = false;
    for file in possible_files() {
        let edited = match owned_file::origin(&file) {
            Origin::Foreign => continue,
            Origin::Edited => " (edited since)",
            Origin::Ours => "",
        };
        let state = match library_of(&file) {
            None => "uses no library".into(),
            Some(library) => {
                let state = match fs::read(&library) {
                    Ok(found) if found == embedded_library(&Settings::DEFAULT).content => "current",
                    Ok(_) => "outdated: from another version of mishim",
                    Err(_) => "missing",
                };
                needs_update |= state != "current";
                format!("{} is {state}", library.display())
            }
        };
        text +=
            &format!("{}{edited}\n  {}\n", printable(&file.to_string_lossy()), printable(&state));
    }
    if text.is_empty() {
        text += "setup has written nothing that is still there.\n";
    } else if needs_update {
        text += "\nTo update a library, repeat the setup command that wrote its file.\n";
    }
    output::print(text)
}

fn possible_files() -> BTreeSet<PathBuf> {
    let inside = |folder: Result<PathBuf>| {
        let entries = folder.ok().and_then(|folder| fs::read_dir(folder).ok());
        entries.into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let units = [false, true].into_iter().flat_map(|is_users| inside(places::units(is_users)));
    let programs = inside(places::programs()).chain(inside(Ok("/usr/local/bin".into())));
    let linked = inside(links()).filter_map(|link| link.read_link().ok());
    let single = [places::exports().ok(), std::path::absolute(docker::USUAL_FILE).ok()];
    let all = units.map(|folder| folder.join(systemd::DROP_IN)).chain(programs).chain(linked);
    all.chain(single.into_iter().flatten()).filter(|file| file.is_file()).collect()
}

/// The library that one of our files refers to.
fn library_of(file: &Path) -> Option<PathBuf> {
    let name = embedded_library(&Settings::DEFAULT).file_name;
    let text = owned_file::text_of(file);
    if text.contains(&format!("COPY [\"{}/\"", docker::STAGE)) {
        return Some(file.with_file_name(docker::STAGE).join(name));
    }
    // A folder to preload from has no space or colon. PostgreSQL's wrapper lies in that folder too.
    let pattern = format!(r#"(?:{PRELOAD_VARIABLE}='?|-p ")(/[^\s:]*)/(?:libmishim|postgres-\d)"#);
    let folder = Regex::new(&pattern).expect("it is valid").captures(&text)?[1].to_owned();
    let folder = match text.contains("\n[Service]") {
        true => folder.replace("%%", "%").replace("\\\"", "\"").replace("\\\\", "\\"),
        false => folder.replace(r"'\''", "'"),
    };
    Some(Path::new(&folder).join(name))
}
