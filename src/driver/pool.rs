//! The driver's threads, and one server's clients dealt among them.
//!
//! The same threads serve every side, so that a well-placed thread favours none.

use super::client::Client;
use super::shard::{Shard, Slice};
use super::{Abort, Extent, Latencies, Program, Tally};
use crate::wire::Connection;
use anyhow::{Context, Result};
use std::sync::{Arc, mpsc};

/// Open connections to one server.
pub struct Clients {
    shards: Vec<Shard>,
    count: usize,
}

impl Clients {
    /// One client for each connection, dealt to `threads` threads.
    pub fn new(
        connections: Vec<Connection>,
        program: &Arc<Program>,
        threads: usize,
        seed: u64,
    ) -> Result<Self> {
        let count = connections.len();
        let (states, choosers) = program.deal(seed, count, threads);
        let mut clients = (connections.into_iter().zip(states))
            .map(|(connection, (variables, random))| Client::new(connection, variables, random, program));
        let mut shards = Vec::new();
        for (thread, chooser) in choosers.into_iter().enumerate() {
            let share = count / threads + usize::from(thread < count % threads);
            shards.push(Shard::new(program.clone(), clients.by_ref().take(share).collect(), chooser)?);
        }
        Ok(Clients { shards, count })
    }

    /// In the order of the clients' numbers. Between slices, nothing is in flight on them.
    pub fn connections(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.shards.iter_mut().flat_map(Shard::connections)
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
}

struct Worker {
    jobs: mpsc::Sender<(Shard, Arc<Slice>)>,
    results: mpsc::Receiver<(Shard, Result<Tally, Abort>)>,
}

/// The calling thread is the first of them. The others end when this is dropped.
pub struct Threads {
    workers: Vec<Worker>,
}

impl Threads {
    pub fn start(count: usize) -> Result<Self> {
        let mut workers = Vec::new();
        for _ in 1..count {
            let (jobs, queue) = mpsc::channel::<(Shard, Arc<Slice>)>();
            let (reply, results) = mpsc::channel();
            std::thread::Builder::new().name("driver".into()).spawn(move || {
                for (mut shard, slice) in queue {
                    let outcome = shard.run(&slice);
                    let _ = reply.send((shard, outcome));
                }
            })?;
            workers.push(Worker { jobs, results });
        }
        Ok(Threads { workers })
    }

    /// Runs one slice, in which every client finishes at least one operation. The error is an
    /// [`Abort`] if a client could not go on.
    pub fn run(&self, clients: &mut Clients, extent: Extent) -> Result<Tally> {
        let slice = Arc::new(Slice::new(extent, clients.count));
        let workers = &self.workers[..clients.shards.len() - 1];
        for (worker, shard) in workers.iter().zip(clients.shards.drain(1..)) {
            // If the worker is gone, `recv` says so.
            let _ = worker.jobs.send((shard, slice.clone()));
        }
        let mut outcomes = vec![clients.shards[0].run(&slice)];
        for worker in workers {
            let (shard, outcome) = worker.results.recv().context("a driver thread crashed")?;
            clients.shards.push(shard);
            outcomes.push(outcome);
        }
        let mut total = Tally::default();
        for outcome in outcomes {
            total += outcome?;
        }
        Ok(total)
    }
}
