//! fault_ahead
