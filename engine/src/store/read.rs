//! Reading runs back.

use super::{CaseRecord, Measurement, Round, Run, Store, Watch};
use crate::bad_input;
use crate::experiment::Experiment;
use anyhow::{Context, Result, ensure};
use rusqlite::{OptionalExtension, Row, params};
use serde::de::DeserializeOwned;

/// A run, as far as a list shows it.
pub struct Listing {
    pub id: String,
    pub started: jiff::Timestamp,
    pub complete: bool,
    pub experiment: Experiment,
}

impl Store {
    /// Oldest first.
    pub fn list(&self) -> Result<Vec<Listing>> {
        let mut query = self.database.prepare(
            "SELECT id, header -> 'started', complete, header -> 'experiment' FROM runs WHERE whole IS NULL ORDER BY number",
        )?;
        let listing = |row: &Row| {
            Ok(Listing {
                id: row.get(0)?,
                started: from_json(row, 1)?,
                complete: row.get(2)?,
                experiment: from_json::<Experiment>(row, 3)?.without_passwords(),
            })
        };
        query.query_and_then([], listing)?.collect()
    }

    /// `name` is an id, or `last`.
    pub fn run(&self, name: &str) -> Result<Run> {
        // One snapshot, in case the run is still going on.
        let _snapshot = self.database.unchecked_transaction()?;
        let number = self.number_of(name)?;
        self.run_numbered(number).with_context(|| format!("cannot read run `{name}` from the result store"))
    }

    /// As `run` finds it, without reading its rounds.
    pub fn id_of(&self, name: &str) -> Result<String> {
        Ok(self.database.query_row(
            "SELECT id FROM runs WHERE number = ?",
            [self.number_of(name)?],
            |row| row.get(0),
        )?)
    }

    pub(super) fn number_of(&self, name: &str) -> Result<i64> {
        let sql = "SELECT number FROM runs WHERE (id = ?1 OR lower(?1) = 'last') AND whole IS NULL ORDER BY number DESC LIMIT 1";
        let number = self.database.query_row(sql, [name], |row| row.get(0)).optional()?;
        number.ok_or_else(|| {
            bad_input!("there is no run `{name}`\nhint: `pgversus list` shows the stored runs")
        })
    }

    pub(super) fn run_numbered(&self, number: i64) -> Result<Run> {
        let mut run = self.database.query_row_and_then(
            "SELECT id, header, complete FROM runs WHERE number = ?",
            [number],
            |row| {
                anyhow::Ok(Run {
                    id: row.get(0)?,
                    header: from_json(row, 1)?,
                    complete: row.get(2)?,
                    cases: Vec::new(),
                    watch: None,
                    merged: None,
                })
            },
        )?;
        let mut parts = self.database.prepare("SELECT number FROM runs WHERE whole = ?1 AND number > ?1")?;
        let parts = parts
            .query_and_then([number], |row| self.run_numbered(row.get(0)?))?
            .collect::<Result<Vec<_>>>()?;
        if !parts.is_empty() {
            return super::join::shares(run.id, parts);
        }
        let mut cases = self.database.prepare(
            "SELECT position, coalesce(plan, 'null'), coalesce(ending, 'null'), seconds, timeouts, sizes, examinations, setbacks
             FROM cases WHERE run = ? ORDER BY position",
        )?;
        let (mut rows, planned) = (cases.query([number])?, run.header.experiment.cases().count());
        while let Some(row) = rows.next()? {
            let position: usize = row.get(0)?;
            ensure!(position < planned, "it has more cases than its experiment");
            run.cases.resize_with(position, CaseRecord::default);
            run.cases.push(CaseRecord {
                plan: from_json(row, 1)?,
                ending: from_json(row, 2)?,
                seconds: row.get(3)?,
                dropouts: from_json(row, 4)?,
                sizes: from_json(row, 5)?,
                examinations: from_json(row, 6)?,
                setbacks: from_json(row, 7)?,
                rounds: self.rounds(number, row.get(0)?)?,
            });
        }

        let mut surveys = self.database.prepare("SELECT survey FROM surveys WHERE run = ? ORDER BY rowid")?;
        for survey in surveys.query_and_then([number], |row| from_json(row, 0))? {
            run.watch = Some(Watch::add(run.watch.take(), run.header.started, survey?));
        }

        let sides = run.header.experiment.sides.len();
        let mut rounds = run.cases.iter().flat_map(|case| &case.rounds);
        ensure!(
            run.header.sides.len() == sides && rounds.all(|round| round.sides.len() == sides),
            "some of its sides are missing"
        );
        Ok(run)
    }

    fn rounds(&self, run: i64, position: i64) -> Result<Vec<Round>> {
        let mut query = self.database.prepare_cached(
            "SELECT side, conditions, totals, latencies
             FROM rounds JOIN measurements USING (run, position, round)
             WHERE run = ? AND position = ? ORDER BY round, side",
        )?;
        let mut rows = query.query(params![run, position])?;
        let mut rounds: Vec<Round> = Vec::new();
        while let Some(row) = rows.next()? {
            let measurement =
                Measurement { totals: from_json(row, 2)?, latencies: row.get(3)?, slices: Vec::new() };
            match (row.get::<_, i64>(0)?, rounds.last_mut()) {
                (1.., Some(round)) => round.sides.push(measurement),
                _ => rounds.push(Round { conditions: from_json(row, 1)?, sides: vec![measurement] }),
            }
        }
        Ok(rounds)
    }
}

pub(super) fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    Ok(serde_json::from_str(row.get_ref(column)?.as_str()?)?)
}
