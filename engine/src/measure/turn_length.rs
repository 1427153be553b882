//! How long a suspended side's turns are in the next round. No I/O.
//!
//! The kernel forgets how busy a stopped process was, and for some 40 ms afterwards it spreads a side's processes badly
//! over the CPUs. That costs a busier side more, and so short turns shrink a difference by up to two fifths. Long turns
//! meet less of the same noise, which matters only while the difference is small. So turns grow with the difference.

use crate::experiment::Placement;
use crate::stats::Quotient;
use crate::store::{CaseRecord, Plan, Totals};
use std::time::Duration;

const BEFORE_ANY_ROUND: Duration = Duration::from_millis(200);
/// It keeps the bias to about 1 %.
const FOR_EACH_PERCENT: Duration = Duration::from_millis(12);
/// It loses only the time of the signals, and its caches.
const SHARE_FOR_ONE_PROCESS: f64 = 1.0 / 3.0;
const LONGEST: Duration = Duration::from_secs(1);
const FEWEST_IN_THE_FIRST_ROUND: u32 = 4;

pub fn next(plan: &Plan, record: &CaseRecord, sides: &[usize], connections: usize) -> Duration {
    let spread = |measure: fn(&Totals) -> Quotient| {
        let logs = || {
            sides.iter().filter_map(|side| record.value(*side, measure)).filter(|it| *it > 0.0).map(f64::ln)
        };
        logs().reduce(f64::max).zip(logs().reduce(f64::min)).map_or(0.0, |(most, least)| most - least)
    };
    let busy_cores = |it: &Totals| {
        Quotient::new(it.server_cpu_seconds.unwrap_or_default() + it.client_cpu_seconds, it.seconds)
    };
    let (is_placed_by_the_kernel, speeds) = (plan.placement != Placement::OneCore, spread(Totals::speed));
    let has_several = is_placed_by_the_kernel && connections > 1;
    let difference = if has_several { speeds } else { speeds * SHARE_FOR_ONE_PROCESS };
    let difference = if is_placed_by_the_kernel { difference.max(spread(busy_cores)) } else { difference };
    let wanted = match has_several && record.rounds.is_empty() {
        true => BEFORE_ANY_ROUND.min(plan.measuring / FEWEST_IN_THE_FIRST_ROUND),
        false => FOR_EACH_PERCENT.mul_f64(difference * 100.0).min(LONGEST),
    };
    plan.slice.max(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Schedule;
    use crate::store::{Measurement, Round};

    /// In milliseconds, after a round of 2 s a side with these operations and seconds of CPU.
    fn after(sides: [(u64, f64); 2], placement: Placement, connections: usize) -> u128 {
        let side = |(succeeded, cpu)| Measurement {
            totals: Totals { succeeded, seconds: 2.0, server_cpu_seconds: Some(cpu), ..Totals::default() },
            ..Measurement::default()
        };
        let rounds = vec![Round { conditions: Default::default(), sides: sides.map(side).into() }];
        let plan = Plan {
            schedule: Schedule::Suspended,
            schedule_reason: None,
            placement,
            writes: true,
            warm_up: Duration::ZERO,
            warm_up_cut_short: false,
            primed_tables: Vec::new(),
            slice: Duration::from_millis(20),
            operations_per_slice: None,
            runs: None,
            measuring: Duration::from_secs(2),
            budget: Duration::MAX,
        };
        next(&plan, &CaseRecord { rounds, ..CaseRecord::default() }, &[0, 1], connections).as_millis()
    }

    #[test]
    fn turns_grow_with_the_difference_and_most_where_the_kernel_places_several_processes() {
        assert_eq!(after([(1000, 2.0), (1010, 2.0)], Placement::Unpinned, 4), 20);
        assert_eq!(after([(1000, 2.0), (1100, 2.0)], Placement::Unpinned, 4), 114);
        assert_eq!(after([(1000, 2.0), (1800, 2.5)], Placement::Unpinned, 4), 705);
        assert_eq!(after([(1000, 2.0), (1800, 2.5)], Placement::OneCore, 1), 235);
        // A lone statement is placed well unless it has workers.
        assert_eq!(after([(1000, 2.0), (1050, 2.0)], Placement::Unpinned, 1), 20);
        assert_eq!(after([(1000, 2.0), (1800, 8.0)], Placement::Unpinned, 1), 1000);
    }
}
