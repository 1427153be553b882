//! A short look at each side alone, to learn what kind of workload this is. Nothing that the pilot
//! measures enters the result.

use super::run::ScriptRun;
use super::{plan, priming};
use crate::driver::{Extent, Threads};
use crate::experiment::Protocol;
use crate::measure::planning::{self, Observation};
use crate::measure::warmth::{self, Window};
use crate::measure::{MOST_CLIENTS_MAPPED, Running, RunningSide, placement};
use crate::observe::processes::Usage;
use crate::store::Latencies;
use anyhow::Result;
use std::time::{Duration, Instant};

/// Long enough to see parallel workers in the kernel's 10 ms count for exited processes.
const SHORTEST: Duration = Duration::from_millis(150);
const SHORTEST_WINDOW: Duration = Duration::from_millis(15);
const LONGEST_WINDOW: Duration = Duration::from_millis(400);

/// At a fixed rate, a window is long enough for this many.
const OPERATIONS_PER_WINDOW: f64 = 2.0;
/// For an existing server, whose processes we cannot watch. Its buffers are warm, and a new backend
/// takes most of this to map them.
const UNWATCHED_WARM_UP: Duration = Duration::from_secs(1);

/// A backend needs at least so many operations to map the buffers, and far fewer to load its catalogs.
const OPERATIONS_TO_MAP: u64 = 1000;
const OPERATIONS_TO_LOAD_CATALOGS: u64 = 12;

/// Runs the workload until it has settled.
pub fn observe(run: &mut ScriptRun, side: &mut RunningSide) -> Result<Observation> {
    let case = side.case;
    let (method, rate) = (&case.experiment.method, case.needs.driving.rate);
    let likely = method.placement_for(case.load.clients == 1 && case.can_pin_backends());
    let _confinement = placement::apply(&likely, [(&*side, &*run as _)])?;
    let limit = planning::longest_warm_up(method, case.sides.len());
    let shortest = plan::time_to_look_for_stalls(method, case.sides.len()).max(SHORTEST);
    let shortest_window =
        rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(OPERATIONS_PER_WINDOW / rate));
    let threads = Threads::start(case.load.threads)?;
    let primed_tables = priming::choose_tables(run, side, &threads)?;
    let (began, primed_tables) = (Instant::now(), priming::try_on(side, primed_tables, run.seed)?);
    let (priming, pids) = (began.elapsed(), side.pids(run.backends()));
    let backends = || Usage::of_processes(pids.clone());
    let read = |side: &mut RunningSide| {
        anyhow::Ok((side.usage()?.unwrap_or_default(), side.writes()?.unwrap_or_default()))
    };
    let ((first_usage, first_writes), first_backends) = (read(side)?, backends());
    let (mut usage, mut writes) = (first_usage, first_writes);
    let (mut windows, mut maps_too_slowly) = (Vec::new(), None);
    let may_give_up = case.load.clients > MOST_CLIENTS_MAPPED && method.time.is_none();

    let start = Instant::now();
    let warm_after = loop {
        let window_start = start.elapsed();
        let length = (window_start / 4).clamp(SHORTEST_WINDOW, LONGEST_WINDOW).max(shortest_window);
        let tally = run.run(side, &threads, Extent::Time(length))?;
        let (usage_now, writes_now) = read(side)?;
        windows.push(Window {
            start: window_start,
            end: start.elapsed(),
            operations: tally.attempted(),
            page_faults: usage_now.since(usage).page_faults,
            wal_bytes: writes_now.since(writes).wal_bytes,
        });
        (usage, writes) = (usage_now, writes_now);
        if windows.len() == 1 {
            // A new connection's first operation is slow, and no stall.
            run.clients.take_latencies()?;
        }
        let each = run.total.attempted() / case.load.clients as u64;
        if may_give_up && maps_too_slowly.is_none() && each >= OPERATIONS_TO_LOAD_CATALOGS {
            let to_map = start.elapsed().mul_f64(OPERATIONS_TO_MAP as f64 / each as f64);
            maps_too_slowly =
                (to_map > limit && warmth::settled_after(&windows).is_none()).then(|| start.elapsed());
        }
        let settled = match (side.account(), maps_too_slowly) {
            (Some(_), None) => warmth::settled_after(&windows),
            (Some(_), Some(loaded)) => warmth::wal_settled_after(&windows).map(|time| time.max(loaded)),
            (None, _) => Some(UNWATCHED_WARM_UP),
        };
        if start.elapsed() >= limit || (settled.is_some() && start.elapsed() >= shortest) {
            break settled;
        }
    };

    let (running, total) = (start.elapsed(), run.total);
    let written = writes.since(first_writes);
    let helpers = usage.since(first_usage).since(backends().since(first_backends));
    let operations = total.attempted().max(1) as f64;
    Ok(Observation {
        length: running + priming,
        priming,
        primed_tables,
        prepared: case.programs[side.side].protocol() == Protocol::Prepared,
        latency: if rate.is_some() { total.latency } else { total.client_time }.div_f64(operations),
        warm_after,
        maps_too_slowly: maps_too_slowly.is_some(),
        writing_share: (written.transactions as f64 / operations).max(case.known_writing_share),
        stalls: has_stall(&run.clients.take_latencies()?),
        wal_bytes_per_second: written.wal_bytes as f64 / running.as_secs_f64(),
        helper_cores: helpers.cpu.div_duration_f64(running),
        side: side.side,
    })
}

fn has_stall(latencies: &Latencies) -> bool {
    /// Longer than the hiccups of an ordinary virtual machine.
    const SHORTEST_STALL: Duration = Duration::from_millis(80);
    const TIMES_THE_MEDIAN: u32 = 20;
    let usual_and_worst = latencies.quantile(0.5).zip(latencies.quantile(1.0));
    usual_and_worst.is_some_and(|(usual, worst)| worst >= SHORTEST_STALL.max(usual * TIMES_THE_MEDIAN))
}
