//! `mishim setup`: one module a format, above the variables and the file handling that they share.

mod docker;
mod list;
mod owned_file;
mod places;
mod postgres_cluster;
mod script;
mod shell;
mod systemd;
mod unit_file;
mod variables;
mod wrapper;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use owned_file::OwnedFile;

use crate::runner::base::failure::usage;
use crate::runner::base::output::{self, printable};
use crate::runner::config::{Choices, SettingArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Format {
    /// A script that runs one command with the shim
    Wrapper(With<wrapper::Args>),
    /// A drop-in for a systemd service
    Systemd(With<systemd::Args>),
    /// Lines for a Dockerfile
    Docker(With<docker::Args>),
    /// Exports for a POSIX shell, which apply to every program that it starts
    Shell(With<shell::Args>),
    /// What setup has written, and whether its library is current
    List,
}

/// A format's own arguments, with those that every format takes.
#[derive(clap::Args)]
struct With<S: clap::Args> {
    #[command(flatten)]
    setup: S,
    /// Write the file in its usual place instead of printing it
    #[arg(long)]
    write: bool,
    /// Write this file instead of printing
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the file, and install the library and whatever else it refers to
    #[arg(long, conflicts_with_all = ["write", "output", "undo"])]
    install: bool,
    /// Remove the file that the same command wrote
    #[arg(long, conflicts_with = "write")]
    undo: bool,
    /// The folder that keeps the library [default: /usr/local/lib/mishim, or
    /// ~/.local/share/mishim for a user's own programs]
    #[arg(long, value_name = "DIR")]
    lib_dir: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingArgs,
}

struct Request<'a> {
    choices: &'a Choices,
    lib_dir: Option<&'a Path>,
    /// Where the text will be written, unless it is only printed.
    file: Option<&'a Path>,
    /// False for a preview, which changes nothing.
    installs: bool,
}

/// One way of making a choice permanent.
trait Setup: clap::Args {
    /// The permissions of its file.
    const MODE: u32 = 0o644;

    fn usual_file(&self) -> Result<PathBuf>;

    /// Prepares what the text refers to, and returns the text.
    fn text(&self, request: Request) -> Result<String>;

    /// What is left for the user to do once `file` has been written.
    fn after_writing(&self, file: &Path) -> Option<String>;

    fn after_removing(&self) -> Option<String> {
        None
    }
}

pub fn execute(args: Args) -> Result<i32> {
    match args.format {
        Format::Wrapper(args) => carry_out(&args),
        Format::Systemd(args) => carry_out(&args),
        Format::Docker(args) => carry_out(&args),
        Format::Shell(args) => carry_out(&args),
        Format::List => list::show(),
    }
    .map(|()| 0)
}

fn carry_out<S: Setup>(args: &With<S>) -> Result<()> {
    let setup = &args.setup;
    let text = |file: Option<&Path>| {
        setup.text(Request {
            choices: &args.settings.choices()?,
            lib_dir: args.lib_dir.as_deref(),
            file,
            installs: args.install || file.is_some(),
        })
    };
    if !(args.write || args.undo || args.output.is_some()) {
        return output::print(owned_file::stamped(&text(None)?));
    }
    let path = args.output.clone().map_or_else(|| setup.usual_file(), Ok)?;
    let file = OwnedFile::claim(&path)?;
    let (done, next) = if !args.undo {
        file.write(&text(Some(file.path()))?, S::MODE)?;
        list::remember(file.path());
        ("wrote", setup.after_writing(file.path()))
    } else if file.remove()? {
        list::forget(file.path());
        ("removed", setup.after_removing())
    } else {
        ("nothing to undo: there is no", None)
    };
    tell(&format!("{done} {}", file.path().display()));
    next.iter().for_each(|next| tell(next));
    Ok(())
}

fn tell(message: &str) {
    output::warn(printable(message));
}

/// Every format is a text file, which cannot hold other bytes.
fn as_text(word: &(impl AsRef<OsStr> + ?Sized)) -> Result<&str> {
    let word = word.as_ref();
    word.to_str()
        .ok_or_else(|| usage(format!("'{}' is not UTF-8", printable(&word.to_string_lossy()))))
}
