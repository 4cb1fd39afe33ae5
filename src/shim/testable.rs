//! The modules of the shim whose unit tests run in an ordinary process.

#[cfg(target_arch = "x86_64")]
#[path = "boost/pg_json/escape.rs"]
mod escape;

#[path = "boost/direct_calls/rewrite.rs"]
mod rewrite;

#[path = "sampler/odds.rs"]
mod odds;

#[path = "zone/mod.rs"]
mod zone;
#[path = "zone_model/table.rs"]
mod zone_table;

#[path = "macos/entry.rs"]
mod macos_entry;
