//! What the store holds beside the speeds, to explain them. A new field needs a default.

use crate::observe::activity::Activity;
use crate::observe::checksum::Checksum;
use crate::observe::perf::Profile;
use crate::observe::plan::Shape;
use crate::observe::resources::Resources;
use crate::observe::statement::Choice;
use crate::observe::vacuum::Leftover;
use crate::observe::waits::Waits;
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StatementRecord {
    /// Its place among the commands of all the workload's scripts.
    pub command: usize,
    pub plan: Shape,
    /// For a statement that only reads and calls nothing volatile: what it returned, by a hash of the
    /// values that it was given.
    pub results: BTreeMap<u64, Checksum>,
    /// For values that gave other results on another side: the results with ties broken one way and the other.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub without_ties: BTreeMap<u64, [Checksum; 2]>,
    /// All that it returned or changed. None if they were not counted.
    pub rows: Option<u64>,
    /// How many different values they were counted for.
    pub draws: usize,
    pub choice: Choice,
    /// The tables in its plan, by name. They are read only to tell whether a random setup explains other results.
    pub inputs: BTreeMap<String, Checksum>,
}

impl StatementRecord {
    pub fn among<'a>(&self, others: &'a [StatementRecord]) -> Option<&'a StatementRecord> {
        others.iter().find(|other| other.command == self.command)
    }

    /// The values for which `other` has other rows, or has them in another order.
    pub fn disputed<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = u64> + 'a {
        let differs = |values: &u64, own: &Checksum| {
            other.results.get(values).is_some_and(|it| !it.matches(own) || !it.has_the_order_of(own))
        };
        self.results.iter().filter(move |(values, own)| differs(values, own)).map(|(values, _)| *values)
    }

    /// Each result beside `other`'s for the same values.
    pub fn paired_results<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (Checksum, Checksum)> + 'a {
        self.results.iter().filter_map(|(values, own)| Some((*own, *other.results.get(values)?)))
    }
}
