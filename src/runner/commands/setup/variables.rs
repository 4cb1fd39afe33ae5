//! The variables that make a choice of settings take effect, and how each meets a user's own value.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{as_text, tell};
use crate::protocol::boost::{Boost, Boosts};
use crate::protocol::plan::FOLDER_VARIABLE;

use crate::runner::base::failure::usage;
use crate::runner::boost::{Note, builtin_pages, direct_calls};
use crate::runner::config::Choices;
use crate::runner::launch::prepare::{Prepared, Request};
use crate::runner::preload::{
    Environment, PRELOAD_VARIABLE, cache, embedded_library, library, preload_obstacle,
};

const PLANS_FOLDER: &str = "plans";

pub struct Variable {
    pub name: String,
    pub value: String,
    pub rule: Rule,
}

/// What happens where the variable already has a value.
#[derive(Clone, Copy)]
pub enum Rule {
    Replace,
    Keep,
    /// Ours goes in front, unless the list, with a separator put before it, holds `unless`.
    Prepend {
        separator: char,
        unless: &'static str,
    },
}

/// The folder for the library and the plans.
pub struct Site<'a> {
    /// Its path where the program runs.
    pub seen_as: &'a Path,
    /// Where it can be filled now, if anywhere.
    pub here: Option<&'a Path>,
}

/// The variables for `command`, which may be empty, with the library in `folder`.
pub fn in_folder(
    choices: &Choices,
    command: &[OsString],
    folder: &Path,
    installs: bool,
) -> Result<Vec<Variable>> {
    let site = Site { seen_as: folder, here: installs.then_some(folder) };
    let (variables, settings) = (prepare(choices, command, &site)?, choices.settings());
    if !installs {
        tell(&format!(
            "this is a preview. To install what it refers to, add --install or --write; for the library alone: mishim lib --install {}",
            shell_words::quote(&folder.to_string_lossy())
        ));
        return Ok(variables);
    }
    let is_new = !folder.join(embedded_library(&settings).file_name).exists();
    let library = library::install(&settings, folder).context(NO_ROOM)?;
    if is_new {
        tell(&format!("installed the library as {}", library.display()));
    }
    Ok(variables)
}

const NO_ROOM: &str = "the library needs a lasting folder, which --lib-dir can name";

/// Prepares the boosts, and warns of whatever will not work as asked.
pub fn prepare(choices: &Choices, command: &[OsString], site: &Site) -> Result<Vec<Variable>> {
    let settings = choices.settings();
    if let Some(obstacle) = preload_obstacle(site.seen_as) {
        return Err(usage(format!("{NO_ROOM}: cannot use {}: {obstacle}", site.seen_as.display())));
    }
    let library = site.seen_as.join(embedded_library(&settings).file_name);
    let mut overrides = without_this_shell();
    overrides.set(PRELOAD_VARIABLE, &library);
    // Plans go to the site, not to the cache.
    let others = settings.boosts.iter().filter(|&boost| boost != Boost::DirectCalls);
    let boosts = others.fold(Boosts::NONE, Boosts::with);
    let Prepared { mut environment, verdict, boost_notes } =
        Request { overrides, boosts, is_child: false, ..Request::new(choices, &library, command) }
            .prepare();
    if let Some(warning) = verdict.warning {
        // That boost is the only thing that works without the library.
        if verdict.omit_preload && !boosts.contains(Boost::BuiltinPages) {
            bail!("there is nothing to set up, since it would be {warning}");
        }
        tell(&warning);
    }
    let matters = |note: &&Note| note.urgent || note.text.starts_with(builtin_pages::SKIPPED);
    boost_notes.iter().filter(matters).for_each(|note| tell(&note.to_string()));
    if settings.boosts.contains(Boost::DirectCalls) {
        plan_direct_calls(command, site, &mut environment)?;
    }
    let variable = |(name, value)| {
        let name = as_text(name)?;
        Ok(Variable { name: name.into(), value: as_text(value)?.into(), rule: rule(name) })
    };
    environment.assignments().map(variable).collect()
}

/// What this shell happens to have set is merged when the program starts, not copied now.
fn without_this_shell() -> Environment {
    let mut environment = Environment::default();
    for (name, _) in std::env::vars_os() {
        if builtin_pages::is_jemalloc_variable(&name)
            || name.as_encoded_bytes().starts_with(b"MIMALLOC_")
        {
            environment.remove(name);
        }
    }
    environment
}

fn plan_direct_calls(
    command: &[OsString],
    site: &Site,
    environment: &mut Environment,
) -> Result<()> {
    match site.here.map(|folder| folder.join(PLANS_FOLDER)) {
        Some(plans) => {
            cache::create_readable(&plans).context(NO_ROOM)?;
            direct_calls::plan_into(&plans, command, environment)
                .context("cannot plan direct-calls")?;
        }
        None => tell("direct-calls: a preview plans nothing"),
    }
    environment.set(FOLDER_VARIABLE, site.seen_as.join(PLANS_FOLDER));
    Ok(())
}

fn rule(name: &str) -> Rule {
    match name {
        // Under `mishim profile`, say, the copy that is already there must be the only one.
        PRELOAD_VARIABLE => Rule::Prepend { separator: ':', unless: "libmishim" },
        builtin_pages::MIMALLOC_VARIABLE => Rule::Keep,
        _ if builtin_pages::is_jemalloc_variable(name.as_ref()) => {
            Rule::Prepend { separator: ',', unless: builtin_pages::JEMALLOC_CHOICE }
        }
        _ => Rule::Replace,
    }
}
