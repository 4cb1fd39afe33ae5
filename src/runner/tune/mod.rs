//! `mishim tune`.

#[derive(clap::Args)]
pub struct Args {}

pub fn execute(_: Args) -> anyhow::Result<i32> {
    anyhow::bail!("tune is not built yet")
}
