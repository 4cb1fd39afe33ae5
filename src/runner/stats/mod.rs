//! Reading the counters of a session, and presenting them.
