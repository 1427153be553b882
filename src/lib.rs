//! The inside of the `pgversus` binary, exposed for its tests and benchmarks. This is no public API.
//!
//! ARCHITECTURE.md describes the modules and the order in which they may use each other.

// For the `json!` of a result.
#![recursion_limit = "256"]

pub mod builds;
pub mod cli;
pub mod report;
pub mod run;

pub use pgversus_engine::*;
