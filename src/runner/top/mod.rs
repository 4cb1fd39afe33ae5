//! `mishim top`.

#[derive(clap::Args)]
pub struct Args {}

pub fn execute(_: Args) -> anyhow::Result<i32> {
    anyhow::bail!("top is not built yet")
}
