//! Runs on their way between machines. An export is a small store of its own, so it has the same versions and migrations.

use super::{Header, Store};
use crate::bad_input;
use crate::experiment::{BuildSource, Schedule, Side};
use anyhow::{Context, Result};
use rusqlite::{TransactionBehavior, params};
use std::fs::File;
use std::path::Path;
use tempfile::NamedTempFile;

/// In the order in which they refer to each other.
const TABLES: [&str; 4] = ["cases", "rounds", "measurements", "surveys"];

/// A copy of an exported file, which a migration may change.
pub struct Export {
    name: String,
    copy: NamedTempFile,
    shares: Vec<Share>,
}

struct Share {
    number: i64,
    header: Header,
    is_complete: bool,
    rounds: u64,
}

impl Share {
    fn index(&self) -> usize {
        self.header.experiment.shard.map_or(1, |shard| shard.index)
    }

    /// Why the two cannot be joined.
    fn conflict_with(&self, other: &Share) -> Result<Option<&'static str>> {
        let [a, b] = [&self.header, &other.header];
        let count = |header: &Header| header.experiment.shard.map_or(1, |shard| shard.count);
        let manner = |header: &Header| {
            let method = &header.experiment.method;
            (method.schedule.map(Schedule::name), method.placement.clone(), method.layouts)
        };
        // Only its checksum tells what an installation was made of.
        let differs = |(index, side): (usize, &Side)| {
            let [a, b] = [a, b].map(|header| header.sides.get(index).map(|side| &side.build));
            let is_installed = matches!(side.build, BuildSource::Path(_));
            a.zip(b).is_none_or(|(a, b)| !a.is_from_the_same(b) || (is_installed && a.sha256 != b.sha256))
        };
        let conflicts = [
            (a.experiment.fingerprint()? != b.experiment.fingerprint()?, "are of different experiments"),
            (count(a) != count(b), "come from different numbers of shards"),
            (
                a.experiment.sides.iter().enumerate().any(differs),
                "measured different releases, commits or patches",
            ),
            (manner(a) != manner(b), "differ in --schedule, --cpus or --layouts"),
        ];
        Ok(conflicts.into_iter().find_map(|(holds, conflict)| holds.then_some(conflict)))
    }
}

impl Export {
    pub fn open(path: &Path) -> Result<Self> {
        let (name, mut copy) = (path.display().to_string(), NamedTempFile::new()?);
        File::open(path)
            .and_then(|mut file| std::io::copy(&mut file, &mut copy))
            .map_err(|error| bad_input!("cannot read {name}: {error}"))?;
        let read = || {
            let store = Store::open_file(copy.path())?;
            let shares =
                store.shares("NOT EXISTS (SELECT 1 FROM runs part WHERE part.whole = runs.number)")?;
            shares.iter().try_for_each(|share| store.run_numbered(share.number).map(drop))?;
            anyhow::ensure!(!shares.is_empty(), "it holds no run");
            Ok(shares)
        };
        let mut shares =
            read().map_err(|error| bad_input!("{name} is not what --export writes: {error:#}"))?;
        shares.retain(|share| !share.header.is_preparing);
        Ok(Export { name, copy, shares })
    }

    /// The shards that it holds whole.
    pub fn finished(&self) -> impl Iterator<Item = usize> {
        self.shares.iter().filter(|share| share.is_complete).map(Share::index)
    }
}

impl Store {
    /// The file appears whole or not at all. A merged run goes as its shares.
    pub fn export(&self, run: &str, path: &Path) -> Result<()> {
        let (number, from) = (self.number_of(run)?, self.database.path().context("the run is not stored")?);
        let file = NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
        let mut export = Store::open_file(file.path())?;
        let parts = self.shares(&format!("whole = {number}"))?;
        for number in
            if parts.is_empty() { vec![number] } else { parts.iter().map(|part| part.number).collect() }
        {
            export.import(Path::new(from), number, None, None)?;
        }
        drop(export);
        Ok(file.persist(path).map(drop)?)
    }

    /// Returns the run that they are now part of: one that has some of them or lacks them all, if they `may_join`
    /// one, or else a new one.
    pub fn merge(&mut self, exports: &[Export], may_join: bool) -> Result<String> {
        let given = Vec::from_iter(
            exports.iter().flat_map(|export| export.shares.iter().map(move |share| (export, share))),
        );
        let Some((first_file, first)) = given.first() else {
            return Err(bad_input!("these shares were cut off before anything was measured"));
        };
        for (file, share) in &given {
            if let Some(conflict) = first.conflict_with(share)? {
                return Err(bad_input!(
                    "{} and {} {conflict}\nhint: merge only the shares of one study",
                    first_file.name,
                    file.name
                ));
            }
        }
        let whole = match self
            .run_to_join(&Vec::from_iter(given.iter().map(|(_, share)| *share)))?
            .filter(|_| may_join)
        {
            Some(whole) => whole,
            None => {
                let mut header = first.header.clone();
                header.experiment.shard = None;
                let id = self.begin_run(&header)?;
                self.number_of(&id)?
            }
        };
        for (file, share) in given {
            let known =
                self.shares(&format!("whole = {whole} AND header -> 'token' = '{}'", share.header.token))?;
            // It may have been resumed since.
            if known
                .first()
                .is_none_or(|known| (known.rounds, known.is_complete) <= (share.rounds, share.is_complete))
            {
                self.import(
                    file.copy.path(),
                    share.number,
                    Some(whole),
                    known.first().map(|known| known.number),
                )?;
            }
        }
        let run = self.run_numbered(whole)?;
        self.set_complete(&run.id, run.complete).map(|()| run.id)
    }

    fn run_to_join(&self, given: &[&Share]) -> Result<Option<i64>> {
        let mut wholes =
            self.database.prepare("SELECT DISTINCT whole FROM runs WHERE whole NOT NULL ORDER BY 1 DESC")?;
        let mut lacking = None;
        for whole in wholes.query_map([], |row| row.get::<_, i64>(0))? {
            let whole = whole?;
            let parts = self.shares(&format!("whole = {whole}"))?;
            let any = |test: fn(&Share, &Share) -> bool| {
                parts.iter().any(|part| given.iter().any(|new| test(part, new)))
            };
            if any(|part, new| part.header.token == new.header.token) {
                return Ok(Some(whole));
            }
            // Otherwise it is a repetition of the study.
            if !any(|part, new| part.is_complete && part.index() == new.index())
                && parts[0].conflict_with(given[0])?.is_none()
            {
                lacking = lacking.or(Some(whole));
            }
        }
        Ok(lacking)
    }

    /// `condition` is our own SQL.
    fn shares(&self, condition: &str) -> Result<Vec<Share>> {
        let mut query = self.database.prepare(&format!(
            "SELECT number, header, complete, (SELECT count(*) FROM rounds WHERE run = number) FROM runs WHERE {condition}"
        ))?;
        let share = |row: &rusqlite::Row| {
            Ok(Share {
                number: row.get(0)?,
                header: super::read::from_json(row, 1)?,
                is_complete: row.get(2)?,
                rounds: row.get(3)?,
            })
        };
        query.query_and_then([], share)?.collect()
    }

    /// Copies run `number` of the store at `from`, in place of our own run `replaced`.
    fn import(&mut self, from: &Path, number: i64, whole: Option<i64>, replaced: Option<i64>) -> Result<()> {
        self.database.execute("ATTACH ? AS other", [from.to_string_lossy()])?;
        let transaction = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        replaced.map(|replaced| delete(&transaction, replaced)).transpose()?;
        // Reading it hides the passwords that an earlier release missed.
        let header: Header = transaction.query_row_and_then(
            "SELECT header FROM other.runs WHERE number = ?",
            [number],
            |row| super::read::from_json(row, 0),
        )?;
        let new: i64 = transaction.query_row(
            "INSERT INTO main.runs (id, header, complete, whole)
             SELECT 'share ' || hex(randomblob(8)), ?3, complete, ?2 FROM other.runs WHERE number = ?1 RETURNING number",
            params![number, whole, serde_json::to_string(&header)?],
            |row| row.get(0),
        )?;
        for table in TABLES {
            let list = "SELECT group_concat(name) FROM pragma_table_info(?, 'main') WHERE name <> 'run'";
            let columns: String = transaction.query_row(list, [table], |row| row.get(0))?;
            let copy = format!(
                "INSERT INTO main.{table} (run, {columns}) SELECT ?, {columns} FROM other.{table} WHERE run = ? ORDER BY rowid"
            );
            transaction.execute(&copy, [new, number])?;
        }
        transaction.commit()?;
        Ok(self.database.execute_batch("DETACH other")?)
    }

    /// For one that was refused before it measured anything.
    pub fn forget_run(&mut self, run: &str) -> Result<()> {
        let number = self.number_of(run)?;
        delete(&self.database, number)
    }
}

fn delete(database: &rusqlite::Connection, run: i64) -> Result<()> {
    for table in TABLES.iter().rev() {
        database.execute(&format!("DELETE FROM main.{table} WHERE run = ?"), [run])?;
    }
    Ok(database.execute("DELETE FROM main.runs WHERE number = ?", [run]).map(drop)?)
}
