//! Warms up a query that writes.
//!
//! The first change to a page after a start logs the whole page. A script runs until that has faded, which takes too
//! long for each of many queries. So a connection of its own goes through the round's draws beforehand, and touches
//! just the pages that will be needed.

use super::committing;
use crate::driver::{Extent, Threads};
use crate::measure::RunningSide;
use crate::measure::planning::{self, NEEDS_NO_WARM_UP, SHORTEST_WARM_UP};
use crate::measure::warmth::{self, Window};
use crate::store::Plan;
use anyhow::Result;
use std::time::{Duration, Instant};

const PASS: Duration = Duration::from_millis(100);

/// It must get further in the draws than the round will.
pub fn length(plan: &Plan) -> Duration {
    match plan.measuring > NEEDS_NO_WARM_UP {
        _ if !plan.writes => Duration::ZERO,
        true => plan.measuring + plan.warm_up,
        false => (plan.measuring + SHORTEST_WARM_UP) * 3 + plan.warm_up,
    }
}

pub fn run(side: &mut RunningSide, mut seed: u64, plan: &Plan) -> Result<()> {
    if plan.writes {
        if side.case.workload.commits_queries() {
            committing::prime(side, seed)?;
            // The round's own draws would then set each row to the values that it already has.
            seed = !seed;
        }
        committing::open(side, seed)?.run(side, &Threads::start(1)?, Extent::Time(length(plan)))?;
    }
    Ok(())
}

/// How long it takes until the WAL of the same draws has settled: one pass, unless the query finds new pages by
/// itself, as with a random key. None if the time ran out.
pub fn time_to_settle(side: &mut RunningSide, seed: u64, latency: Duration) -> Result<Option<Duration>> {
    let limit = planning::longest_warm_up(&side.case.experiment.method, side.case.sides.len()).max(PASS * 2);
    let operations = PASS.div_duration_f64(latency).ceil() as u64;
    let (threads, began, mut windows) = (Threads::start(1)?, Instant::now(), Vec::new());
    loop {
        let mut run = committing::open(side, seed)?;
        let (start, before) = (began.elapsed(), side.writes()?.unwrap_or_default());
        run.run(side, &threads, Extent::Operations(operations))?;
        let wal_bytes = side.writes()?.unwrap_or_default().since(before).wal_bytes;
        windows.push(Window { start, end: began.elapsed(), operations, page_faults: 0, wal_bytes });
        let settled = warmth::settled_after(&windows);
        if settled.is_some() || began.elapsed() >= limit {
            return Ok(settled);
        }
    }
}
