//! From what the pilot saw to a schedule, a placement and the lengths of things. No I/O.
//!
//! docs/method.md gives the rules in words.

use crate::experiment::{Load, Method, ScheduleReason};
use crate::measure::PreparedCase;
use crate::measure::planning::{
    self, IN_A_SEARCH, LONGEST_SLICE, MOST_SLICED_ROUNDS, NEEDS_NO_WARM_UP, Observation, Pilot,
    SHORTEST_SLICE, SHORTEST_SLICED, SHORTEST_WARM_UP,
};
use crate::observe::statement::EXECUTIONS_TO_SETTLE_A_PLAN;
use crate::store::Plan;
use std::collections::BTreeSet;
use std::time::Duration;

/// A timed slice ends untidily, for about one operation's time.
const OPERATIONS_PER_SLICE: u32 = 30;
const FEWEST_OPERATIONS_PER_SLICE: u32 = 15;
/// So many times as fast as the slowest, a side gets a count of its own.
const FAR_FASTER: u32 = 2;
/// Several clients queue less at a slice's end, so they are suspended as soon as turns would be no longer.
const LONGEST_SLICE_OF_SEVERAL: Duration = Duration::from_millis(20);

const SHORTEST_WHOLE: Duration = Duration::from_secs(2);
/// Short rounds would restart the server before a stall that builds up has come.
const MOST_STALLING_ROUNDS: u32 = 10;
const SHORTEST_SUSPENDED: Duration = Duration::from_secs(1);
/// With fewer, Student's t grows faster than the error shrinks.
const FEWEST_SUSPENDED_ROUNDS: u32 = 9;
const MOST_SUSPENDED_ROUNDS: u32 = 24;
const MOST_WHOLE_ROUNDS: u32 = 12;

/// Below both of these, a workload leaves too little work behind to matter.
const MOSTLY_READING: f64 = 0.01;
const LITTLE_WAL_PER_SECOND: f64 = 256e3;
/// More than this means parallel workers or other helpers are part of the work.
const MOST_HELPER_CORES: f64 = 0.25;

/// How long the pilot watches each side if the length of rounds is its to choose: a twentieth of the budget.
pub fn time_to_look_for_stalls(method: &Method, sides: usize) -> Duration {
    match (method.time, method.rounds) {
        (None, None) if !method.for_search => {
            method.budget.unwrap_or(method.usual_budget()) / (20 * sides as u32)
        }
        _ => Duration::ZERO,
    }
}

pub fn choose(method: &Method, load: Load, pilot @ &Pilot { spent, .. }: &Pilot) -> Plan {
    let any = |test: fn(&Observation) -> bool| pilot.sides.iter().any(test);
    let writes = any(|side| side.writing_share > MOSTLY_READING)
        || any(|side| side.writing_share > 0.0 && side.wal_bytes_per_second > LITTLE_WAL_PER_SECOND);
    let leaves_work_behind = writes || any(|side| side.wal_bytes_per_second > 10.0 * LITTLE_WAL_PER_SECOND);
    // A stall may follow the wall clock, and would then come too often in a side's own time.
    let stalls_unevenly = any(|side| side.stalls) && any(|side| !side.stalls);
    let (schedule, reason) = (pilot.obstacles)
        .against_both(method.time.is_some(), ScheduleReason::OwnPace)
        .against_slices(leaves_work_behind, ScheduleReason::Writes)
        .against_slices(stalls_unevenly && !pilot.can_stop_clocks, ScheduleReason::Stalls)
        .with_long_slices(has_long_slices(load, pilot))
        .choose(method.schedule);
    let one_busy_process =
        load.clients == 1 && pilot.can_pin_backends && !any(|side| side.helper_cores > MOST_HELPER_CORES);

    let sides = pilot.sides.len() as u32;
    let latency = pilot.slowest();
    // Sides that take turns restart at the same time, as far as there are CPUs for it.
    let restart = pilot.restart / schedule.running_together(pilot.sides.len()).min(pilot.cpus) as u32;
    let (warm_up, warm_up_cut_short) = warm_up(method, load, pilot);
    let primed_tables = BTreeSet::from_iter(pilot.sides.iter().flat_map(|side| &side.primed_tables));
    let priming = pilot.sides.iter().map(|side| side.priming).max().unwrap_or_default();
    let overhead = restart + priming + warm_up;

    // From here on, times are for one side in one round.
    let one_slice = match pilot.rate {
        Some(rate) => Duration::from_secs_f64(f64::from(OPERATIONS_PER_SLICE) / rate),
        None if load.clients == 1 => latency,
        None => latency * FEWEST_OPERATIONS_PER_SLICE,
    };
    let (shortest, most_rounds) = match schedule.is_unbroken() {
        false if any(|side| side.stalls) => (SHORTEST_SLICED, MOST_STALLING_ROUNDS),
        false => (SHORTEST_SLICED, MOST_SLICED_ROUNDS),
        true if method.for_search => (IN_A_SEARCH, MOST_SLICED_ROUNDS),
        true if schedule.suspends() && !any(|side| side.stalls) => {
            (SHORTEST_SUSPENDED, MOST_SUSPENDED_ROUNDS)
        }
        true => (SHORTEST_WHOLE, MOST_WHOLE_ROUNDS),
    };
    let adequate = shortest.max(overhead / 2).max(one_slice);
    let rounds = planning::fewest_rounds(method);
    let needed = spent + (overhead + method.time.unwrap_or(adequate)) * sides * rounds;
    let budget = match (method.time, method.rounds) {
        (Some(_), Some(_)) => needed,
        _ => method.budget.unwrap_or(method.usual_budget().max(needed)),
    };
    let affordable = |rounds: u32| (budget.saturating_sub(spent) / (sides * rounds)).saturating_sub(overhead);
    // The noise of suspended sides lies within their rounds, so what counts is the share of the time that is measured.
    let thrifty = match schedule.suspends() && !method.for_search {
        true => (overhead * 2).min(affordable(FEWEST_SUSPENDED_ROUNDS)),
        false => Duration::ZERO,
    };
    let fitting = match method.rounds {
        Some(_) => affordable(rounds),
        None => adequate.max(thrifty).max(affordable(most_rounds)).min(affordable(rounds)),
    };
    // A budget too small for six rounds buys fewer, and not rounds that are all restart.
    let measuring = method
        .time
        .unwrap_or(fitting.max(overhead / 3).max(pilot.rate.map_or(Duration::ZERO, |_| one_slice / 3)));
    let measuring =
        if pilot.whole_seconds { Duration::from_secs(measuring.as_secs().max(1)) } else { measuring };
    let (slice, operations_per_slice) = match schedule.is_unbroken() {
        true if schedule.suspends() => (planning::shortest_turn(load.clients, writes), None),
        true => (measuring, None),
        false => slices(load, pilot, measuring),
    };

    Plan {
        schedule,
        schedule_reason: Some(reason),
        primed_tables: primed_tables.into_iter().cloned().collect(),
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

/// Without a pilot, and without a warm-up.
pub fn in_a_sequence(case: &PreparedCase, pilot: &Pilot) -> Plan {
    /// The rest is for restarts.
    const MEASURED: f64 = 0.7;
    let method = &case.experiment.method;
    let turns = planning::fewest_rounds(method) * case.sides.len() as u32;
    let measuring =
        method.time.unwrap_or(method.budget.unwrap_or(method.usual_budget()).mul_f64(MEASURED) / turns);
    // The built-in scripts are known to need no parallel workers.
    planning::plain(case, pilot.obstacles, measuring, case.workload.is_built_in())
}

pub fn has_long_slices(load: Load, pilot: &Pilot) -> bool {
    slices(load, pilot, Duration::MAX).0
        > if load.clients > 1 { LONGEST_SLICE_OF_SEVERAL } else { LONGEST_SLICE }
}

/// The length of a slice, and each side's count of operations if slices go by that.
///
/// A timed slice of a few operations overruns by an amount that depends on the machine's speed, and
/// differently for each side. One side would get more of the machine's good moments than the other.
/// With fixed counts, every turn has the same weight for both. Unequal ones stand only if the rounds bear them out.
pub fn slices(load: Load, pilot: &Pilot, measuring: Duration) -> (Duration, Option<Vec<u64>>) {
    let slowest = pilot.slowest();
    let timed = SHORTEST_SLICE.max(slowest * OPERATIONS_PER_SLICE);
    if load.clients > 1 || timed == SHORTEST_SLICE {
        return (timed.min(measuring), None);
    }
    let length = SHORTEST_SLICE.max(slowest);
    let count = |side: &Observation| {
        let is_far_faster = side.latency * FAR_FASTER <= slowest;
        length.div_duration_f64(if is_far_faster { side.latency } else { slowest }).round() as u64
    };
    let mut counts = vec![0; pilot.sides.iter().map(|side| side.side + 1).max().unwrap_or(0)];
    pilot.sides.iter().for_each(|side| counts[side.side] = count(side));
    (length, Some(counts))
}

/// The same for every side, and whether some side would have needed more.
fn warm_up(method: &Method, load: Load, pilot: &Pilot) -> (Duration, bool) {
    let limit = planning::longest_warm_up(method, pilot.sides.len());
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
        Some(needed) if needed <= limit => (needed, pilot.sides.iter().any(|side| side.maps_too_slowly)),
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
            Pilot { sides, can_stop_clocks: true, can_pin_backends: true, cpus: 2, ..Pilot::default() };
        choose(
            method,
            load,
            &Pilot { restart: Duration::from_millis(150), spent: Duration::from_secs(1), ..pilot },
        )
    }

    #[test]
    fn one_reading_client_is_sliced_on_one_core_within_a_minute() {
        let plan = plan(&Method::default(), ONE_CLIENT, [reader(), reader()]);
        assert_eq!((plan.schedule.name(), plan.placement), ("sliced", Placement::OneCore));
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
        assert_eq!(counts(1000, 1400), Some(vec![4, 4]));
        assert_eq!(counts(50_000, 10_000), Some(vec![1, 5]));
        let long = plan(&Method::default(), ONE_CLIENT, [taking(100_000), taking(20_000)]);
        assert_eq!((long.schedule.name(), long.operations_per_slice), ("suspended", None));
    }

    #[test]
    fn cores_are_left_to_parallel_workers_and_to_several_clients() {
        let parallel = Observation { helper_cores: 1.0, ..reader() };
        assert_eq!(plan(&Method::default(), ONE_CLIENT, [reader(), parallel]).placement, Placement::Unpinned);
        let two = Load { clients: 2, threads: 1 };
        assert_eq!(plan(&Method::default(), two, [reader(), reader()]).placement, Placement::Unpinned);
    }

    #[test]
    fn one_writing_side_makes_all_run_suspended_and_stretches_the_default_budget() {
        let plan = plan(&Method::default(), ONE_CLIENT, [reader(), writer()]);
        assert_eq!((plan.schedule.name(), plan.warm_up), ("suspended", Duration::from_secs(6)));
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
        let obstacles = crate::experiment::Obstacles::default().against_both(true, ScheduleReason::Memory);
        let pilot = Pilot { sides: vec![reader(), reader()], obstacles, cpus: 2, ..Pilot::default() };
        assert_eq!(choose(&Method::default(), ONE_CLIENT, &pilot).schedule.name(), "whole");
    }

    #[test]
    fn a_fixed_time_is_one_unsliced_measurement() {
        let time = Duration::from_secs(5);
        let method = Method { time: Some(time), rounds: Some(3), ..Method::default() };
        let plan = plan(&method, ONE_CLIENT, [reader(), reader()]);
        assert_eq!((plan.schedule.name(), plan.slice, plan.measuring), ("whole", time, time));
    }
}
