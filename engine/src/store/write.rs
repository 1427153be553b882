//! Recording a run as it goes. Each call is one transaction, so a crash loses no finished round.

use super::catalog::Survey;
use super::{CaseRecord, Header, Store};
use anyhow::{Context, Result};
use rusqlite::{Transaction, TransactionBehavior, params};
use serde::Serialize;

impl Store {
    /// Returns the run's id: the local date, and a number that counts that day's runs.
    pub fn begin_run(&mut self, header: &Header) -> Result<String> {
        let day =
            header.started.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y%m%d-").to_string();
        let transaction = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let id = transaction.query_row(
            "INSERT INTO runs (id, header)
             SELECT ?1 || (coalesce(max(CAST(substr(id, length(?1) + 1) AS INTEGER)), 0) + 1), ?2
             FROM runs WHERE id LIKE ?1 || '%'
             RETURNING id",
            params![day, json(header)?],
            |row| row.get(0),
        )?;
        transaction.commit()?;
        Ok(id)
    }

    /// Writes each case as it stands at its position, with those of its rounds that are not stored yet.
    pub fn save_cases<'a>(
        &mut self,
        run: &str,
        cases: impl IntoIterator<Item = (usize, &'a CaseRecord)>,
    ) -> Result<()> {
        let save = || {
            let transaction = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let run =
                transaction.query_row("SELECT number FROM runs WHERE id = ?", [run], |row| row.get(0))?;
            cases
                .into_iter()
                .try_for_each(|(position, case)| Self::save_case(&transaction, run, position, case))?;
            anyhow::Ok(transaction.commit()?)
        };
        save().context("cannot write to the result store")
    }

    fn save_case(transaction: &Transaction, run: i64, position: usize, case: &CaseRecord) -> Result<()> {
        let plan = case.plan.as_ref().map(json).transpose()?;
        let ending = case.ending.as_ref().map(json).transpose()?;
        let (dropouts, examinations) = (json(&case.dropouts)?, json(&case.examinations)?);
        transaction.execute(
            "INSERT INTO cases (run, position, plan, ending, seconds, timeouts, sizes, examinations, setbacks)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
             ON CONFLICT DO UPDATE SET plan = ?3, ending = ?4, seconds = ?5, timeouts = ?6, examinations = ?8, setbacks = ?9",
            params![run, position, plan, ending, case.seconds, dropouts, json(&case.sizes)?, examinations, json(&case.setbacks)?],
        )?;
        let stored: usize = transaction.query_row(
            "SELECT count(*) FROM rounds WHERE run = ? AND position = ?",
            params![run, position],
            |row| row.get(0),
        )?;
        // A soak's last round is stored while it goes on.
        for (number, round) in
            case.rounds.iter().enumerate().skip(stored.saturating_sub(usize::from(case.is_a_soak())))
        {
            transaction.execute(
                "INSERT INTO rounds (run, position, round, conditions) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT DO UPDATE SET conditions = ?4",
                params![run, position, number, json(&round.conditions)?],
            )?;
            for (side, measured) in round.sides.iter().enumerate() {
                let (totals, slices) = (json(&measured.totals)?, json(&measured.slices)?);
                transaction.execute(
                    "INSERT OR REPLACE INTO measurements (run, position, round, side, totals, latencies, slices)
                     VALUES (?, ?, ?, ?, ?, ?, ?)",
                    params![run, position, number, side, totals, measured.latencies, slices],
                )?;
            }
        }
        Ok(())
    }

    pub fn save_survey(&self, run: &str, survey: &Survey) -> Result<()> {
        let sql = "INSERT INTO surveys (run, survey) SELECT number, ?2 FROM runs WHERE id = ?1";
        self.database
            .execute(sql, params![run, json(survey)?])
            .map(drop)
            .context("cannot write to the result store")
    }

    pub fn save_header(&self, run: &str, header: &Header) -> Result<()> {
        let saved =
            self.database.execute("UPDATE runs SET header = ? WHERE id = ?", params![json(header)?, run]);
        saved.map(drop).context("cannot write to the result store")
    }

    pub fn set_complete(&self, run: &str, is_complete: bool) -> Result<()> {
        let saved =
            self.database.execute("UPDATE runs SET complete = ? WHERE id = ?", params![is_complete, run]);
        saved.map(drop).context("cannot write to the result store")
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}
