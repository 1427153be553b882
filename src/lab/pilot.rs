//! A short look at each side alone, to learn what kind of workload this is. Nothing that the pilot
//! measures enters the result.

use super::session::Session;
use super::warmth::{self, Window};
use super::{Trial, placement, plan};
use crate::driver::{Extent, Latencies, Tally, Threads};
use crate::experiment::{Placement, Protocol};
use crate::host::cpus::Cpus;
use crate::host::machine;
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

pub struct Pilot {
    pub sides: Vec<Observation>,
    pub sides_fit_in_memory: bool,
    pub cpus: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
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

pub fn observe_all(trial: &Trial, random: &mut StdRng, status: &mut Status) -> Result<Pilot> {
    let wanted: u64 = trial.contenders.iter().map(|contender| contender.memory_wanted()).sum();
    let sides_fit_in_memory = wanted < machine::available_memory()? / 5 * 4;
    let mut sides = Vec::new();
    for (side, contender) in trial.contenders.iter().enumerate() {
        status.show(0.0, &format!("pilot on {}", contender.name));
        sides.push(observe(trial, side, random.random())?);
    }
    Ok(Pilot { sides, sides_fit_in_memory, cpus: Cpus::allowed()?.count() })
}

fn observe(trial: &Trial, side: usize, seed: u64) -> Result<Observation> {
    // The copy is made beforehand and replaced afterwards if need be, so that the time holds a
    // restore exactly when every round will.
    let template = trial.contenders[side].template;
    template.take_back(template.lend()?);
    let began = Instant::now();
    let mut sessions = Session::start_all(trial, &[side], seed)?;
    let likely = if trial.load.clients == 1 { Placement::OneCore } else { Placement::Unpinned };
    let confinement = placement::apply(trial.method.placement.as_ref().unwrap_or(&likely), &mut sessions)?;
    let (observation, running) = watch(trial, &mut sessions[0])?;
    drop(confinement);
    Session::stop_all(sessions)?;
    template.take_back(template.lend()?);
    Ok(Observation {
        restart: began.elapsed() - running,
        prepared: trial.programs[side].protocol() == Protocol::Prepared,
        ..observation
    })
}

/// Runs the workload until it has settled, and returns how long that went on too.
fn watch(trial: &Trial, session: &mut Session) -> Result<(Observation, Duration)> {
    let limit = plan::longest_warm_up(trial.method, trial.contenders.len());
    let shortest = plan::time_to_look_for_stalls(trial.method, trial.contenders.len()).max(SHORTEST);
    let threads = Threads::start(trial.load.threads)?;
    let backends = |session: &mut Session| Usage::of_processes(session.backends());
    let (first_usage, first_backends, first_writes) =
        (session.usage()?, backends(session), session.writes()?);
    let (mut usage, mut writes) = (first_usage, first_writes);
    let (mut windows, mut total) = (Vec::new(), Tally::default());

    let start = Instant::now();
    let warm_after = loop {
        let window_start = start.elapsed();
        let tally =
            session.run(&threads, Extent::Time((window_start / 4).clamp(SHORTEST_WINDOW, LONGEST_WINDOW)))?;
        let (usage_now, writes_now) = (session.usage()?, session.writes()?);
        windows.push(Window {
            start: window_start,
            end: start.elapsed(),
            operations: tally.succeeded + tally.failed,
            page_faults: usage_now.since(usage).page_faults,
            wal_bytes: writes_now.since(writes).wal_bytes,
        });
        (usage, writes) = (usage_now, writes_now);
        total += tally;
        if windows.len() == 1 {
            // A new connection's first operation is slow, and no stall.
            session.clients.take_latencies()?;
        }
        let settled = warmth::settled_after(&windows);
        if start.elapsed() >= limit || (settled.is_some() && start.elapsed() >= shortest) {
            break settled;
        }
    };

    let running = start.elapsed();
    let written = writes.since(first_writes);
    let helpers = usage.since(first_usage).since(backends(session).since(first_backends));
    let observation = Observation {
        latency: total.mean_latency(),
        warm_after,
        writing_share: (written.transactions as f64 / (total.succeeded + total.failed) as f64)
            .max(trial.known_writing_share),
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
