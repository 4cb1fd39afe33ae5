//! Debian's PostgreSQL services. They start through pg_ctlcluster, which lets no variable through.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::owned_file::OwnedFile;
use super::script;
use super::variables::Variable;
use crate::runner::base::failure::usage;

pub struct Cluster {
    version: String,
}

impl Cluster {
    /// Reads `pg_ctlcluster [OPTIONS] VERSION-NAME ACTION`, or the same with a space for the dash.
    pub fn started_by(command: &[OsString]) -> Result<Option<Self>> {
        if command.first().and_then(|program| Path::new(program).file_name())
            != Some("pg_ctlcluster".as_ref())
        {
            return Ok(None);
        }
        let mut words = command.iter().filter_map(|word| word.to_str());
        let cluster = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        let Some(version) = cluster.and_then(|word| word.split(['-', '/']).next()) else {
            return Err(usage("name one cluster's service, such as postgresql@15-main"));
        };
        let cluster = Self { version: version.into() };
        ensure!(Path::new(&cluster.server()[0]).is_file(), "PostgreSQL {version} is not installed");
        Ok(Some(cluster))
    }

    pub fn server(&self) -> Vec<OsString> {
        vec![format!("/usr/lib/postgresql/{}/bin/postgres", self.version).into()]
    }

    /// The path of a script in `folder` that starts the server with these variables.
    pub fn wrapper(&self, variables: &[Variable], folder: &Path, write: bool) -> Result<PathBuf> {
        let text = script::wrapper(variables, &self.server())?;
        // Named by its content, so that printing a drop-in never changes what a written one starts.
        let hash = &blake3::hash(text.as_bytes()).to_hex()[..8];
        let path = folder.join(format!("postgres-{}-{hash}", self.version));
        if write {
            OwnedFile::claim(&path)?.write(&text, 0o755)?;
        }
        Ok(path)
    }
}
