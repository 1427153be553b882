//! How clients go about their scripts.

use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Driving {
    /// Operations a second, over all clients. None is as fast as they can.
    pub rate: Option<f64>,
    /// A slower operation is late. At a fixed rate, one that is late before it starts is skipped.
    pub latency_limit: Option<Duration>,
    /// For an operation that loses a race. Zero is without limit.
    pub max_tries: u32,
    /// Each operation has a connection of its own.
    pub reconnect: bool,
    pub per_command: bool,
    /// A statement is cancelled after this.
    pub timeout: Option<Duration>,
}

impl Driving {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
}

impl Default for Driving {
    fn default() -> Self {
        Driving {
            rate: None,
            latency_limit: None,
            max_tries: 1,
            reconnect: false,
            per_command: false,
            timeout: None,
        }
    }
}

/// The program that makes the load while it is measured.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Driver {
    #[default]
    Pgversus,
    Pgbench,
}

/// What the scripts may touch on a server that is not ours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// Only a schema that we make and drop.
    #[default]
    Scratch,
    /// The user's own tables.
    ReadInPlace,
    WriteInPlace,
}
