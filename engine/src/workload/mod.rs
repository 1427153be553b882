//! The kinds of workload, each in a folder of its own: how it is described, what it needs, and how it runs.

mod cases;
mod conflicts;
mod ddl;
pub mod insert;
mod job;
mod kinds;
mod queries;
mod reader;
mod resolve;
mod scripts;
mod soak;
mod suite;

pub use kinds::runner;
