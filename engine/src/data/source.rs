//! Where a side's data comes from.

use super::tables;
use crate::experiment::{Dump, Experiment, SetupFile, Side, SuiteData, Tables};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum DataSource<'a> {
    Pgbench(&'a Tables),
    Suite(&'a SuiteData),
    Dump(&'a Dump),
    /// It takes the place of the empty cluster.
    Backup(&'a Dump),
    Setup(&'a SetupFile),
}

impl<'a> DataSource<'a> {
    /// In the order of loading.
    pub fn all_of(experiment: &'a Experiment, side: &'a Side) -> Vec<Self> {
        let (backups, dumps): (Vec<_>, Vec<_>) = experiment.dump.iter().partition(|dump| dump.is_a_backup());
        let common = (backups.into_iter().map(DataSource::Backup))
            .chain(experiment.tables.iter().map(DataSource::Pgbench))
            .chain(experiment.suite.iter().map(DataSource::Suite))
            .chain(dumps.into_iter().map(DataSource::Dump));
        common.chain(experiment.setup_of(side).map(DataSource::Setup)).collect()
    }

    /// The least, and the likely, as far as that can be known beforehand.
    pub fn bytes(self) -> [u64; 2] {
        match self {
            DataSource::Pgbench(tables) => [tables::bytes_at_scale(tables.scale); 2],
            DataSource::Suite(data) => {
                [data.definition().map_or(0, |it| (it.bytes_per_scale * data.scale.value()) as u64); 2]
            }
            DataSource::Dump(dump) => [dump.bytes / 2, dump.likely_bytes()],
            // The recovered copy is there too, until the last side has its own.
            DataSource::Backup(backup) => [backup.bytes, backup.likely_bytes()],
            DataSource::Setup(_) => [0; 2],
        }
    }

    pub fn name(self) -> String {
        match self {
            DataSource::Pgbench(tables) => format!("scale {}", tables.scale),
            DataSource::Suite(data) => format!("{} at scale {}", data.name, data.scale),
            DataSource::Dump(Dump { path, .. })
            | DataSource::Backup(Dump { path, .. })
            | DataSource::Setup(SetupFile { path, .. }) => path.display().to_string(),
        }
    }

    /// Whether it may depend on the side's own level of WAL.
    pub(super) fn needs_wal(self) -> bool {
        match self {
            DataSource::Pgbench(_) | DataSource::Suite(_) | DataSource::Dump(_) | DataSource::Backup(_) => {
                false
            }
            DataSource::Setup(_) => true,
        }
    }

    /// All that decides what it loads. None if another load could differ unseen.
    pub(super) fn identity(self, experiment: &Experiment) -> Option<Value> {
        Some(match self {
            DataSource::Pgbench(tables) => json!(tables),
            DataSource::Suite(data) => json!([data, data.definition().map(|it| [it.schema, it.indexes])]),
            DataSource::Dump(dump) | DataSource::Backup(dump) => {
                json!([dump.fingerprint, dump.stamp, dump.locale])
            }
            DataSource::Setup(file) => {
                let mut variables = experiment.variables_for_setups();
                variables.retain(|(name, _)| file.variables.contains(name));
                json!([file.sha256, file.stamp_of_inputs.as_ref().filter(|_| !file.is_random)?, variables])
            }
        })
    }
}
