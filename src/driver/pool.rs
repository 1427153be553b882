//! The driver's threads, and one server's clients dealt among them.
//!
//! The same threads serve every side, so that a well-placed thread favours none.

use super::client::Client;
use super::shard::{Shard, Slice};
use super::{Abort, Latencies, Program, Tally};
use crate::experiment::Load;
use crate::wire::Target;
use anyhow::{Context, Result};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Open connections to one server.
pub struct Clients {
    shards: Vec<Shard>,
    count: usize,
}

impl Clients {
    pub fn connect(target: &Target, program: &Arc<Program>, load: Load, seed: u64) -> Result<Self> {
        let (states, choosers) = program.deal(seed, load.clients, load.threads);
        let mut states = states.into_iter();
        let mut shards = Vec::new();
        for (thread, chooser) in choosers.into_iter().enumerate() {
            let share = load.clients / load.threads + usize::from(thread < load.clients % load.threads);
            let mut clients = Vec::new();
            for (variables, random) in states.by_ref().take(share) {
                let connection = target.connect().context("a client cannot connect")?;
                clients.push(Client::new(connection, variables, random, program));
            }
            shards.push(Shard::new(program.clone(), clients, chooser)?);
        }
        Ok(Clients { shards, count: load.clients })
    }

    pub fn backend_pids(&self) -> impl Iterator<Item = i32> {
        self.shards.iter().flat_map(Shard::backend_pids)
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
    pub fn run(&self, clients: &mut Clients, length: Duration) -> Result<Tally> {
        let slice = Arc::new(Slice::new(length, clients.count));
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
