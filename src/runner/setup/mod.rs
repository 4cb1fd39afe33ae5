//! `mishim setup`.

#[derive(clap::Args)]
pub struct Args {}

pub fn execute(_: Args) -> anyhow::Result<i32> {
    anyhow::bail!("setup is not built yet")
}
