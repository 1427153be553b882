//! One server's clients that run scripts, dealt among the driver's threads.

use super::abort::Abort;
use super::client::ScriptClient;
use super::event_loop::EventLoop;
use super::program::Program;
use super::script_worker::ScriptWorker;
use super::slice::{Extent, Slice, SliceEnd};
use super::tally::Tally;
use super::threads::{self, Threads};
use super::witness::Witness;
use crate::experiment::Load;
use crate::host::clock::{SideClock, SideTime};
use crate::store::{CommandTally, Latencies, Timeline};
use crate::wire::{Connection, Target};
use anyhow::Result;
use std::sync::Arc;

pub struct Clients {
    workers: Vec<ScriptWorker>,
    count: usize,
    clock: SideClock,
}

impl Clients {
    /// Connects them all, unless each operation is to make its own connection.
    pub fn open(
        target: &Target,
        program: &Arc<Program>,
        load: Load,
        seed: u64,
        clock: &SideClock,
    ) -> Result<Self> {
        let (count, driving) = (load.clients, program.driving);
        let connections = if driving.reconnect { Vec::new() } else { target.connect_many(count)? };
        let mut connections = connections.into_iter().map(Some).chain(std::iter::repeat_with(|| None));
        let (states, streams) = program.deal(seed, count, load.threads);
        let mut clients =
            states.into_iter().map(|(variables, random)| ScriptClient::new(variables, random, program));
        let (target, mut workers, mut first) = (Arc::new(target.clone()), Vec::new(), 0);
        for (share, streams) in threads::shares(count, load.threads).zip(streams) {
            let events =
                EventLoop::new(connections.by_ref().take(share).collect(), &target, driving.timeout, clock);
            // By its clients, so that a thread with fewer of them has no longer a queue.
            let rate = driving.rate.map(|rate| rate * share as f64 / count as f64);
            workers.push(ScriptWorker::new(
                events,
                program,
                first,
                clients.by_ref().take(share),
                streams,
                rate,
            )?);
            first += share;
        }
        Ok(Clients { workers, count, clock: clock.clone() })
    }

    /// In the order of the clients' numbers. Once they have run, replies go to the driver alone.
    pub fn connections(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.workers.iter_mut().flat_map(|worker| worker.events.connections())
    }

    pub fn backend_pids(&self) -> Vec<i32> {
        self.workers.iter().flat_map(|worker| worker.events.backend_pids()).collect()
    }

    /// Closes the connections. There can be no more slices.
    pub fn close(&mut self) {
        self.workers.clear();
    }

    /// The latencies since the last call.
    pub fn take_latencies(&mut self) -> Result<Latencies> {
        let mut all = Latencies::new()?;
        for worker in &mut self.workers {
            all.add(&worker.share.latencies)?;
            worker.share.latencies.clear();
        }
        Ok(all)
    }

    /// The same for each script, if there are a few.
    pub fn take_script_latencies(&mut self) -> Result<Vec<Latencies>> {
        let mut all = Vec::<Latencies>::new();
        for (place, own) in
            self.workers.iter_mut().flat_map(|it| it.share.script_latencies.iter_mut().enumerate())
        {
            match all.get_mut(place) {
                Some(sum) => sum.add(own)?,
                None => all.push(own.clone()),
            }
            own.clear();
        }
        Ok(all)
    }

    /// Each command's figures since the last call; none unless the program times its commands.
    pub fn take_commands(&mut self) -> Vec<CommandTally> {
        let mut all = Vec::new();
        for commands in self.workers.iter_mut().map(|worker| &mut worker.share.workspace.commands) {
            CommandTally::add_each(&mut all, commands);
            commands.fill(CommandTally::default());
        }
        all
    }

    /// Begins a slice, whose successes are counted in a copy of `timeline`. Unless the rate is fixed, every
    /// client finishes at least one operation in it.
    pub fn begin(&mut self, extent: Extent, timeline: &Timeline) {
        let slice = Arc::new(Slice::new(extent, SliceEnd::Together, self.count, self.clock.now()));
        self.workers.iter_mut().for_each(|worker| worker.begin(&slice, timeline.clone()));
    }

    /// Goes on with the slice until `pause`, and returns its tally if it has ended. The error is an [`Abort`] if a
    /// client could not go on. The clients must stay with these threads.
    pub fn advance(&mut self, threads: &Threads, pause: SideTime) -> Result<Option<Tally>> {
        let outcome = threads.advance(&mut self.workers, pause)?;
        Ok(self.with_tally(outcome)?)
    }

    /// One whole slice.
    pub fn run(&mut self, threads: &Threads, extent: Extent) -> Result<Tally> {
        self.begin(extent, &Timeline::default());
        Ok(self.advance(threads, SideTime::NEVER)?.unwrap_or_default())
    }

    /// Of the last slice.
    pub fn timeline(&self) -> Timeline {
        let each = self.workers.iter().map(|worker| worker.timeline.clone());
        each.reduce(Timeline::merged).unwrap_or_default()
    }

    /// Runs as pgbench does: once, with each client stopping and leaving by itself. There is one
    /// witness for each thread.
    pub fn run_once(&mut self, extent: Extent, witnesses: &mut [impl Witness]) -> Result<Tally, Abort> {
        let slice = Slice::new(extent, SliceEnd::EachAlone, self.count, self.clock.now());
        self.run_on_new_threads(&Arc::new(slice), witnesses)
    }

    /// There can be no other slice, before or after.
    pub(super) fn run_on_new_threads(
        &mut self,
        slice: &Arc<Slice>,
        witnesses: &mut [impl Witness],
    ) -> Result<Tally, Abort> {
        self.workers.iter_mut().for_each(|worker| worker.begin(slice, Timeline::default()));
        let pairs = self.workers.iter_mut().zip(witnesses);
        let outcomes = crate::host::threads::map(pairs, |(worker, witness)| {
            worker.advance_before(witness, SideTime::NEVER)
        });
        self.with_tally(threads::all_are_done(outcomes)).map(Option::unwrap_or_default)
    }

    /// An error gets what all threads had done by then.
    fn with_tally(&self, is_done: Result<bool, Abort>) -> Result<Option<Tally>, Abort> {
        let total = || self.workers.iter().map(ScriptWorker::tally).reduce(Tally::beside).unwrap_or_default();
        is_done
            .map(|is_done| is_done.then(total))
            .map_err(|abort| Abort { so_far: Box::new(total()), ..abort })
    }
}
