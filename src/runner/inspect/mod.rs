//! Reading executables without running them.
