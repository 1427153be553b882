//! The driver's threads, and one server's clients dealt among them.
//!
//! The same threads serve every side, so that a well-placed thread favours none.

use super::client::Client;
use super::shard::Shard;
use super::slice::{Ending, Slice};
use super::{Abort, CommandTally, Extent, Fault, Latencies, Program, Tally, Timeline, Witness};
use crate::experiment::Load;
use crate::host::threads;
use crate::wire::{Connection, Target};
use anyhow::{Context, Result};
use std::sync::{Arc, mpsc};

/// The clients of one server.
pub struct Clients {
    shards: Vec<Shard>,
    count: usize,
}

impl Clients {
    /// Connects them all, unless each operation is to make its own connection.
    pub fn open(target: &Target, program: &Arc<Program>, load: Load, seed: u64) -> Result<Self> {
        let Load { clients: count, threads } = load;
        let connections = if program.driving.reconnect { Vec::new() } else { target.connect_many(count)? };
        let connections = connections.into_iter().map(Some).chain(std::iter::repeat_with(|| None));
        let (states, streams) = program.deal(seed, count, threads);
        let mut clients = states
            .into_iter()
            .map(|(variables, random)| Client::new(variables, random, program))
            .zip(connections);
        let (target, mut shards, mut first) = (Arc::new(target.clone()), Vec::new(), 0);
        for (thread, streams) in streams.into_iter().enumerate() {
            let share = count / threads + usize::from(thread < count % threads);
            // By its clients, so that a thread with fewer of them has no longer a queue.
            let rate = program.driving.rate.map(|rate| rate * share as f64 / count as f64);
            shards.push(Shard::new(program, &target, first, clients.by_ref().take(share), streams, rate)?);
            first += share;
        }
        Ok(Clients { shards, count })
    }

    /// In the order of the clients' numbers. Once they have run, replies go to the driver alone.
    pub fn connections(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.shards.iter_mut().flat_map(|shard| shard.connections.iter_mut().flatten())
    }

    pub fn backend_pids(&self) -> Vec<i32> {
        self.shards
            .iter()
            .flat_map(|shard| shard.connections.iter().flatten())
            .map(Connection::backend_pid)
            .collect()
    }

    /// Closes the connections. There can be no more slices.
    pub fn leave(&mut self) {
        self.shards.clear();
    }

    /// The latencies since the last call.
    pub fn take_latencies(&mut self) -> Result<Latencies> {
        let mut all = Latencies::new()?;
        for shard in &mut self.shards {
            all.add(&shard.latencies)?;
            shard.latencies.clear();
        }
        Ok(all)
    }

    /// Each command's figures since the last call; none unless the program times its commands.
    pub fn take_commands(&mut self) -> Vec<CommandTally> {
        let mut all = Vec::new();
        for shard in &mut self.shards {
            CommandTally::add_each(&mut all, &shard.workspace.commands);
            shard.workspace.commands.fill(CommandTally::default());
        }
        all
    }

    /// Runs as pgbench does: once, with each client stopping and leaving by itself. There is one
    /// witness for each thread.
    pub fn run_once(&mut self, extent: Extent, witnesses: &mut [impl Witness]) -> Result<Tally, Abort> {
        self.run_on_new_threads(&Slice::new(extent, Ending::EachAlone, self.count), witnesses)
    }

    /// There can be no other slice, before or after.
    pub(super) fn run_on_new_threads(
        &mut self,
        slice: &Slice,
        witnesses: &mut [impl Witness],
    ) -> Result<Tally, Abort> {
        std::thread::scope(|scope| {
            let pairs = self.shards.iter_mut().zip(witnesses);
            let threads: Vec<_> =
                pairs.map(|(shard, witness)| scope.spawn(move || shard.run(slice, witness))).collect();
            total(threads.into_iter().map(threads::join))
        })
    }
}

/// The error is the one that came first, with what all threads had done by then.
fn total(outcomes: impl IntoIterator<Item = Result<Tally, Abort>>) -> Result<Tally, Abort> {
    let mut first = None::<Abort>;
    let tallies = outcomes.into_iter().map(|outcome| {
        outcome.unwrap_or_else(|abort| {
            let so_far = *abort.so_far;
            if first.as_ref().is_none_or(|first| matches!(first.fault, Fault::Elsewhere)) {
                first = Some(abort);
            }
            so_far
        })
    });
    let total = tallies.reduce(Tally::beside).unwrap_or_default();
    first.map_or(Ok(total), |abort| Err(Abort { so_far: Box::new(total), ..abort }))
}

struct Worker {
    jobs: mpsc::Sender<(Shard, Arc<Slice>, Timeline)>,
    results: mpsc::Receiver<(Shard, Result<Tally, Abort>, Timeline)>,
}

/// The calling thread is the first of them. The others end when this is dropped.
pub struct Threads {
    workers: Vec<Worker>,
}

impl Threads {
    pub fn start(count: usize) -> Result<Self> {
        let mut workers = Vec::new();
        for _ in 1..count {
            let (jobs, queue) = mpsc::channel::<(Shard, Arc<Slice>, Timeline)>();
            let (reply, results) = mpsc::channel();
            std::thread::Builder::new().name("driver".into()).spawn(move || {
                for (mut shard, slice, mut timeline) in queue {
                    let outcome = shard.run(&slice, &mut timeline);
                    let _ = reply.send((shard, outcome, timeline));
                }
            })?;
            workers.push(Worker { jobs, results });
        }
        Ok(Threads { workers })
    }

    /// Runs one slice. Unless the rate is fixed, every client finishes at least one operation. The
    /// error is an [`Abort`] if a client could not go on. `clients` must stay with these threads.
    pub fn run(&self, clients: &mut Clients, extent: Extent) -> Result<Tally> {
        self.run_and_trace(clients, extent, &mut Timeline::default())
    }

    pub fn run_and_trace(
        &self,
        clients: &mut Clients,
        extent: Extent,
        timeline: &mut Timeline,
    ) -> Result<Tally> {
        let slice = Arc::new(Slice::new(extent, Ending::Together, clients.count));
        let workers = &self.workers[..clients.shards.len() - 1];
        for (worker, shard) in workers.iter().zip(clients.shards.drain(1..)) {
            // If the worker is gone, `recv` says so.
            let _ = worker.jobs.send((shard, slice.clone(), timeline.blank()));
        }
        let mut outcomes = vec![clients.shards[0].run(&slice, timeline)];
        for worker in workers {
            let (shard, outcome, its_timeline) = worker.results.recv().context("a driver thread crashed")?;
            timeline.add(&its_timeline);
            clients.shards.push(shard);
            outcomes.push(outcome);
        }
        Ok(total(outcomes)?)
    }
}
