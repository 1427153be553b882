//! What the store holds of a run as a whole.

use super::Watch;
use super::case::CaseRecord;
use super::evidence::Examination;
use super::replay::ReplayRecord;
use super::side::SideRecord;
use crate::experiment::{Experiment, description};
use crate::host::machine::Machine;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub struct Run {
    pub id: String,
    pub header: Header,
    /// Every case was measured to its end.
    pub complete: bool,
    /// In the experiment's order, up to the last that was begun. They need not be measured in that order.
    pub cases: Vec<CaseRecord>,
    /// Set if it surveyed a live database's catalogs. It then has no cases.
    pub watch: Option<Watch>,
    /// Set if it is joined from shares.
    pub merged: Option<Merged>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub started: jiff::Timestamp,
    pub pgversus_version: String,
    pub seed: u64,
    #[serde(deserialize_with = "read_without_passwords")]
    pub experiment: Experiment,
    pub machine: Machine,
    /// In the experiment's order.
    pub sides: Vec<SideRecord>,
    /// The version of the pgbench that made the load, if one did.
    #[serde(default)]
    pub pgbench_version: Option<String>,
    /// Its servers have not run yet, so `sides` are blank.
    #[serde(default)]
    pub is_preparing: bool,
    /// Where setups and commands find their files.
    #[serde(default)]
    pub folder: Option<PathBuf>,
    /// Tells it from other runs in any store.
    #[serde(default)]
    pub token: u64,
    /// Some server of ours tried to connect to another.
    #[serde(default)]
    pub network_refused: bool,
    /// Of the captured queries, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replays: BTreeMap<String, ReplayRecord>,
}

impl Header {
    /// For a run that begins now, here.
    pub fn new(experiment: &Experiment, seed: u64) -> Result<Self> {
        Ok(Header {
            started: jiff::Timestamp::now(),
            pgversus_version: env!("CARGO_PKG_VERSION").to_owned(),
            seed,
            experiment: experiment.without_passwords(),
            machine: Machine::describe()?,
            sides: vec![SideRecord::default(); experiment.sides.len()],
            pgbench_version: None,
            is_preparing: true,
            folder: std::env::current_dir().ok().filter(|folder| folder.to_str().is_some()),
            token: rand::random(),
            network_refused: false,
            replays: BTreeMap::new(),
        })
    }

    /// The sides that a report sets against the baseline. A search's others are there for its conclusion.
    pub fn rivals_told(&self) -> std::ops::Range<usize> {
        1..if self.experiment.inquiry.is_some() { self.sides.len().min(2) } else { self.sides.len() }
    }

    /// The experiment's file, with the exact builds and the seed. None for a run from before experiments had files.
    pub fn pinned_file(&self) -> Result<Option<String>> {
        let sides = self.experiment.sides.iter().zip(&self.sides);
        let builds = Vec::from_iter(sides.map(|(side, record)| record.build.exact(&side.build)));
        self.experiment.file.as_ref().map(|file| description::pinned(file, &builds, self.seed)).transpose()
    }
}

/// The examinations that hold rows of the user's which the store did not get, by the case's position.
#[derive(Default)]
pub struct Unstored(BTreeMap<usize, Vec<Examination>>);

impl Unstored {
    pub fn note<'a>(&mut self, records: impl Iterator<Item = (usize, &'a CaseRecord)>) {
        let has_rows =
            |it: &Examination| it.again.iter().flatten().any(|statement| statement.difference.is_some());
        let found = records.filter(|(_, record)| record.examinations.iter().any(has_rows));
        self.0.extend(found.map(|(position, record)| (position, record.examinations.clone())));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The run has them for as long as `read` lasts.
    pub fn lend_to<T>(&mut self, run: &mut Run, read: impl FnOnce(&Run) -> T) -> T {
        self.swap_with(run);
        let result = read(run);
        self.swap_with(run);
        result
    }

    fn swap_with(&mut self, run: &mut Run) {
        for (position, record) in run.cases.iter_mut().enumerate() {
            self.0
                .get_mut(&position)
                .into_iter()
                .for_each(|own| std::mem::swap(own, &mut record.examinations));
        }
    }
}

pub struct Merged {
    pub machines: Vec<Machine>,
    pub shards: usize,
    /// Those that are absent or unfinished.
    pub missing: Vec<usize>,
}

/// It may be from a release that knew fewer forms of them.
fn read_without_passwords<'a, D: serde::Deserializer<'a>>(stored: D) -> Result<Experiment, D::Error> {
    Experiment::deserialize(stored).map(|experiment| experiment.without_passwords())
}
