//! Runs the DDL once to count its rows, and then again and again to see the catalogs grow.

use crate::driver::{Tally, Walk};
use crate::host::clock::SideTime;
use crate::measure::{Finished, Progress, Running, RunningSide, Turn, cause_of};
use crate::observe::footprint::Baseline;
use crate::observe::relations;
use crate::observe::statement::Request;
use crate::store::{DdlRecord, Latencies, Totals};
use crate::wire::Connection;
use anyhow::{Context, Result};
use std::time::Duration;

/// Enough for a catalog that gains few rows to need several new pages.
const MOST_REPEATS: u64 = 300;
const TIME_FOR_REPEATS: Duration = Duration::from_secs(15);

pub struct DdlRun {
    walk: Walk,
    admin: Connection,
    record: DdlRecord,
    end: SideTime,
}

impl DdlRun {
    pub fn start(side: &mut RunningSide, seed: u64) -> Result<Self> {
        let mut walk = Walk::new(&side.case.programs[side.side], seed)?;
        let baseline = Baseline::take(&mut side.administer()?)?;
        let mut session = side.target()?.connect()?;
        run_script(&mut walk, &mut session)?;
        session.query("RESET ALL; RESET ROLE")?;
        let (mut additions, relations) = baseline.what_stands(&mut session)?;
        drop(session);
        side.server.iter_mut().try_for_each(|server| server.take_activity().map(drop))?;

        let mut admin = side.administer()?;
        baseline.complete(&mut admin, &mut additions)?;
        let block_bytes = admin.query_row("SHOW block_size")?.get(0)?;
        let record = DdlRecord { block_bytes, additions, relations, ..DdlRecord::default() };
        let mut run = DdlRun { walk, admin, record, end: side.clock.now() + TIME_FOR_REPEATS };
        run.note_sizes(side).map(|()| run)
    }

    fn note_sizes(&mut self, side: &RunningSide) -> Result<()> {
        // Our own schemas go into pg_namespace.
        let names = Vec::from_iter(
            self.record.additions.keys().map(String::as_str).filter(|name| *name != "pg_namespace"),
        );
        for (name, now) in relations::some_catalogs(&mut self.admin, side.version(), &names)? {
            let steps = self.record.growth.entry(name).or_default();
            if steps.last().is_none_or(|(_, last)| now.all_bytes() > last.all_bytes()) {
                steps.push((self.record.repeats, now));
            }
        }
        Ok(())
    }

    /// In a schema of its own, so that its names are free.
    fn repeat(&mut self, side: &RunningSide) -> Result<()> {
        let (mut session, schema) =
            (side.target()?.connect()?, format!("pgversus_run_{}", self.record.repeats));
        session.query(&format!(
            "CREATE SCHEMA {schema}; SELECT set_config('search_path', '{schema}, ' || current_setting('search_path'), false)"
        ))?;
        run_script(&mut self.walk, &mut session)?;
        // As its end would, but that happens behind our back.
        Ok(session.query("DISCARD TEMP").map(drop)?)
    }
}

impl Running for DdlRun {
    fn backends(&self) -> Vec<i32> {
        Vec::new()
    }

    /// By one repeat.
    fn advance(&mut self, side: &mut RunningSide, _: Turn) -> Result<Progress> {
        self.record.no_repeats =
            self.repeat(side).err().map(|trouble| cause_of(&trouble).lines().take(1).collect());
        crate::host::interrupt::check()?;
        self.record.repeats += u64::from(self.record.no_repeats.is_none());
        let noted = self.note_sizes(side);
        side.explained(noted)?;
        let is_done = self.record.no_repeats.is_some()
            || self.record.repeats == MOST_REPEATS
            || side.clock.now() >= self.end;
        Ok(Progress::of(is_done.then(Tally::default)))
    }

    fn finish(&mut self, _: &mut RunningSide) -> Result<Finished> {
        let totals = Totals { ddl: Some(std::mem::take(&mut self.record)), ..Totals::default() };
        Ok(Finished { totals, latencies: Latencies::new()?, counted: 0 })
    }
}

fn run_script(walk: &mut Walk, session: &mut Connection) -> Result<()> {
    walk.begin(0);
    while let Some(drawn) = walk.next_statement()? {
        let (request, mut captured) = (Request { text: drawn.text, parameters: drawn.parameters }, Ok(()));
        let outcome = request.run(session, true, |frame| {
            if captured.is_ok() {
                captured = walk.take(frame);
            }
        });
        outcome.map_err(anyhow::Error::from).and(captured).with_context(|| walk.place_of(drawn.command))?;
    }
    Ok(())
}
