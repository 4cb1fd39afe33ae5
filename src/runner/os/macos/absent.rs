//! What only Linux has. Each item takes the place of Linux's, and refuses by name where a user can
//! ask for it.

use anyhow::Result;

use crate::protocol::session::Obstacle;
use crate::protocol::settings::HugePages;
use crate::runner::failure::usage;

pub fn refusal(name: &str) -> String {
    format!("{name} is not available on macOS")
}

/// Fails unless this system has the option of that name, which only Linux does.
pub fn require(option: &str) -> Result<()> {
    Err(usage(refusal(option)))
}

macro_rules! commands {
    ($($name:ident),*) => {$(
        pub mod $name {
            #[derive(clap::Args)]
            #[command(hide = true, disable_help_flag = true)]
            pub struct Args {
                #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
                _ignored: Vec<std::ffi::OsString>,
            }

            pub fn execute(_: Args) -> anyhow::Result<i32> {
                super::require(concat!("mishim ", stringify!($name))).map(|()| 0)
            }
        }
    )*};
}

commands!(profile, setup, top, tune);

pub mod cpu_list {
    /// macOS cannot pin a process, so no such list exists.
    #[derive(Clone, Copy)]
    pub enum CpuList {}

    impl std::str::FromStr for CpuList {
        type Err = String;

        fn from_str(_: &str) -> Result<Self, String> {
            Err(super::refusal("pinning to processors"))
        }
    }
}

// The settings behind the next three items are refused as they are read.

pub fn huge_page_warning(_: HugePages) -> Option<String> {
    None
}

pub fn huge_page_advice(_: Obstacle, _: HugePages) -> Option<String> {
    None
}

pub mod boost {
    use crate::protocol::boost::{Boost, Boosts};
    use crate::runner::launch::Environment;

    pub struct Note {
        pub boost: Boost,
        pub text: String,
        pub urgent: bool,
    }

    pub fn prepare(_: Boosts, _: &[std::ffi::OsString], _: &mut Environment) -> Vec<Note> {
        Vec::new()
    }
}

// `doctor` asks these about an ELF file.

pub mod libraries {
    use std::path::{Path, PathBuf};

    use crate::runner::launch::Environment;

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
