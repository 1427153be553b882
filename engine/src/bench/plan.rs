//! What to run, and what the server turned out to be.

use crate::driver::{Extent, Options};
use crate::experiment::{Load, ScriptSource};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Vacuum {
    None,
    SmallTables,
    All,
}

pub struct BenchPlan<'a> {
    pub scripts: Vec<ScriptSource>,
    /// Built-in scripts replace its scale with that of the tables.
    pub options: Options<'a>,
    pub scale_was_given: bool,
    pub load: Load,
    pub extent: Extent,
    pub seed: u64,
    pub vacuum: Vacuum,
    pub progress: Option<Duration>,
    pub progress_timestamps: bool,
    pub logging: Option<Logging>,
    pub failures_detailed: bool,
    pub verbose_errors: bool,
    pub exit_on_abort: bool,
}

/// What the summary says about the server.
pub struct Surveyed {
    pub version: Option<String>,
    pub scale: u32,
    /// The method, and how many.
    pub partitions: Option<(String, u32)>,
}

pub struct Logging {
    pub prefix: String,
    /// The share of operations to log.
    pub sampling_rate: Option<f64>,
    pub aggregate_seconds: Option<u64>,
}
