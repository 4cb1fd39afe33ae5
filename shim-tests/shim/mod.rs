//! The library's features, one module each.

mod builtin_pages;
mod counters;
mod direct_calls;
mod discard;
mod fast_paths;
mod fault_ahead;
mod huge_pages;
mod inherited_filters;
mod late_start;
mod library;
mod old_glibc;
mod operators;
mod pg_json;
mod runtime_heaps;
mod stress;
mod zones;
