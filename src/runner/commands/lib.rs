//! `mishim lib`.

use std::path::PathBuf;

use anyhow::Result;

use crate::runner::base::output;
use crate::runner::config::Choices;
use crate::runner::preload::{library, link_flags};

#[derive(clap::Args)]
pub struct Args {
    /// Copy the library into this folder, where every user can load it
    #[arg(long, value_name = "DIR")]
    install: Option<PathBuf>,
    /// Print the flags that link a program against the library, in place of its path
    #[arg(long)]
    link_flags: bool,
}

pub fn execute(args: Args) -> Result<i32> {
    // Only the choice of library matters here, and a bad variable is the shim's to warn of.
    let choices = Choices::from_variables().unwrap_or_default();
    let path = match &args.install {
        Some(folder) => library::install(&choices.settings(), folder)?,
        None => library::path(&choices.settings())?,
    };
    if let Some(closed) = args.install.and(library::closed_folder(&path)) {
        let closed = closed.display();
        output::warn(format!(
            "other users cannot enter {closed}; install in a folder such as /usr/local/lib"
        ));
    }
    let mut line = if args.link_flags { link_flags(&path) } else { path.into_os_string() };
    line.push("\n");
    output::print(line.as_encoded_bytes())?;
    Ok(0)
}
