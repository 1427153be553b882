//! Warms up a query that writes.
//!
//! The first change to a page after a start logs the whole page. A script runs until that has faded, which takes too
//! long for each of many queries. So a connection of its own goes through the round's draws beforehand, and touches
//! just the pages that will be needed.

use crate::driver::{Extent, Threads};
use crate::lab::plan;
use crate::lab::session::Session;
use crate::lab::warmth::{self, Window};
use anyhow::Result;
use std::time::{Duration, Instant};

const PASS: Duration = Duration::from_millis(100);

/// Afterwards, the session is at its first draw again. `is_counted` is for the statistics, which start only then.
pub fn run(session: &mut Session, length: Duration, is_counted: bool) -> Result<()> {
    session.run(&Threads::start(1)?, Extent::Time(length))?;
    session.clients.leave();
    session.site.observe(|tenure| tenure.count_activity(is_counted))?;
    session.start_over()
}

/// How long it takes until the WAL of the same draws has settled: one pass, unless the query finds new pages by
/// itself, as with a random key. None if the time ran out.
pub fn time_to_settle(session: &mut Session, latency: Duration) -> Result<Option<Duration>> {
    let trial = session.site.trial;
    let limit = plan::longest_warm_up(&trial.experiment.method, trial.contenders.len()).max(PASS * 2);
    let operations = PASS.div_duration_f64(latency).ceil() as u64;
    let (threads, began, mut windows) = (Threads::start(1)?, Instant::now(), Vec::new());
    loop {
        session.start_over()?;
        let (start, before) = (began.elapsed(), session.site.writes()?.unwrap_or_default());
        session.run(&threads, Extent::Operations(operations))?;
        let wal_bytes = session.site.writes()?.unwrap_or_default().since(before).wal_bytes;
        windows.push(Window { start, end: began.elapsed(), operations, page_faults: 0, wal_bytes });
        let settled = warmth::settled_after(&windows);
        if settled.is_some() || began.elapsed() >= limit {
            return Ok(settled);
        }
    }
}
