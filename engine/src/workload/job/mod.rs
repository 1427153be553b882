//! Jobs: one whole run of a script or a program is the operation. Each side runs it equally often.

mod read;
mod run;

pub use read::{READER, read};

use crate::experiment::{Access, Case, Driving, Experiment, Job, Method, Obstacles, ScheduleReason};
use crate::host::machine;
use crate::measure::planning::{self, LONGEST_SLICE, MOST_SLICED_ROUNDS, Pilot, SHORTEST_SLICED};
use crate::measure::{CaseRun, DataUse, Needs, Runner, Running, RunningSide, Start};
use crate::store::{Plan, Resources, Round};
use anyhow::Result;
use rand::rngs::StdRng;
use std::time::{Duration, Instant};

/// Less than this is housekeeping, such as the pruning of a catalog.
const LITTLE_WAL: u64 = 100_000;
/// The kernel reads ahead, and would do so in another side's turn.
const MUCH_READING_PER_SECOND: f64 = 20e6;
const MOST_RUNS: f64 = 1000.0;

impl Runner for Job {
    fn needs(&self, experiment: &Experiment, case: Case) -> Needs {
        let in_sequence = case.workload.in_sequence;
        let usual = Needs::usual(experiment, case);
        // -T and -R are for the scripts beside it.
        let is_paced = usual.obstacles.to_slices == Some(ScheduleReason::OwnPace) && !in_sequence;
        let obstacles =
            Obstacles { to_slices: usual.obstacles.to_slices.filter(|_| !is_paced), ..usual.obstacles };
        Needs {
            obstacles: obstacles.against_both(self.cold, ScheduleReason::Cold),
            ends_by_itself: true,
            is_piloted: false,
            is_steady: false,
            has_clients: in_sequence,
            driving: Driving {
                timeout: self.timeout,
                per_command: experiment.driving.per_command,
                ..Driving::default()
            },
            data: if self.fresh || self.cold { DataUse::Spends } else { DataUse::Changes },
            warms_the_buffers: !self.cold,
            ..usual
        }
    }

    fn conflicts(&self, experiment: &Experiment, case: Case) -> Vec<(bool, &'static str)> {
        let has_existing = experiment.has_existing_sides();
        vec![
            (
                case.workload.in_sequence && (self.fresh || self.cold),
                "a sequence keeps its server and data, and --fresh and --cold renew them\nhint: leave one out",
            ),
            (
                has_existing && self.cold,
                "--cold restarts the server, and pgversus never restarts an existing one",
            ),
            (
                has_existing && self.command.is_some(),
                "pgversus cannot tell what a program would do to an existing server\nhint: write the job as SQL, for --job",
            ),
            (
                experiment.access != Access::Scratch && self.fresh,
                "--in-place uses the tables that are there, so they cannot be restored",
            ),
        ]
    }

    /// How long it runs cannot be known.
    fn forecast(&self, experiment: &Experiment, case: Case) -> Duration {
        let restarts = planning::usual_round(experiment, case, Duration::ZERO)
            * planning::fewest_rounds(&experiment.method);
        let method = &experiment.method;
        method.rounds.map(|_| restarts).or(method.budget).unwrap_or(Method::DEFAULT_BUDGET.max(restarts))
    }

    /// Runs the job once on each side, and plans from that. A job may take hours, so if the plan is for rounds just
    /// like this one, it counts as the first.
    fn plan(&self, run: &CaseRun, pilot: &Pilot, random: &mut StdRng) -> Result<(Plan, Option<Round>)> {
        let (case, sides) = (&run.case, run.sides_left());
        let unsliced = pilot.obstacles.against_slices(true, ScheduleReason::LongSlices);
        let one_run = Plan { writes: false, ..planning::plain(case, unsliced, Duration::ZERO, false) };
        if case.workload.in_sequence {
            return Ok((one_run, None));
        }
        // Ready beforehand and again afterwards, so that the time holds a restore exactly when every round will.
        case.prepare_data(&sides)?;
        let began = Instant::now();
        let (mut first, running) = crate::measure::run_round_alone(run, &one_run, random)?;
        case.prepare_data(&sides)?;
        let totals = || sides.iter().map(|side| &first.sides[*side].totals);
        let sum = |bytes: fn(Resources) -> Option<u64>| {
            totals().filter_map(|totals| bytes(totals.evidence.resources?)).sum::<u64>()
        };
        let timed = Duration::from_secs_f64(totals().map(|totals| totals.seconds).sum());
        let seen = FirstRound {
            keeps_the_disk_busy: sum(|used| used.write_bytes) > machine::dirty_bytes_held_back()?
                || sum(|used| used.read_bytes) as f64
                    > MUCH_READING_PER_SECOND * timed.as_secs_f64().max(1.0),
            sides: sides.len() as u32,
            timed,
            running,
            spent: began.elapsed(),
            writes: case.known_writing_share > 0.0
                || totals().any(|totals| totals.wal_bytes > Some(LITTLE_WAL)),
        };
        let plan = self.plan_from(&case.experiment.method, &seen, pilot.obstacles);
        first.conditions.overhead_seconds = seen.spent.saturating_sub(seen.timed).as_secs_f64();
        let is_alike = plan.runs() == 1 && plan.schedule.name() == one_run.schedule.name();
        Ok((plan, is_alike.then_some(first)))
    }

    fn start(&self, side: &mut RunningSide, start: Start) -> Result<Box<dyn Running>> {
        Ok(Box::new(run::JobRun::start(self, side, start)?))
    }
}

/// What running a job once on each side took. The times are sums over the sides.
struct FirstRound {
    sides: u32,
    /// The runs themselves.
    timed: Duration,
    /// With what comes before each run.
    running: Duration,
    /// With starting and restoring too.
    spent: Duration,
    writes: bool,
    keeps_the_disk_busy: bool,
}

impl Job {
    fn plan_from(&self, method: &Method, seen: &FirstRound, obstacles: Obstacles) -> Plan {
        let rounds = planning::fewest_rounds(method);
        let budget = method.budget.unwrap_or(method.usual_budget().max(seen.spent * rounds));
        // From here on, times are for all sides in one round.
        let restart = seen.spent.saturating_sub(seen.running);
        let affordable = |rounds: u32| (budget.saturating_sub(seen.spent) / rounds).saturating_sub(restart);
        let adequate = (SHORTEST_SLICED * seen.sides).max(restart).max(affordable(MOST_SLICED_ROUNDS));
        let fitting = adequate.min(affordable(rounds)).div_duration_f64(seen.running);
        let runs = if self.fresh { 1 } else { fitting.clamp(1.0, MOST_RUNS) as u32 };
        let one_run = seen.timed / seen.sides;
        let (schedule, reason) = obstacles
            .against_suspending(seen.keeps_the_disk_busy, ScheduleReason::Device)
            .against_slices(seen.writes, ScheduleReason::Writes)
            .against_slices(runs == 1, ScheduleReason::LongSlices)
            .with_long_slices(one_run > LONGEST_SLICE)
            .choose(method.schedule);
        Plan {
            schedule,
            schedule_reason: Some(reason),
            writes: seen.writes,
            primed_tables: Vec::new(),
            slice: if schedule.suspends() { planning::shortest_turn(1, seen.writes) } else { one_run },
            runs: Some(runs.into()),
            measuring: one_run * runs,
            budget: method.rounds.map_or(budget, |_| (restart + seen.running * runs) * rounds),
            placement: method.placement_for(false),
            warm_up: Duration::ZERO,
            warm_up_cut_short: false,
            operations_per_slice: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quick_job_runs_often_and_is_sliced_unless_it_writes_or_needs_fresh_data() {
        let plan = |millis, writes, fresh| {
            let timed = Duration::from_millis(millis) * 2;
            let seen = FirstRound {
                sides: 2,
                timed,
                running: timed,
                spent: timed + Duration::from_millis(400),
                writes,
                keeps_the_disk_busy: millis > 1_000_000,
            };
            let plan =
                Job { fresh, ..Job::default() }.plan_from(&Method::default(), &seen, Obstacles::default());
            (plan.runs(), plan.schedule.name(), plan.budget.as_secs())
        };
        assert_eq!(plan(24, false, false), (10, "sliced", 60));
        assert_eq!(plan(24, true, false), (10, "suspended", 60));
        assert_eq!(plan(24, false, true), (1, "suspended", 60));
        assert_eq!(plan(100_000, false, false), (1, "suspended", 1202));
        assert_eq!(plan(2_000_000, true, false).1, "whole");
    }
}
