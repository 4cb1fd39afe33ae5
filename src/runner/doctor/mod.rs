//! `mishim doctor`.

#[derive(clap::Args)]
pub struct Args {}

pub fn execute(_: Args) -> anyhow::Result<i32> {
    anyhow::bail!("doctor is not built yet")
}
