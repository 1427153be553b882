//! A soak: each side in turn runs the workload for a long time on the same connections, and is watched.

mod memory_contexts;
mod probes;
mod read;
mod run;
mod sampler;
mod surveyor;

pub use read::READER;

use crate::experiment::soak::{MemoryLimit, Soak};
use crate::experiment::{Case, Driver, Driving, Experiment, Method, Obstacles, ScheduleReason};
use crate::measure::planning::{self, Pilot, RESTART_AND_WARM_UP};
use crate::measure::{Budget, CaseRun, DataUse, Needs, Runner, Running, RunningSide, Start, StopRule};
use crate::store::{Plan, Round};
use crate::words;
use anyhow::Result;
use rand::rngs::StdRng;
use std::time::Duration;

/// Two for locks, one each for sizes and memory contexts, and one that comes and goes.
const CONNECTIONS_OF_PROBES: usize = 5;
/// For a job, which takes as long as it does.
const GUESSED_TIME: Duration = Duration::from_secs(10);

fn rounds(method: &Method) -> usize {
    method.rounds.unwrap_or(1)
}

impl Runner for Soak {
    fn needs(&self, experiment: &Experiment, case: Case) -> Needs {
        Needs {
            obstacles: Obstacles::default().against_both(true, ScheduleReason::Uncompared),
            ends_by_itself: true,
            is_piloted: false,
            is_steady: false,
            // Running its script once more would be outside its limit on memory.
            is_compared: false,
            connections: case.point.load.clients + CONNECTIONS_OF_PROBES,
            driving: Driving { timeout: self.timeout, ..experiment.driving },
            // A clean shutdown could take long.
            data: DataUse::Spends,
            memory_limit: self.memory_limit,
            ..Needs::usual(experiment, case)
        }
    }

    fn conflicts(&self, experiment: &Experiment, _: Case) -> Vec<(bool, &'static str)> {
        vec![
            (
                self.memory_limit != MemoryLimit::Off && experiment.has_existing_sides(),
                "pgversus can neither see nor limit an existing server's memory, so a leak could bring it down\n\
                 hint: name its version instead, or accept that with --memory-limit off",
            ),
            (
                experiment.driver == Driver::Pgbench || experiment.method.asks_for_slices(),
                "a soak runs one side after the other, on our own driver\nhint: leave out --schedule and --driver",
            ),
        ]
    }

    fn forecast(&self, experiment: &Experiment, case: Case) -> Duration {
        let each = case.point.time.unwrap_or(GUESSED_TIME) + RESTART_AND_WARM_UP;
        each * (experiment.sides.len() * rounds(&experiment.method)) as u32
    }

    fn plan(
        &self,
        CaseRun { case, .. }: &CaseRun,
        pilot: &Pilot,
        _: &mut StdRng,
    ) -> Result<(Plan, Option<Round>)> {
        let (method, time) = (&case.experiment.method, case.experiment.method.time.unwrap_or_default());
        let budget = time * (case.sides.len() * rounds(method)) as u32;
        Ok((Plan { budget, ..planning::plain(case, pilot.obstacles, time, false) }, None))
    }

    fn stop_rule(&self, method: &Method) -> StopRule<'static> {
        StopRule::Rounds(rounds(method))
    }

    fn announcement(&self, runs: &[CaseRun], _: &Budget) -> Option<String> {
        let method = &runs[0].case.experiment.method;
        let length =
            method.time.map_or("until the job ends".to_owned(), |time| format!("for {}", words::span(time)));
        let again = if rounds(method) > 1 { format!(", {} times", rounds(method)) } else { String::new() };
        Some(format!("Soaking {}: {length} on each side{again}", runs[0].case.title))
    }

    fn start(&self, side: &mut RunningSide, start: Start) -> Result<Box<dyn Running>> {
        Ok(Box::new(run::SoakRun::start(*self, side, start.seed)?))
    }
}
