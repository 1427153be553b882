//! One thread's share of the clients, as it lasts from slice to slice.

use super::client::{Client, Workspace};
use super::program::Streams;
use super::reactor::Reactor;
use super::schedule::Schedule;
use super::slice::Slice;
use super::turn::Turn;
use super::watchdog::Watchdog;
use super::{Abort, Fault, Latencies, Program, Tally, Witness};
use crate::host::cpus;
use crate::script::Random;
use crate::wire::{Connection, Target};
use nix::time::ClockId;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// An alarm will make it look for its next operation.
    Resting,
    /// An alarm will start the operation that it has taken from the schedule.
    Booked,
    Sleeping,
    /// It sent a statement then.
    Waiting(Instant),
    /// We asked the server to cancel its statement then.
    Cancelled(Instant),
    /// An alarm will retire it.
    Leaving,
    Retired,
}

/// A client, and the timing of its operation.
pub(super) struct Seat {
    pub client: Client,
    pub state: State,
    pub scheduled: Instant,
    pub lag: Duration,
    pub retries: u32,
    /// Ended in this slice, and since the client was made.
    pub in_slice: u64,
    pub in_all: u64,
    pub has_done_its_share: bool,
}

pub struct Shard {
    /// Made by the first slice, since an io_uring belongs to the thread that makes it. It comes
    /// before the connections, so that it is gone before they say goodbye.
    reactor: Option<Reactor>,
    /// In step with `seats`. None between two operations that each have their own, or after an abort.
    pub(super) connections: Vec<Option<Connection>>,
    pub(super) seats: Vec<Seat>,
    /// The number of the first client.
    pub(super) first: usize,
    pub(super) program: Arc<Program>,
    pub(super) target: Arc<Target>,
    pub(super) alarms: BinaryHeap<Reverse<(Instant, usize)>>,
    pub(super) schedule: Option<Schedule>,
    pub(super) choice: Random,
    pub(super) sampling: Random,
    pub(super) watchdog: Watchdog,
    pub(super) workspace: Workspace,
    pub(super) latencies: Latencies,
}

impl Shard {
    /// `rate` is this thread's part of a fixed rate.
    pub(super) fn new(
        program: &Arc<Program>,
        target: &Arc<Target>,
        first: usize,
        clients: impl Iterator<Item = (Client, Option<Connection>)>,
        streams: Streams,
        rate: Option<f64>,
    ) -> anyhow::Result<Self> {
        let seat = |client| Seat {
            client,
            state: State::Retired,
            scheduled: Instant::now(),
            lag: Duration::ZERO,
            retries: 0,
            in_slice: 0,
            in_all: 0,
            has_done_its_share: false,
        };
        let (seats, connections): (Vec<_>, _) =
            clients.map(|(client, connection)| (seat(client), connection)).unzip();
        Ok(Shard {
            reactor: None,
            connections,
            alarms: BinaryHeap::with_capacity(seats.len()),
            seats,
            first,
            program: program.clone(),
            target: target.clone(),
            schedule: rate.map(|rate| Schedule::new(rate, streams.schedule)),
            choice: streams.choice,
            sampling: streams.sampling,
            watchdog: Watchdog::new(target.clone()),
            workspace: Workspace::new(program),
            latencies: Latencies::new()?,
        })
    }

    /// Every slice of a shard must run on the same thread. After an error, there can be no other.
    pub(super) fn run(&mut self, slice: &Slice, witness: &mut impl Witness) -> Result<Tally, Abort> {
        self.run_turn(slice, witness).map_err(|mut abort| {
            if !slice.abort() {
                // Whatever else went wrong may have followed from the first abort.
                abort.fault = Fault::Elsewhere;
            }
            self.abandon_all();
            abort
        })
    }

    fn run_turn(&mut self, slice: &Slice, witness: &mut impl Witness) -> Result<Tally, Abort> {
        let mut reactor = match self.reactor.take() {
            Some(reactor) => reactor,
            None => Reactor::new(&self.connections).map_err(Abort::outside_script)?,
        };
        let (wait_before, cpu_before) = (cpus::time_waited(), thread_cpu()?);
        let mut outcome = Turn::new(self, &mut reactor, slice, witness).run();
        let tally = outcome.as_mut().unwrap_or_else(|abort| &mut abort.so_far);
        tally.driver_cpu = thread_cpu()?.saturating_sub(cpu_before);
        tally.driver_wait = cpus::time_waited().saturating_sub(wait_before);
        self.reactor = outcome.is_ok().then_some(reactor);
        outcome
    }

    /// Leaves nothing running and no lock held: the server may be someone else's, and clients on
    /// other threads may be waiting for ours.
    fn abandon_all(&mut self) {
        /// Most statements end by themselves within this, and cancelling costs the server a process.
        const GRACE: Duration = Duration::from_millis(100);
        std::thread::sleep(GRACE);
        let mut is_answering = true;
        for (seat, connection) in self.seats.iter().zip(&mut self.connections) {
            let Some(connection) = connection.as_mut().filter(|_| seat.client.is_engaged()) else { continue };
            if is_answering && matches!(seat.state, State::Waiting(_)) && !connection.has_become_ready() {
                is_answering = connection.cancel().is_ok();
            }
            connection.hang_up();
        }
    }
}

fn thread_cpu() -> Result<Duration, Abort> {
    let time = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    time.map(Duration::from).map_err(|errno| Abort::outside_script(io::Error::from(errno)))
}
