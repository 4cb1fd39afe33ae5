//! Stand-ins on macOS for the commands that only Linux has. Each refuses by name.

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
                crate::runner::os::require(concat!("mishim ", stringify!($name))).map(|()| 0)
            }
        }
    )*};
}

commands!(profile, setup, snapshot, top, tune);
