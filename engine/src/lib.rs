//! The part of pgversus that runs while it measures, or works in bulk. This is no public API.
//!
//! It is a crate of its own so that a release build need optimise nothing else. ARCHITECTURE.md describes the
//! modules and the order in which they may use each other.

pub mod analysis;
pub mod bench;
pub mod capture;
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
pub mod script;
pub mod server;
pub mod stats;
pub mod store;
pub mod suite;
pub mod version;
pub mod wire;
pub mod words;
pub mod workload;
