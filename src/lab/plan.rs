//! From what the pilot saw to a schedule, a placement and the lengths of things. No I/O.
//!
//! docs/method.md gives the rules in words.

use super::pilot::{Observation, Pilot};
use crate::experiment::{Job, Load, Method, Protocol, Schedule};
use crate::observe::statement::EXECUTIONS_TO_SETTLE_A_PLAN;
use crate::stats::MIN_ROUNDS;
use crate::store::Plan;
use std::time::Duration;

const SHORTEST_SLICE: Duration = Duration::from_millis(5);
/// A timed slice ends untidily, for about one operation's time.
const OPERATIONS_PER_SLICE: u32 = 30;
const FEWEST_OPERATIONS_PER_SLICE: u32 = 15;

/// Lets each backend load its catalogs and touch its memory.
const SHORTEST_WARM_UP: Duration = Duration::from_millis(20);
/// For all sides together, which keeps a default run of many sides to a few minutes.
const DEFAULT_WARM_UP_PER_ROUND: Duration = Duration::from_secs(16);
/// Beside an operation this slow, a cold connection's costs vanish.
const NEEDS_NO_WARM_UP: Duration = Duration::from_secs(1);

/// Short, because two starts of one server differ by more than a quarter second of slices do.
const SHORTEST_SLICED: Duration = Duration::from_millis(250);
const SHORTEST_WHOLE: Duration = Duration::from_secs(2);
/// For warming up and for a whole measurement in a search, whose answer is confirmed without haste.
const HASTY: Duration = Duration::from_millis(500);
/// Beyond these, a larger budget buys longer rounds, which see more of what happens rarely.
const MOST_SLICED_ROUNDS: u32 = 100;
/// Short rounds would restart the server before a stall that builds up has come.
const MOST_STALLING_ROUNDS: u32 = 10;
const MOST_WHOLE_ROUNDS: u32 = 12;

/// Below both of these, a workload leaves too little work behind to matter.
const MOSTLY_READING: f64 = 0.01;
const LITTLE_WAL_PER_SECOND: f64 = 256e3;
/// More than this means parallel workers or other helpers are part of the work.
const MOST_HELPER_CORES: f64 = 0.25;

pub fn longest_warm_up(method: &Method, sides: usize) -> Duration {
    let by_default = DEFAULT_WARM_UP_PER_ROUND / sides.max(2) as u32;
    match (method.time, method.budget) {
        (Some(time), _) => time.min(by_default),
        _ if method.hasty => HASTY,
        // The pilot is one more round, and each round needs time to measure too.
        (None, Some(budget)) => budget.mul_f64(0.55 / (sides * (fewest_rounds(method) as usize + 1)) as f64),
        (None, None) => by_default,
    }
}

/// How long the pilot watches each side if the length of rounds is its to choose: a twentieth of the budget.
pub fn time_to_look_for_stalls(method: &Method, sides: usize) -> Duration {
    match (method.time, method.rounds) {
        (None, None) if !method.hasty => {
            method.budget.unwrap_or(Method::DEFAULT_BUDGET) / (20 * sides as u32)
        }
        _ => Duration::ZERO,
    }
}

fn fewest_rounds(method: &Method) -> u32 {
    method.rounds.unwrap_or(MIN_ROUNDS) as u32
}

/// `spent` is the part of the budget that the pilot took.
pub fn choose(method: &Method, load: Load, pilot: &Pilot, spent: Duration) -> Plan {
    let any = |test: fn(&Observation) -> bool| pilot.sides.iter().any(test);
    let writes = any(|side| side.writing_share > MOSTLY_READING)
        || any(|side| side.writing_share > 0.0 && side.wal_bytes_per_second > LITTLE_WAL_PER_SECOND);
    let leaves_work_behind = writes || any(|side| side.wal_bytes_per_second > 10.0 * LITTLE_WAL_PER_SECOND);
    let schedule = method.schedule.unwrap_or(match method.time {
        // Rounds as short as a search's miss that work either way, and slices are far more precise.
        None if (!leaves_work_behind || method.hasty) && pilot.can_take_turns => Schedule::Sliced,
        _ => Schedule::Whole,
    });
    let one_busy_process =
        load.clients == 1 && pilot.can_pin_backends && !any(|side| side.helper_cores > MOST_HELPER_CORES);

    let sides = pilot.sides.len() as u32;
    let latency = pilot.sides.iter().map(|side| side.latency).max().unwrap_or_default();
    // Sliced sides restart at the same time, as far as there are CPUs for it.
    let at_once = if schedule == Schedule::Sliced { sides.min(pilot.cpus as u32) } else { 1 };
    let restart = pilot.sides.iter().map(|side| side.restart).sum::<Duration>() / sides / at_once;
    let (warm_up, warm_up_cut_short) = warm_up(method, load, pilot);
    let overhead = restart + warm_up;

    // From here on, times are for one side in one round.
    let one_slice = match pilot.rate {
        Some(rate) => Duration::from_secs_f64(f64::from(OPERATIONS_PER_SLICE) / rate),
        None if load.clients == 1 => latency,
        None => latency * FEWEST_OPERATIONS_PER_SLICE,
    };
    let (shortest, most_rounds) = match schedule {
        Schedule::Sliced if any(|side| side.stalls) => (SHORTEST_SLICED, MOST_STALLING_ROUNDS),
        Schedule::Sliced => (SHORTEST_SLICED, MOST_SLICED_ROUNDS),
        Schedule::Whole if method.hasty => (HASTY, MOST_SLICED_ROUNDS),
        Schedule::Whole => (SHORTEST_WHOLE, MOST_WHOLE_ROUNDS),
    };
    let adequate = shortest.max(overhead / 2).max(one_slice);
    let rounds = fewest_rounds(method);
    let needed = spent + (overhead + method.time.unwrap_or(adequate)) * sides * rounds;
    let budget = match (method.time, method.rounds) {
        (Some(_), Some(_)) => needed,
        _ => method.budget.unwrap_or(Method::DEFAULT_BUDGET.max(needed)),
    };
    let affordable = |rounds: u32| (budget.saturating_sub(spent) / (sides * rounds)).saturating_sub(overhead);
    let fitting = match method.rounds {
        Some(_) => affordable(rounds),
        None => adequate.max(affordable(most_rounds)).min(affordable(rounds)),
    };
    // A budget too small for six rounds buys fewer, and not rounds that are all restart.
    let measuring = method
        .time
        .unwrap_or(fitting.max(overhead / 3).max(pilot.rate.map_or(Duration::ZERO, |_| one_slice / 3)));
    let measuring =
        if pilot.whole_seconds { Duration::from_secs(measuring.as_secs().max(1)) } else { measuring };
    let (slice, operations_per_slice) = match schedule {
        Schedule::Whole => (measuring, None),
        Schedule::Sliced => slices(load, pilot, latency, measuring),
    };

    Plan {
        schedule,
        placement: method.placement_for(one_busy_process),
        writes,
        warm_up,
        warm_up_cut_short,
        slice,
        operations_per_slice,
        runs: None,
        measuring,
        budget,
    }
}

/// What running a job once on each side took. The times are sums over the sides.
pub struct JobPilot {
    pub sides: u32,
    /// The runs themselves.
    pub timed: Duration,
    /// With what comes before each run.
    pub running: Duration,
    /// With starting and restoring too.
    pub spent: Duration,
    pub writes: bool,
    pub can_take_turns: bool,
}

/// One server at a time, with nothing known about the workload.
pub fn for_one_run(method: &Method) -> Plan {
    Plan {
        schedule: Schedule::Whole,
        placement: method.placement_for(false),
        writes: false,
        warm_up: Duration::ZERO,
        warm_up_cut_short: false,
        slice: Duration::ZERO,
        operations_per_slice: None,
        runs: None,
        measuring: Duration::ZERO,
        budget: method.budget.unwrap_or(Method::DEFAULT_BUDGET),
    }
}

pub fn for_job(method: &Method, job: &Job, pilot: &JobPilot) -> Plan {
    const MOST_RUNS: f64 = 1000.0;
    let rounds = fewest_rounds(method);
    let budget = method.budget.unwrap_or(Method::DEFAULT_BUDGET.max(pilot.spent * rounds));
    // From here on, times are for all sides in one round.
    let restart = pilot.spent.saturating_sub(pilot.running);
    let affordable = |rounds: u32| (budget.saturating_sub(pilot.spent) / rounds).saturating_sub(restart);
    let adequate = (SHORTEST_SLICED * pilot.sides).max(restart).max(affordable(MOST_SLICED_ROUNDS));
    let fitting = adequate.min(affordable(rounds)).div_duration_f64(pilot.running);
    let runs = if job.fresh { 1 } else { fitting.clamp(1.0, MOST_RUNS) as u32 };
    let takes_turns = runs > 1 && !pilot.writes && pilot.can_take_turns;
    Plan {
        schedule: method.schedule.unwrap_or(if takes_turns { Schedule::Sliced } else { Schedule::Whole }),
        writes: pilot.writes,
        slice: pilot.timed / pilot.sides,
        runs: Some(runs.into()),
        measuring: pilot.timed / pilot.sides * runs,
        budget: method.rounds.map_or(budget, |_| (restart + pilot.running * runs) * rounds),
        ..for_one_run(method)
    }
}

/// `slowest` is one operation's time on the slowest side. All sides run the same count, and so the same draws.
/// `warm_after` is when the WAL of one that writes had settled, if it did.
pub fn for_query(
    trial: &super::Trial,
    slowest: Duration,
    warm_after: Option<Duration>,
    schedule: Schedule,
) -> Plan {
    const MEASURING: Duration = Duration::from_millis(100);
    let (method, sides) = (&trial.experiment.method, trial.contenders.len());
    let slice = if schedule == Schedule::Whole { MEASURING } else { SHORTEST_SLICE }.max(slowest);
    let warm_up = match trial.programs.iter().any(|program| program.protocol() == Protocol::Prepared) {
        true => SHORTEST_WARM_UP.max(slowest * EXECUTIONS_TO_SETTLE_A_PLAN),
        false if slowest > NEEDS_NO_WARM_UP => Duration::ZERO,
        false => SHORTEST_WARM_UP,
    };
    let (measuring, usual) = (MEASURING.max(slowest), trial.experiment.budget_of_a_query());
    let plan = Plan {
        schedule,
        placement: method.placement_for(trial.can_pin_backends()),
        writes: !trial.only_reads(),
        warm_up: warm_up.max(warm_after.unwrap_or(longest_warm_up(method, sides))),
        warm_up_cut_short: warm_after.is_none(),
        slice,
        operations_per_slice: Some(vec![slice.div_duration_f64(slowest).round().max(1.0) as u64; sides]),
        measuring,
        ..for_one_run(method)
    };
    let before = warm_up.max(slowest.min(NEEDS_NO_WARM_UP))
        + if plan.writes { priming(&plan) } else { Duration::ZERO };
    let needed = (measuring + before) * sides as u32 * (fewest_rounds(method) + 1);
    Plan { budget: method.budget.unwrap_or(usual.max(needed)), ..plan }
}

/// How long a query that writes runs before its round. It must get further in the draws than the round will.
pub fn priming(plan: &Plan) -> Duration {
    match plan.measuring > NEEDS_NO_WARM_UP {
        true => plan.measuring + plan.warm_up,
        false => (plan.measuring + SHORTEST_WARM_UP) * 3 + plan.warm_up,
    }
}

/// A query that writes has spent its warm-up on [`priming`].
pub fn warm_up_of_clients(trial: &super::Trial, plan: &Plan) -> Duration {
    if plan.writes && trial.workload.is_a_query() { plan.warm_up.min(SHORTEST_WARM_UP) } else { plan.warm_up }
}

/// It takes as long as its rows do.
pub fn for_benchmark_step(method: &Method, one_busy_process: bool) -> Plan {
    Plan { placement: method.placement_for(one_busy_process), writes: true, ..for_one_run(method) }
}

/// For scripts in a sequence.
pub fn for_step(method: &Method, sides: usize, one_busy_process: bool, writes: bool) -> Plan {
    /// The rest is for restarts.
    const MEASURED: f64 = 0.7;
    let (plain, turns) = (for_one_run(method), fewest_rounds(method) * sides as u32);
    let measuring = method.time.unwrap_or(plain.budget.mul_f64(MEASURED) / turns);
    Plan {
        placement: method.placement_for(one_busy_process),
        writes,
        slice: measuring,
        measuring,
        budget: method.budget.unwrap_or(plain.budget.max(measuring * turns)),
        ..plain
    }
}

/// The length of a slice, and each side's count of operations if slices go by that.
///
/// A timed slice of a few operations overruns by an amount that depends on the machine's speed, and
/// differently for each side. One side would get more of the machine's good moments than the other.
/// With fixed counts, every turn has the same weight for both.
fn slices(load: Load, pilot: &Pilot, slowest: Duration, measuring: Duration) -> (Duration, Option<Vec<u64>>) {
    let timed = SHORTEST_SLICE.max(slowest * OPERATIONS_PER_SLICE);
    if load.clients > 1 || timed == SHORTEST_SLICE {
        return (timed.min(measuring), None);
    }
    let length = SHORTEST_SLICE.max(slowest);
    let count = |side: &Observation| length.div_duration_f64(side.latency).round() as u64;
    let mut counts = vec![0; pilot.sides.iter().map(|side| side.side + 1).max().unwrap_or(0)];
    pilot.sides.iter().for_each(|side| counts[side.side] = count(side));
    (length, Some(counts))
}

/// The same for every side, and whether some side would have needed more.
fn warm_up(method: &Method, load: Load, pilot: &Pilot) -> (Duration, bool) {
    let limit = longest_warm_up(method, pilot.sides.len());
    // At a fixed rate, a client's turn comes round only so often.
    let turn = pilot.rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(load.clients as f64 / rate));
    let needed_by = |side: &Observation| match side.prepared {
        false if side.latency > NEEDS_NO_WARM_UP => Some(Duration::ZERO),
        false => Some(side.warm_after?.max(SHORTEST_WARM_UP).max(turn)),
        true => Some(
            side.warm_after?.max(SHORTEST_WARM_UP).max(side.latency.max(turn) * EXECUTIONS_TO_SETTLE_A_PLAN),
        ),
    };
    let needed = (pilot.sides.iter()).try_fold(Duration::ZERO, |most, side| Some(most.max(needed_by(side)?)));
    match needed {
        Some(needed) if needed <= limit => (needed, false),
        _ => (limit, true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Placement;

    const ONE_CLIENT: Load = Load { clients: 1, threads: 1 };

    fn reader() -> Observation {
        Observation {
            restart: Duration::from_millis(150),
            latency: Duration::from_micros(20),
            warm_after: Some(Duration::from_millis(50)),
            ..Observation::default()
        }
    }

    fn writer() -> Observation {
        Observation { writing_share: 1.0, warm_after: Some(Duration::from_secs(6)), ..reader() }
    }

    fn plan(method: &Method, load: Load, sides: [Observation; 2]) -> Plan {
        let sides = sides.into_iter().enumerate().map(|(side, seen)| Observation { side, ..seen }).collect();
        let pilot =
            Pilot { sides, can_take_turns: true, can_pin_backends: true, cpus: 2, ..Pilot::default() };
        choose(method, load, &pilot, Duration::from_secs(1))
    }

    #[test]
    fn one_reading_client_is_sliced_on_one_core_within_a_minute() {
        let plan = plan(&Method::default(), ONE_CLIENT, [reader(), reader()]);
        assert_eq!((plan.schedule, plan.placement), (Schedule::Sliced, Placement::OneCore));
        assert_eq!(plan.budget, Method::DEFAULT_BUDGET);
    }

    #[test]
    fn a_stall_in_the_pilot_makes_rounds_long() {
        let measuring = |stalls| {
            plan(&Method::default(), ONE_CLIENT, [reader(), Observation { stalls, ..reader() }]).measuring
        };
        assert!(measuring(false) < Duration::from_millis(300) && measuring(true) > Duration::from_secs(2));
    }

    #[test]
    fn a_lone_clients_slow_operations_are_sliced_by_count() {
        let taking = |micros| Observation { latency: Duration::from_micros(micros), ..reader() };
        let counts = |a, b| plan(&Method::default(), ONE_CLIENT, [taking(a), taking(b)]).operations_per_slice;
        assert_eq!(counts(20, 30), None);
        assert_eq!(counts(1200, 1260), Some(vec![4, 4]));
        assert_eq!(counts(100_000, 20_000), Some(vec![1, 5]));
    }

    #[test]
    fn cores_are_left_to_parallel_workers_and_to_several_clients() {
        let parallel = Observation { helper_cores: 1.0, ..reader() };
        assert_eq!(plan(&Method::default(), ONE_CLIENT, [reader(), parallel]).placement, Placement::Unpinned);
        let two = Load { clients: 2, threads: 1 };
        assert_eq!(plan(&Method::default(), two, [reader(), reader()]).placement, Placement::Unpinned);
    }

    #[test]
    fn one_writing_side_makes_all_run_whole_and_stretches_the_default_budget() {
        let plan = plan(&Method::default(), ONE_CLIENT, [reader(), writer()]);
        assert_eq!((plan.schedule, plan.warm_up), (Schedule::Whole, Duration::from_secs(6)));
        assert!(plan.budget > (plan.warm_up + plan.measuring) * 12);
    }

    #[test]
    fn a_budget_that_the_user_set_cuts_the_warm_up_instead() {
        let method = Method { budget: Some(Duration::from_secs(30)), ..Method::default() };
        let plan = plan(&method, ONE_CLIENT, [writer(), writer()]);
        assert!(plan.warm_up_cut_short && (plan.warm_up + plan.measuring) * 12 < Duration::from_secs(30));
    }

    #[test]
    fn sides_too_large_for_memory_run_one_at_a_time() {
        let pilot = Pilot { sides: vec![reader(), reader()], cpus: 2, ..Pilot::default() };
        assert_eq!(choose(&Method::default(), ONE_CLIENT, &pilot, Duration::ZERO).schedule, Schedule::Whole);
    }

    #[test]
    fn a_quick_job_runs_often_and_takes_turns_unless_it_writes_or_needs_fresh_data() {
        let plan = |millis, writes, fresh| {
            let timed = Duration::from_millis(millis) * 2;
            let spent = timed + Duration::from_millis(400);
            let pilot = JobPilot { sides: 2, timed, running: timed, spent, writes, can_take_turns: true };
            let plan = for_job(&Method::default(), &Job { fresh, ..Job::default() }, &pilot);
            (plan.runs(), plan.schedule, plan.budget.as_secs())
        };
        assert_eq!(plan(24, false, false), (10, Schedule::Sliced, 60));
        assert_eq!(plan(24, true, false), (10, Schedule::Whole, 60));
        assert_eq!(plan(24, false, true), (1, Schedule::Whole, 60));
        assert_eq!(plan(100_000, false, false), (1, Schedule::Whole, 1202));
    }

    #[test]
    fn a_fixed_time_is_one_unsliced_measurement() {
        let time = Duration::from_secs(5);
        let method = Method { time: Some(time), rounds: Some(3), ..Method::default() };
        let plan = plan(&method, ONE_CLIENT, [reader(), reader()]);
        assert_eq!((plan.schedule, plan.slice, plan.measuring), (Schedule::Whole, time, time));
    }
}
