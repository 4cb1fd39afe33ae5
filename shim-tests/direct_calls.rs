//! direct_calls
