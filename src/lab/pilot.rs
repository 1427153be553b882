//! A short look at each side alone, to learn what kind of workload this is. Nothing that the pilot
//! measures enters the result.

use super::session::Session;
use super::warmth::{self, Window};
use super::{Trial, placement, plan};
use crate::driver::{Extent, Latencies, Threads};
use crate::experiment::Protocol;
use crate::host::cpus::Cpus;
use crate::observe::processes::Usage;
use crate::progress::Status;
use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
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

#[derive(Default)]
pub struct Pilot {
    pub sides: Vec<Observation>,
    /// Nothing but what they do stands against the sliced schedule.
    pub can_take_turns: bool,
    pub can_pin_backends: bool,
    pub rate: Option<f64>,
    /// pgbench can run for no other length.
    pub whole_seconds: bool,
    pub cpus: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub side: usize,
    /// Starting, warming the buffers, connecting and stopping; and restoring, if it wrote.
    pub restart: Duration,
    pub latency: Duration,
    pub prepared: bool,
    /// None if it was still warming up when its time ran out.
    pub warm_after: Option<Duration>,
    /// The share of operations that changed data.
    pub writing_share: f64,
    pub wal_bytes_per_second: f64,
    /// Cores kept busy by server processes other than the clients' backends.
    pub helper_cores: f64,
    /// Some operation took far longer than the rest.
    pub stalls: bool,
}

pub fn observe_all(
    trial: &Trial,
    sides: &[usize],
    random: &mut StdRng,
    status: &mut Status,
) -> Result<Pilot> {
    let can_pin_backends = trial.can_pin_backends();
    let mut observations = Vec::new();
    for &side in sides {
        status.show(0.0, &format!("pilot on {}", trial.contenders[side].name));
        observations.push(Observation { side, ..observe(trial, side, can_pin_backends, random.random())? });
    }
    Ok(Pilot {
        sides: observations,
        can_take_turns: trial.can_take_turns(sides)?,
        can_pin_backends,
        rate: trial.experiment.driving.rate,
        whole_seconds: trial.pgbench.is_some(),
        cpus: Cpus::allowed()?.count(),
    })
}

fn observe(trial: &Trial, side: usize, can_pin_backends: bool, seed: u64) -> Result<Observation> {
    // The data is made ready beforehand and again afterwards, so that the time holds a restore
    // exactly when every round will.
    trial.prepare_data(&[side])?;
    let began = Instant::now();
    let mut sessions = Session::start_all(trial, &[side], seed)?;
    let likely = trial.experiment.method.placement_for(trial.load.clients == 1 && can_pin_backends);
    let confinement = placement::apply(&likely, &mut sessions)?;
    let (observation, running) = watch(trial, &mut sessions[0])?;
    drop(confinement);
    Session::stop_all(sessions)?;
    trial.prepare_data(&[side])?;
    Ok(Observation {
        restart: began.elapsed() - running,
        prepared: trial.programs[side].protocol() == Protocol::Prepared,
        ..observation
    })
}

/// Runs the workload until it has settled, and returns how long that went on too.
fn watch(trial: &Trial, session: &mut Session) -> Result<(Observation, Duration)> {
    let (method, rate) = (&trial.experiment.method, trial.experiment.driving.rate);
    let limit = plan::longest_warm_up(method, trial.contenders.len());
    let shortest = plan::time_to_look_for_stalls(method, trial.contenders.len()).max(SHORTEST);
    let shortest_window =
        rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(OPERATIONS_PER_WINDOW / rate));
    let threads = Threads::start(trial.load.threads)?;
    let backends = |session: &mut Session| Usage::of_processes(session.backends());
    let read = |session: &mut Session| {
        anyhow::Ok((session.site.usage()?.unwrap_or_default(), session.site.writes()?.unwrap_or_default()))
    };
    let ((first_usage, first_writes), first_backends) = (read(session)?, backends(session));
    let (mut usage, mut writes) = (first_usage, first_writes);
    let mut windows = Vec::new();

    let start = Instant::now();
    let warm_after = loop {
        let window_start = start.elapsed();
        let length = (window_start / 4).clamp(SHORTEST_WINDOW, LONGEST_WINDOW).max(shortest_window);
        let tally = session.run(&threads, Extent::Time(length))?;
        let (usage_now, writes_now) = read(session)?;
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
            session.clients.take_latencies()?;
        }
        let settled = match session.site.account() {
            Some(_) => warmth::settled_after(&windows),
            None => Some(UNWATCHED_WARM_UP),
        };
        if start.elapsed() >= limit || (settled.is_some() && start.elapsed() >= shortest) {
            break settled;
        }
    };

    let (running, total) = (start.elapsed(), session.total);
    let written = writes.since(first_writes);
    let helpers = usage.since(first_usage).since(backends(session).since(first_backends));
    let operations = total.attempted().max(1) as f64;
    let observation = Observation {
        latency: if rate.is_some() { total.latency } else { total.client_time }.div_f64(operations),
        warm_after,
        writing_share: (written.transactions as f64 / operations).max(trial.known_writing_share),
        stalls: has_stall(&session.clients.take_latencies()?),
        wal_bytes_per_second: written.wal_bytes as f64 / running.as_secs_f64(),
        helper_cores: helpers.cpu.div_duration_f64(running),
        ..Observation::default()
    };
    Ok((observation, running))
}

fn has_stall(latencies: &Latencies) -> bool {
    /// Longer than the hiccups of an ordinary virtual machine.
    const SHORTEST_STALL: Duration = Duration::from_millis(80);
    const TIMES_THE_MEDIAN: u32 = 20;
    let usual_and_worst = latencies.quantile(0.5).zip(latencies.quantile(1.0));
    usual_and_worst.is_some_and(|(usual, worst)| worst >= SHORTEST_STALL.max(usual * TIMES_THE_MEDIAN))
}
