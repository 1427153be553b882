//! Query files. Each is a case, and all share their rounds.

mod committing;
mod files;
mod priming;
mod read;

pub use committing::commit_updates_under_a_setup;
pub use read::READER;

use crate::driver::{Extent, Threads};
use crate::experiment::{Case, Driving, Experiment, Method, Obstacles, Protocol, ScheduleReason};
use crate::measure::planning::{
    self, NEEDS_NO_WARM_UP, Observation, Pilot, SHORTEST_SLICE, SHORTEST_WARM_UP,
};
use crate::measure::{
    Budget, CaseRun, DataUse, Grouping, Needs, PreparedCase, Runner, Running, RunningSide, Start, StopRule,
    placement,
};
use crate::observe::statement::EXECUTIONS_TO_SETTLE_A_PLAN;
use crate::store::{CaseRecord, Plan, Round};
use crate::words;
use anyhow::Result;
use rand::rngs::StdRng;
use std::time::Duration;

const PILOT: Duration = Duration::from_millis(20);
const MEASURING: Duration = Duration::from_millis(100);
const ROUNDS_WITH_COUNTS: usize = 3;

pub struct Queries;

impl Runner for Queries {
    fn needs(&self, experiment: &Experiment, case: Case) -> Needs {
        let usual = Needs::usual(experiment, case);
        Needs {
            grouping: Grouping::SharedRounds,
            obstacles: Obstacles {
                to_slices: experiment.has_a_background().then_some(ScheduleReason::Background),
                ..usual.obstacles
            },
            // Its pilot tries it, and a mistake in it is a result.
            is_rehearsed: false,
            has_clients: false,
            driving: Driving { timeout: experiment.driving.timeout, ..Driving::default() },
            data: DataUse::RolledBack,
            ..usual
        }
    }

    /// They pool it, and what the clear ones leave goes to the others.
    fn forecast(&self, experiment: &Experiment, _: Case) -> Duration {
        planning::shared_rounds(experiment, MEASURING + 2 * SHORTEST_WARM_UP)
            .unwrap_or(usual_budget(experiment))
    }

    fn observe(&self, side: &mut RunningSide, seed: u64) -> Result<Observation> {
        let (case, mut run) = (side.case, committing::open(side, seed)?);
        let confinement = placement::apply(
            &case.experiment.method.placement_for(case.can_pin_backends()),
            [(&*side, &run as _)],
        )?;
        let threads = Threads::start(1)?;
        let mut tally = run.run(side, &threads, Extent::Operations(1))?;
        // After a first run this slow, a second would tell no more.
        if tally.client_time < NEEDS_NO_WARM_UP {
            tally = run.run(side, &threads, Extent::Time(PILOT))?;
        }
        drop((confinement, run));
        let latency = tally.client_time / tally.attempted().max(1) as u32;
        let warm_after = match !case.only_reads() && latency < NEEDS_NO_WARM_UP {
            true => priming::time_to_settle(side, seed, latency)?,
            false => Some(Duration::ZERO),
        };
        Ok(Observation { latency, warm_after, ..Observation::default() })
    }

    /// All sides run the same count in a slice, and so the same draws.
    fn plan(
        &self,
        CaseRun { case, .. }: &CaseRun,
        pilot: &Pilot,
        _: &mut StdRng,
    ) -> Result<(Plan, Option<Round>)> {
        let (method, sides, slowest) = (&case.experiment.method, case.sides.len(), pilot.slowest());
        let plain = planning::plain(case, pilot.obstacles, MEASURING.max(slowest), true);
        let slice = if plain.schedule.is_unbroken() { MEASURING } else { SHORTEST_SLICE }.max(slowest);
        let warm_up = match case.programs.iter().any(|program| program.protocol() == Protocol::Prepared) {
            true => SHORTEST_WARM_UP.max(slowest * EXECUTIONS_TO_SETTLE_A_PLAN),
            false if slowest > NEEDS_NO_WARM_UP => Duration::ZERO,
            false => SHORTEST_WARM_UP,
        };
        let warm_after =
            pilot.sides.iter().try_fold(Duration::ZERO, |most, side| Some(most.max(side.warm_after?)));
        let plan = Plan {
            writes: !case.only_reads(),
            warm_up: warm_up.max(warm_after.unwrap_or(planning::longest_warm_up(method, sides))),
            warm_up_cut_short: warm_after.is_none(),
            slice: if plain.schedule.suspends() { plain.slice } else { slice },
            operations_per_slice: Some(vec![slice.div_duration_f64(slowest).round().max(1.0) as u64; sides]),
            ..plain
        };
        let before = warm_up.max(slowest.min(NEEDS_NO_WARM_UP)) + priming::length(&plan);
        let needed = (plan.measuring + before) * sides as u32 * (planning::fewest_rounds(method) + 1);
        Ok((
            Plan { budget: method.budget.unwrap_or(usual_budget(case.experiment).max(needed)), ..plan },
            None,
        ))
    }

    fn stop_rule(&self, method: &Method) -> StopRule<'static> {
        method.rounds.map_or(StopRule::Decided, StopRule::Rounds)
    }

    fn announcement(&self, runs: &[CaseRun], budget: &Budget) -> Option<String> {
        let limit = budget.limit_in_words(&runs[0].case);
        let open = runs.iter().filter(|run| run.is_open()).count();
        Some(format!("Measuring {}: {limit}", words::count(open, "query")))
    }

    fn warm_up(&self, plan: &Plan) -> Duration {
        if plan.writes { plan.warm_up.min(SHORTEST_WARM_UP) } else { plan.warm_up }
    }

    fn start(&self, side: &mut RunningSide, Start { seed, plan, .. }: Start) -> Result<Box<dyn Running>> {
        if let Some((plan, record)) = plan {
            priming::run(side, seed, plan)?;
            let is_counted = needs_explaining(side.case, record);
            side.observe(|server| server.count_activity(is_counted))?;
        }
        let mut run = committing::open(side, seed)?;
        // Its turns go by count, so its time for warming up may hold too few of them.
        if side.case.programs[side.side].protocol() == Protocol::Prepared {
            run.fewest_to_warm_up = EXECUTIONS_TO_SETTLE_A_PLAN.into();
        }
        Ok(Box::new(run))
    }
}

/// For one query.
fn usual_budget(experiment: &Experiment) -> Duration {
    const LEAST: Duration = Duration::from_secs(4);
    let count = experiment.workloads.iter().filter(|workload| workload.is_a_query()).count().max(1);
    experiment
        .method
        .budget
        .unwrap_or(LEAST.max(Method::DEFAULT_BUDGET / count as u32) * experiment.method.points())
}

/// Whether it looks different enough to be worth reading the statistics for.
fn needs_explaining(case: &PreparedCase, record: &CaseRecord) -> bool {
    let differs = |side| {
        record
            .speed_between(0, side)
            .is_some_and(|it| (it.ratio() - 1.0).abs() > case.experiment.method.margin)
    };
    (case.experiment.is_searching() && !case.experiment.method.for_search
        || record.rounds.len() >= 2 && (1..case.sides.len()).any(differs))
        && record.totals(0).filter(|totals| totals.evidence.counted.is_some()).count() < ROUNDS_WITH_COUNTS
}
