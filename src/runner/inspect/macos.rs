//! What `doctor` asks about an ELF file, which a Mac cannot answer.

pub mod glibc {
    pub fn too_old(_: &std::path::Path, _: &str) -> Option<crate::runner::inspect::Finding> {
        None
    }
}

pub mod libraries {
    use std::path::{Path, PathBuf};

    use crate::runner::preload::Environment;

    pub struct Libraries {
        pub found: Vec<PathBuf>,
        pub missing: Vec<std::ffi::OsString>,
    }

    pub fn loaded_by(_: &Path, _: &Environment) -> anyhow::Result<Libraries> {
        anyhow::bail!("it is a Linux program, which only mishim on Linux can check")
    }
}

pub mod privileges {
    pub fn finding(_: &std::path::Path) -> Option<crate::runner::inspect::Finding> {
        None
    }
}
