//! From a description to its queries, each a workload of its own.

use super::{Description, WorkloadTable, points};
use crate::bad_input;
use crate::experiment::{Files, Protocol, ScriptSource, Workload, query};
use anyhow::Result;

impl Description {
    pub(super) fn queries(&self, table: &WorkloadTable, name: &str, files: &Files) -> Result<Vec<Workload>> {
        let keys = toml::Table::try_from(table)?;
        if let Some(key) =
            keys.keys().find(|key| !["queries", "protocol", "scale", "sweep"].contains(&key.as_str()))
        {
            return Err(bad_input!("`{key}` does not go with `queries`"));
        }
        if self.sequence == Some(true) || self.soak == Some(true) || self.report_per_command == Some(true) {
            return Err(bad_input!(
                "queries take turns in shared rounds, so they cannot be soaked, put in sequence or timed with -r\n\
                 hint: give one with -f instead"
            ));
        }
        let points = points::of(table, self, true)?;
        let protocol = table.protocol.as_ref().or(self.protocol.as_ref()).map(|written| written.value);
        let workload = |source: ScriptSource| Workload {
            name: source.name.clone(),
            scripts: vec![source],
            protocol: protocol.unwrap_or(Protocol::Extended),
            points: points.clone(),
            job: None,
            in_sequence: false,
            step: None,
            soak: None,
            ddl: None,
        };
        Ok(query::read_all(name, files)?.into_iter().map(workload).collect())
    }
}
