//! What the store holds beside the speeds, to explain them.

use super::readings::{Activity, Leftover, Profile, Resources, Waits};
use super::statement::StatementRecord;
use crate::stats::Quotient;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Of one side in one round.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub resources: Option<Resources>,
    /// The part of the server's CPU time that the clients' own backends used, where they can be told.
    pub backend_cpu_seconds: Option<f64>,
    /// Those that took an id, which every change of data does.
    pub transactions: Option<u64>,
    pub counted: Option<Counted>,
    pub waits: Option<Waits>,
    /// Of an unsliced measurement: seconds from its start, and the resources used until then.
    pub course: Vec<(f64, Resources)>,
    /// Operations over seconds, in the first and the last third of the measurement.
    pub ends: Option<[Quotient; 2]>,
    /// The server's CPU seconds over wall seconds, during some of the other sides' slices.
    pub while_idle: Option<Quotient>,
    /// From the server's log, with how often each came.
    pub warnings: BTreeMap<String, u64>,
    pub leftovers: Vec<Leftover>,
}

/// The statistics views can be read only before the clients come and after they leave, so these
/// include the warm-up.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counted {
    pub activity: Activity,
    /// The successes that it is for.
    pub operations: u64,
    /// A checkpoint of ours came last, so every page that was dirtied is among those written.
    pub flushed: bool,
}

/// What was learnt of one side outside timed slices.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Examination {
    /// Sides with the same number had copies of the same data.
    pub data: usize,
    /// By the setup.
    pub leftovers: Vec<Leftover>,
    pub statements: Vec<StatementRecord>,
    /// From a second start, if the first showed a difference between the sides.
    pub again: Option<Vec<StatementRecord>>,
    /// A fresh ANALYZE came before `again`.
    pub analysed: bool,
    /// The tables that the workload reached without their row security.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub bypassed: BTreeSet<String>,
    /// Why statements are missing.
    pub gap: Option<String>,
    pub profile: Option<Profile>,
    /// Why a profile that was asked for is missing.
    pub no_profile: Option<String>,
}
