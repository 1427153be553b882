//! What the store holds of system catalogs: what some DDL adds to them, and how a live database's fare.

use super::Series;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Of one side.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DdlRecord {
    pub block_bytes: u64,
    /// By one run, for the catalogs that it adds to.
    pub additions: BTreeMap<String, Addition>,
    pub relations: Vec<NewRelation>,
    /// How often it was then run again, each time in a new session.
    pub repeats: u64,
    /// For each of those catalogs: the repeats after which it or its indexes were larger, from 0 for the start.
    pub growth: BTreeMap<String, Vec<(u64, Relation)>>,
    /// Why it could not be repeated.
    pub no_repeats: Option<String>,
}

/// The surveys of a live database, as they are read back.
#[derive(Clone, Debug)]
pub struct Watch {
    pub latest: Survey,
    pub surveys: usize,
    /// In seconds from the run's start.
    pub series: BTreeMap<String, Series<Relation>>,
}

impl Watch {
    /// `survey` need hold only the catalogs that changed since the one before.
    pub fn add(watch: Option<Watch>, started: jiff::Timestamp, mut survey: Survey) -> Watch {
        let (mut catalogs, surveys, mut series) =
            watch.map_or_else(Default::default, |watch| (watch.latest.catalogs, watch.surveys, watch.series));
        catalogs.append(&mut survey.catalogs);
        let seconds = survey.time.duration_since(started).as_secs_f64().max(0.0);
        for (name, Bloat { relation, .. }) in &catalogs {
            series.entry(name.clone()).or_default().push(seconds, *relation);
        }
        Watch { latest: Survey { catalogs, ..survey }, surveys: surveys + 1, series }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub time: jiff::Timestamp,
    pub catalogs: BTreeMap<String, Bloat>,
    pub pgstattuple: Tool,
    pub pageinspect: Tool,
    pub autovacuum: bool,
    /// The age of the oldest open transaction that the role may see, in seconds.
    pub oldest_transaction: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    Used,
    NotInstalled,
    NotPermitted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bloat {
    pub relation: Relation,
    pub pages: u64,
    pub live_rows: u64,
    /// None if the width of its rows is not known.
    pub live_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    /// Whether the rows and bytes were counted, and not estimated from the statistics.
    pub is_exact: bool,
    /// From pageinspect, over a sample of the pages: the least, the most, the mean and the mode.
    pub rows_per_page: Option<[f64; 4]>,
    pub last_vacuum: Option<jiff::Timestamp>,
    pub last_analyze: Option<jiff::Timestamp>,
}

/// To one catalog.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Addition {
    /// With those that were deleted again, which take their room all the same.
    pub rows: u64,
    /// Each leaves an old version of its row, until that is pruned.
    #[serde(default)]
    pub updates: u64,
    /// What one takes of a page.
    pub row_bytes: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewRelation {
    pub name: String,
    /// As in pg_class.relkind.
    pub kind: char,
    /// By catalog.
    pub rows: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Relation {
    /// Of the table alone.
    pub bytes: u64,
    pub index_bytes: u64,
    /// Of its TOAST table, with that one's index.
    pub toast_bytes: u64,
    pub dead_rows: u64,
    /// A running total.
    pub vacuums: u64,
}

impl Relation {
    pub fn all_bytes(self) -> u64 {
        self.bytes + self.index_bytes + self.toast_bytes
    }
}
