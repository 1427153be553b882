//! What the store holds of system catalogs: what some DDL adds to them, and how a live database's fare.

use super::Series;
use crate::observe::bloat::{Bloat, Survey};
use crate::observe::footprint::{Addition, NewRelation};
use crate::observe::relations::Relation;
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
