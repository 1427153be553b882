//! The inside of the `pgversus` binary, exposed for its tests and benchmarks. This is no public API.
//!
//! ARCHITECTURE.md describes the modules and the order in which they may use each other.

// For the `json!` of a result.
#![recursion_limit = "256"]

pub mod analysis;
pub mod bench;
pub mod builds;
pub mod capture;
pub mod cli;
pub mod conninfo;
pub mod data;
pub mod driver;
pub mod error;
pub mod existing;
pub mod experiment;
pub mod host;
pub mod measure;
pub mod observe;
pub mod password;
pub mod progress;
pub mod replay;
pub mod report;
pub mod run;
pub mod script;
pub mod server;
pub mod stats;
pub mod store;
pub mod suite;
pub mod version;
pub mod wire;
pub mod words;
pub mod workload;
