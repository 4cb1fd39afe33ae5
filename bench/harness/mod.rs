//! What every job needs: a folder to work in, the allocators to compare, and a record of the result.

pub mod candidates;
pub mod clients;
pub mod compare;
mod cpu_shares;
pub mod interrupt;
pub mod machine;
pub mod record;
pub mod trace;
pub mod work_dir;
