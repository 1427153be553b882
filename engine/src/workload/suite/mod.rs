//! The steps of a suite. Each is a case of scripts, and all share their rounds, since there are too many for a minute each.

mod read;

pub use read::READER;

use super::scripts::{ScriptRun, plan, priming};
use crate::driver::{Extent, Threads};
use crate::experiment::{Case, Experiment, Method, Protocol, ScheduleReason};
use crate::measure::planning::{self, Observation, Pilot, SHORTEST_SLICED, SHORTEST_WARM_UP};
use crate::measure::{
    Budget, CaseRun, Grouping, ManagedServer, Needs, Runner, Running, RunningSide, Start, StopRule, placement,
};
use crate::observe::statement::EXECUTIONS_TO_SETTLE_A_PLAN;
use crate::store::{Plan, Round};
use crate::words;
use anyhow::Result;
use rand::rngs::StdRng;
use std::time::Duration;

const PILOT: Duration = Duration::from_millis(30);
/// Enough for some twenty turns.
const WRITING: Duration = Duration::from_millis(400);
const WARM_UP_FOR_WRITING: Duration = Duration::from_millis(100);
/// For each step and side. They pool it.
const BUDGET: Duration = Duration::from_secs(8);

pub struct SuiteSteps;

impl Runner for SuiteSteps {
    fn needs(&self, experiment: &Experiment, case: Case) -> Needs {
        Needs { grouping: Grouping::SharedRounds, is_rehearsed: false, ..Needs::usual(experiment, case) }
    }

    fn forecast(&self, experiment: &Experiment, _: Case) -> Duration {
        planning::shared_rounds(experiment, WRITING).unwrap_or(budget(experiment))
    }

    fn observe(&self, side: &mut RunningSide, seed: u64) -> Result<Observation> {
        let (case, mut run) = (side.case, ScriptRun::open_warm(side, seed)?);
        let is_lone = case.load.clients == 1 && case.can_pin_backends();
        let _confinement =
            placement::apply(&case.experiment.method.placement_for(is_lone), [(&*side, &run as _)])?;
        let threads = Threads::start(case.load.threads)?;
        run.run(side, &threads, Extent::Operations(1))?;
        let tally = run.run(side, &threads, Extent::Time(PILOT))?;
        Ok(Observation {
            latency: tally.client_time / tally.attempted().max(1) as u32,
            ..Observation::default()
        })
    }

    fn plan(
        &self,
        CaseRun { case, .. }: &CaseRun,
        pilot: &Pilot,
        _: &mut StdRng,
    ) -> Result<(Plan, Option<Round>)> {
        let (writes, slowest) = (!case.only_reads(), pilot.slowest());
        let measuring = if writes { WRITING } else { SHORTEST_SLICED }.max(slowest * 2);
        let (slice, operations_per_slice) = plan::slices(case.load, pilot, measuring);
        let obstacles = pilot.obstacles.against_slices(writes, ScheduleReason::Writes);
        let plain = planning::plain(
            case,
            obstacles.with_long_slices(plan::has_long_slices(case.load, pilot)),
            measuring,
            true,
        );
        let is_sliced = !plain.schedule.is_unbroken();
        let plan = Plan {
            warm_up: if writes { WARM_UP_FOR_WRITING } else { SHORTEST_WARM_UP },
            slice: if is_sliced { slice } else { plain.slice },
            operations_per_slice: operations_per_slice.filter(|_| is_sliced),
            budget: budget(case.experiment),
            ..plain
        };
        Ok((plan, None))
    }

    fn stop_rule(&self, method: &Method) -> StopRule<'static> {
        method.rounds.map_or(StopRule::Decided, StopRule::Rounds)
    }

    fn announcement(&self, runs: &[CaseRun], budget: &Budget) -> Option<String> {
        Some(format!(
            "Measuring {}: {}",
            words::count(runs.len(), "step"),
            budget.limit_in_words(&runs[0].case)
        ))
    }

    fn start(&self, side: &mut RunningSide, Start { seed, plan, .. }: Start) -> Result<Box<dyn Running>> {
        // The first step that writes does it for all.
        if plan.is_some_and(|(plan, _)| plan.writes)
            && side.observe(ManagedServer::has_written)? == Some(false)
        {
            priming::run_on_all_tables(side, seed)?;
        }
        let mut run = ScriptRun::open_warm(side, seed)?;
        if side.case.programs[side.side].protocol() == Protocol::Prepared {
            run.fewest_to_warm_up = EXECUTIONS_TO_SETTLE_A_PLAN.into();
        }
        Ok(Box::new(run))
    }
}

/// For one step.
fn budget(experiment: &Experiment) -> Duration {
    let steps = experiment.workloads.iter().filter(|workload| workload.is_a_suite_step()).count().max(1);
    let shared = Method::DEFAULT_BUDGET / steps as u32 * experiment.method.points();
    experiment.method.budget.unwrap_or(shared.max(BUDGET * experiment.sides.len() as u32))
}
