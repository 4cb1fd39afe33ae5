//! `mishim compare`.

#[derive(clap::Args)]
pub struct Args {}

pub fn execute(_: Args) -> anyhow::Result<i32> {
    anyhow::bail!("compare is not built yet")
}
