//! Scripts in pgbench's language, which clients run over and over.

mod pgbench;
mod pilot;
pub mod plan;
pub mod priming;
mod read;
mod run;

pub use read::{READER, name_of, read};
pub use run::ScriptRun;

use crate::experiment::{Case, Experiment, Method};
use crate::measure::planning::{self, Observation, Pilot};
use crate::measure::{CaseRun, ManagedServer, Needs, Runner, Running, RunningSide, Start};
use crate::stats::MIN_ROUNDS;
use crate::store::{Plan, Round};
use anyhow::Result;
use rand::rngs::StdRng;
use std::time::Duration;

pub struct Scripts;

impl Runner for Scripts {
    fn needs(&self, experiment: &Experiment, case: Case) -> Needs {
        // Trying each of many queries would take a start of the server, and a copy of the data if it writes.
        Needs { is_rehearsed: !case.workload.is_a_mix(), ..Needs::usual(experiment, case) }
    }

    fn forecast(&self, experiment: &Experiment, case: Case) -> Duration {
        let method = &experiment.method;
        // Without -T, rounds that were asked for are made to fill the budget, if they fit into it.
        let Some(time) = case.point.time else {
            let round = 2 * planning::SHORTEST_SLICED * experiment.sides.len() as u32;
            return method
                .budget
                .unwrap_or(Method::DEFAULT_BUDGET)
                .max(round * method.rounds.unwrap_or(0) as u32);
        };
        let round = planning::usual_round(experiment, case, time);
        match (method.rounds, method.budget) {
            (Some(rounds), _) => round * rounds as u32,
            (None, Some(budget)) => budget.max(round),
            (None, None) => Method::DEFAULT_BUDGET.max(round * MIN_ROUNDS as u32),
        }
    }

    fn observe(&self, side: &mut RunningSide, seed: u64) -> Result<Observation> {
        pilot::observe(&mut ScriptRun::open_warm(side, seed)?, side)
    }

    fn plan(
        &self,
        CaseRun { case, .. }: &CaseRun,
        pilot: &Pilot,
        _: &mut StdRng,
    ) -> Result<(Plan, Option<Round>)> {
        let plan = match case.needs.is_piloted {
            true => plan::choose(&case.experiment.method, case.load, pilot),
            false => plan::in_a_sequence(case, pilot),
        };
        Ok((plan, None))
    }

    fn start(&self, side: &mut RunningSide, Start { seed, plan, .. }: Start) -> Result<Box<dyn Running>> {
        plan.map_or(Ok(()), |(plan, _)| priming::run(side, &plan.primed_tables, seed))?;
        let workload = side.case.workload;
        if workload.in_sequence && workload.suite.as_ref().is_some_and(|part| part.follows_settling) {
            let (mut admin, vacuum) = (side.administer()?, side.version().full_vacuum_sql());
            [vacuum, "ANALYZE"].iter().try_for_each(|sql| admin.query(sql).map(drop))?;
            side.observe(ManagedServer::checkpoint)?;
        }
        let run =
            if workload.in_sequence { ScriptRun::open(side, seed) } else { ScriptRun::open_warm(side, seed) };
        Ok(match side.case.pgbench.filter(|_| plan.is_some()) {
            Some(build) => Box::new(pgbench::PgbenchRun::after(run?, side, build, seed)?),
            None => Box::new(run?),
        })
    }
}
