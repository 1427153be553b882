//! What every kind's plan starts from. No I/O. docs/method.md gives the rules in words.

use super::case::PreparedCase;
use crate::experiment::{Case, Experiment, Method, Obstacles, Scale};
use crate::stats::MIN_ROUNDS;
use crate::store::Plan;
use std::time::Duration;

pub const SHORTEST_SLICE: Duration = Duration::from_millis(5);
/// Beyond this, suspended sides meet the same noise better.
pub const LONGEST_SLICE: Duration = Duration::from_millis(60);
/// Lets each backend load its catalogs and touch its memory.
pub const SHORTEST_WARM_UP: Duration = Duration::from_millis(20);
/// Beside an operation this slow, a cold connection's costs vanish.
pub const NEEDS_NO_WARM_UP: Duration = Duration::from_secs(1);
/// Short, because two starts of one server differ by more than a quarter second of slices do.
pub const SHORTEST_SLICED: Duration = Duration::from_millis(250);
/// For warming up and for a whole measurement in a search, whose answer is confirmed at full length.
pub const IN_A_SEARCH: Duration = Duration::from_millis(500);
/// Beyond these, a larger budget buys longer rounds, which see more of what happens rarely.
pub const MOST_SLICED_ROUNDS: u32 = 100;
/// As on the 2-core machine of docs/measurements.md.
pub const RESTART_AND_WARM_UP: Duration = Duration::from_secs(1);
const RESTORING_PER_SCALE: Duration = Duration::from_millis(25);
/// For all sides together, which keeps a default run of many sides to a few minutes.
const DEFAULT_WARM_UP_PER_ROUND: Duration = Duration::from_secs(16);

#[derive(Default)]
pub struct Pilot {
    pub sides: Vec<Observation>,
    /// For one side: starting, warming the buffers, connecting and stopping; and restoring, if it wrote.
    pub restart: Duration,
    /// The part of the budget that is gone.
    pub spent: Duration,
    /// All but those that come of what the sides were seen to do.
    pub obstacles: Obstacles,
    pub can_stop_clocks: bool,
    pub can_pin_backends: bool,
    pub rate: Option<f64>,
    /// pgbench can run for no other length.
    pub whole_seconds: bool,
    pub cpus: usize,
}

/// What a short look at one side showed. None of it enters the result.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub side: usize,
    /// For how long the workload ran.
    pub length: Duration,
    pub latency: Duration,
    pub prepared: bool,
    /// None if it was still warming up when its time ran out.
    pub warm_after: Option<Duration>,
    /// Its backends are too many to map the buffers in any warm-up, so `warm_after` does not wait for that.
    pub maps_too_slowly: bool,
    /// The share of operations that changed data.
    pub writing_share: f64,
    pub wal_bytes_per_second: f64,
    /// Cores kept busy by server processes other than the clients' backends.
    pub helper_cores: f64,
    /// Some operation took far longer than the rest.
    pub stalls: bool,
    /// The rest was seen after these had been primed, which took this long.
    pub primed_tables: Vec<String>,
    pub priming: Duration,
}

impl Pilot {
    /// One operation's time on the slowest side.
    pub fn slowest(&self) -> Duration {
        self.sides.iter().map(|side| side.latency).max().unwrap_or_default()
    }
}

pub fn longest_warm_up(method: &Method, sides: usize) -> Duration {
    let by_default = DEFAULT_WARM_UP_PER_ROUND / (sides as u32 / method.points()).max(2);
    match (method.time, method.budget) {
        (Some(time), _) => time.min(by_default),
        _ if method.for_search => IN_A_SEARCH,
        // The pilot is one more round, and each round needs time to measure too.
        (None, Some(budget)) => budget.mul_f64(0.55 / (sides * (fewest_rounds(method) as usize + 1)) as f64),
        (None, None) => by_default,
    }
}

pub fn fewest_rounds(method: &Method) -> u32 {
    method.rounds.unwrap_or(MIN_ROUNDS) as u32
}

/// Whether a suspended side's sleeping processes are left as they are, since waking so many in order to stop them would
/// take much of its turn. Writers pass locks on to one another, so that one could go on unseen.
pub fn spares_sleepers(connections: usize, writes: bool) -> bool {
    connections > 32 && !writes
}

/// Long against the time that it takes to stop and continue the side's processes.
pub fn shortest_turn(connections: usize, writes: bool) -> Duration {
    let for_each = Duration::from_micros(if spares_sleepers(connections, writes) { 50 } else { 200 });
    Duration::from_millis(20).max(for_each * connections as u32)
}

/// One slice of `measuring`, without a warm-up.
pub fn plain(case: &PreparedCase, obstacles: Obstacles, measuring: Duration, one_busy_process: bool) -> Plan {
    let method = &case.experiment.method;
    let needed = measuring * fewest_rounds(method) * case.sides.len() as u32;
    let ((schedule, reason), writes) = (obstacles.choose(method.schedule), case.known_writing_share > 0.0);
    Plan {
        schedule,
        schedule_reason: Some(reason),
        placement: method
            .placement_for(one_busy_process && case.load.clients == 1 && case.can_pin_backends()),
        writes,
        warm_up: Duration::ZERO,
        warm_up_cut_short: false,
        primed_tables: Vec::new(),
        slice: if schedule.suspends() { shortest_turn(case.needs.connections, writes) } else { measuring },
        operations_per_slice: None,
        runs: None,
        measuring,
        budget: method.rounds.map(|_| needed).or(method.budget).unwrap_or(method.usual_budget().max(needed)),
    }
}

/// A guess at one case's part of the rounds that were asked for, where it shares their restarts with all the others.
pub fn shared_rounds(experiment: &Experiment, turn: Duration) -> Option<Duration> {
    let restart = RESTART_AND_WARM_UP / experiment.workloads.len().max(1) as u32;
    // The pilot, and the reading of plans and rows, are like one more.
    Some((turn + restart) * (experiment.sides.len() * (experiment.method.rounds? + 1)) as u32)
}

/// A guess at one round, if every side's data has to be restored.
pub fn usual_round(experiment: &Experiment, case: Case, measuring: Duration) -> Duration {
    let scale = experiment
        .tables
        .as_ref()
        .map_or(0, |tables| case.point.scale.and_then(Scale::whole).unwrap_or(tables.scale));
    (measuring + RESTART_AND_WARM_UP + RESTORING_PER_SCALE * scale) * experiment.sides.len() as u32
}
