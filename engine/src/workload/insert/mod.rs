//! The Insert Benchmark: ten steps in a sequence, whose statements are our own. docs/insert-benchmark.md describes it.

mod achieved;
mod aftermath;
mod client;
mod pacer;
mod read;
mod run;
mod settling;
mod sql;
mod worker;

pub use read::READER;
pub use sql::{InsertTable, Specimen};

use crate::experiment::insert_benchmark::{Phase, StatementKind};
use crate::experiment::{Access, Case, Driver, Driving, Experiment, InsertStep};
use crate::measure::planning::{self, Pilot};
use crate::measure::{Budget, CaseRun, DataUse, Needs, Runner, Running, RunningSide, Start};
use crate::stats::MIN_ROUNDS;
use crate::store::{Examination, Plan, Round};
use crate::words;
use anyhow::Result;
use rand::rngs::StdRng;
use std::time::Duration;

impl Runner for InsertStep {
    fn needs(&self, experiment: &Experiment, case: Case) -> Needs {
        Needs {
            ends_by_itself: true,
            // Each step needs all those before it.
            is_rehearsed: false,
            is_one_sequence: true,
            connections: case.point.load.clients * self.connections_per_client(),
            driving: Driving { timeout: self.benchmark.timeout, ..Driving::default() },
            data: DataUse::Changes,
            table_bytes: self.benchmark.table_bytes(),
            wal_bytes: self.benchmark.wal_bytes(),
            ..Needs::usual(experiment, case)
        }
    }

    fn conflicts(&self, experiment: &Experiment, _: Case) -> Vec<(bool, &'static str)> {
        vec![
            (
                experiment.access != Access::Scratch,
                "the Insert Benchmark makes its own tables, in a scratch schema\nhint: leave out --in-place",
            ),
            (
                experiment.driver == Driver::Pgbench || experiment.method.asks_for_slices(),
                "the Insert Benchmark's steps run unsliced, on our own driver\nhint: leave out --schedule and --driver",
            ),
            (
                experiment.workloads.iter().all(|workload| workload.step().is_some())
                    && experiment.sides.iter().any(|side| side.protocol.is_some()),
                "how its statements are sent is part of the Insert Benchmark\nhint: leave out --protocol",
            ),
        ]
    }

    fn forecast(&self, experiment: &Experiment, _: Case) -> Duration {
        let (method, sides) = (&experiment.method, experiment.sides.len());
        let round = self.benchmark.usual_time() * sides as u32;
        let affordable = method.budget.map(|budget| budget.div_duration_f64(round).max(1.0) as usize);
        self.usual_time() * (sides * method.rounds.or(affordable).unwrap_or(MIN_ROUNDS)) as u32
    }

    /// It takes as long as its rows do. Without a budget, it ends after the fewest rounds.
    fn plan(
        &self,
        CaseRun { case, .. }: &CaseRun,
        pilot: &Pilot,
        _: &mut StdRng,
    ) -> Result<(Plan, Option<Round>)> {
        // Beside queries, the writers are idle most of the time.
        let is_alone = self.leading_kind() == StatementKind::Query || self.phase == Phase::Load;
        let budget = case.experiment.method.budget.unwrap_or_default();
        Ok((
            Plan { writes: true, budget, ..planning::plain(case, pilot.obstacles, Duration::ZERO, is_alone) },
            None,
        ))
    }

    fn announcement(&self, runs: &[CaseRun], budget: &Budget) -> Option<String> {
        let (first, method) = (&runs[0].case, &runs[0].case.experiment.method);
        let (round, rounds) =
            (self.benchmark.usual_time() * first.sides.len() as u32, planning::fewest_rounds(method));
        let length = match Some(budget.limit).filter(|limit| !limit.is_zero() && method.rounds.is_none()) {
            Some(limit) if limit >= round => format!("at most {}", words::span(limit)),
            Some(_) => format!("the budget is too small even for one round, of about {}", words::span(round)),
            None => {
                let hint = if method.rounds.is_none() { "; --rounds or --budget sets a limit" } else { "" };
                format!(
                    "{} or more for {}{hint}",
                    words::span(round * rounds),
                    words::count(rounds as usize, "round")
                )
            }
        };
        let params = first.title.strip_prefix(&first.workload.name).unwrap_or_default();
        Some(format!("Measuring the Insert Benchmark{params}: {length}"))
    }

    fn start(&self, side: &mut RunningSide, start: Start) -> Result<Box<dyn Running>> {
        Ok(Box::new(run::InsertRun::start(*self, side, start.seed)?))
    }

    fn examinations(&self, run: &CaseRun) -> Option<Vec<Examination>> {
        Some(aftermath::examinations(&run.case, &run.record))
    }
}
