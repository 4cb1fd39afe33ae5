//! The modules of the shim whose unit tests run in an ordinary process.
