//! One thread's share of the clients, and the event loop that runs them for one slice.

use super::client::{Client, Step};
use super::request::Encoder;
use super::{Abort, Latencies, Program};
use crate::host::interrupt;
use crate::script::Random;
use crate::wire::Connection;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use nix::time::ClockId;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long a slice is.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Time(Duration),
    /// For each client.
    Operations(u64),
}

/// What all threads share about the slice they are running.
///
/// An operation in flight at the deadline is finished and billed. Until the last of those ends,
/// the other clients keep going, or a slow operation would be timed without its usual company.
pub struct Slice {
    began: Instant,
    extent: Extent,
    /// Clients that have yet to finish an operation after the deadline.
    unfinished: AtomicUsize,
    aborted: AtomicBool,
}

impl Slice {
    pub fn new(extent: Extent, clients: usize) -> Self {
        Slice {
            began: Instant::now(),
            extent,
            unfinished: AtomicUsize::new(clients),
            aborted: AtomicBool::new(false),
        }
    }
}

/// What a slice achieved.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub succeeded: u64,
    pub failed: u64,
    /// From the start to each client's last completion, summed over the clients.
    pub client_time: Duration,
    pub driver_cpu: Duration,
}

impl Tally {
    /// The mean over the clients. One client's stall must not be billed to all of them.
    pub fn time(&self, clients: usize) -> Duration {
        self.client_time / clients as u32
    }

    pub fn mean_latency(&self) -> Duration {
        self.client_time.div_f64((self.succeeded + self.failed).max(1) as f64)
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.succeeded += other.succeeded;
        self.failed += other.failed;
        self.client_time += other.client_time;
        self.driver_cpu += other.driver_cpu;
    }
}

struct Seat {
    client: Client,
    /// When the present operation began, or None between two.
    began: Option<Instant>,
    /// In this slice.
    operations: u64,
    past_deadline: bool,
    watching_writes: bool,
}

pub struct Shard {
    program: Arc<Program>,
    seats: Vec<Seat>,
    poll: Poll,
    /// Clients that wait for a time and not for the server.
    sleepers: BinaryHeap<Reverse<(Instant, usize)>>,
    chooser: Random,
    encoder: Encoder,
    pub latencies: Latencies,
}

/// The state of one call to [`Shard::run`].
struct Progress<'a> {
    slice: &'a Slice,
    start: Instant,
    running: usize,
    tally: Tally,
}

impl Shard {
    pub fn new(program: Arc<Program>, clients: Vec<Client>, chooser: Random) -> anyhow::Result<Self> {
        let poll = Poll::new()?;
        for (index, client) in clients.iter().enumerate() {
            client.connection.set_nonblocking()?;
            let socket = client.connection.as_raw_fd();
            poll.registry().register(&mut SourceFd(&socket), Token(index), Interest::READABLE)?;
        }
        let seat = |client| Seat {
            client,
            began: None,
            operations: 0,
            past_deadline: false,
            watching_writes: false,
        };
        Ok(Shard {
            program,
            seats: clients.into_iter().map(seat).collect(),
            poll,
            sleepers: BinaryHeap::new(),
            chooser,
            encoder: Encoder::default(),
            latencies: Latencies::new()?,
        })
    }

    pub fn connections(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.seats.iter_mut().map(|seat| &mut seat.client.connection)
    }

    pub fn run(&mut self, slice: &Slice) -> Result<Tally, Abort> {
        self.run_clients(slice).inspect_err(|_| {
            slice.aborted.store(true, Relaxed);
            // Clients on other threads may be waiting for locks that ours hold.
            self.seats.iter().for_each(|seat| seat.client.connection.hang_up());
        })
    }

    fn run_clients(&mut self, slice: &Slice) -> Result<Tally, Abort> {
        /// How long a sleeping script may keep Ctrl-C waiting.
        const LONGEST_SLEEP: Duration = Duration::from_millis(200);

        let mut events = Events::with_capacity(self.seats.len().min(256));
        let cpu_before = thread_cpu()?;
        let mut progress =
            Progress { slice, start: Instant::now(), running: self.seats.len(), tally: Tally::default() };
        for index in 0..self.seats.len() {
            (self.seats[index].operations, self.seats[index].past_deadline) = (0, false);
            self.begin(index, Instant::now(), &mut progress)?;
        }
        while progress.running > 0 {
            let timeout = (self.sleepers.peek()).map(|Reverse((until, _))| {
                until.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP)
            });
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    return Err(Abort::outside_script(error));
                }
                _ => {}
            }
            for event in &events {
                let Token(index) = event.token();
                let step = self.seats[index].client.exchange(&self.program, &mut self.encoder)?;
                if event.is_read_closed() {
                    // Its last words and its end may come as one event, and no other follows.
                    self.seats[index].client.exchange(&self.program, &mut self.encoder)?;
                }
                self.follow(index, step, &mut progress)?;
            }
            if timeout.is_some() {
                interrupt::check().map_err(|error| Abort::outside_script(io::Error::other(error)))?;
                self.wake_sleepers(&mut progress)?;
            }
        }
        progress.tally.driver_cpu = thread_cpu()?.saturating_sub(cpu_before);
        Ok(progress.tally)
    }

    fn wake_sleepers(&mut self, progress: &mut Progress) -> Result<(), Abort> {
        let now = Instant::now();
        while let Some(&Reverse((until, index))) = self.sleepers.peek()
            && until < now
        {
            self.sleepers.pop();
            if self.seats[index].began.is_none() {
                self.begin(index, Instant::now(), progress)?;
            } else {
                let step = self.seats[index].client.resume(&self.program, &mut self.encoder)?;
                self.follow(index, step, progress)?;
            }
        }
        Ok(())
    }

    fn begin(&mut self, index: usize, now: Instant, progress: &mut Progress) -> Result<(), Abort> {
        let script = self.program.choose_script(&mut self.chooser);
        self.seats[index].began = Some(now);
        match self.seats[index].client.begin(script, &self.program, &mut self.encoder)? {
            // It never left this thread, so it goes to the back of the queue or it would starve the rest.
            step @ Step::Succeeded => {
                let next = self.finish(index, step, progress);
                self.sleepers.extend(next.map(|now| Reverse((now, index))));
                Ok(())
            }
            step => self.follow(index, step, progress),
        }
    }

    fn follow(&mut self, index: usize, step: Step, progress: &mut Progress) -> Result<(), Abort> {
        match step {
            Step::AwaitServer => self.watch_writes_if_blocked(index).map_err(Abort::outside_script)?,
            Step::Sleep(length) => self.sleepers.push(Reverse((Instant::now() + length, index))),
            Step::Succeeded | Step::Failed => {
                if let Some(now) = self.finish(index, step, progress) {
                    self.begin(index, now, progress)?;
                }
            }
        }
        Ok(())
    }

    /// Counts an operation. Returns the time if the client is to start another.
    fn finish(&mut self, index: usize, step: Step, progress: &mut Progress) -> Option<Instant> {
        let (seat, slice, now) = (&mut self.seats[index], progress.slice, Instant::now());
        match (step, seat.began.take()) {
            (Step::Succeeded, Some(began)) => {
                progress.tally.succeeded += 1;
                self.latencies.record(now - began);
            }
            _ => progress.tally.failed += 1,
        }
        seat.operations += 1;
        let is_due = match slice.extent {
            Extent::Time(length) => now - slice.began >= length,
            Extent::Operations(count) => seat.operations >= count,
        };
        if is_due && !seat.past_deadline {
            seat.past_deadline = true;
            slice.unfinished.fetch_sub(1, Relaxed);
        }
        if slice.unfinished.load(Relaxed) > 0 && !slice.aborted.load(Relaxed) {
            return Some(now);
        }
        progress.running -= 1;
        progress.tally.client_time += now - progress.start;
        None
    }

    /// Watching for writes all the time would wake us whenever the server reads a request.
    fn watch_writes_if_blocked(&mut self, index: usize) -> io::Result<()> {
        let seat = &mut self.seats[index];
        let blocked = !seat.client.connection.outgoing.is_empty();
        if blocked != seat.watching_writes {
            seat.watching_writes = blocked;
            let interest = if blocked { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
            let socket = seat.client.connection.as_raw_fd();
            self.poll.registry().reregister(&mut SourceFd(&socket), Token(index), interest)?;
        }
        Ok(())
    }
}

fn thread_cpu() -> Result<Duration, Abort> {
    let time = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    time.map(Duration::from).map_err(|errno| Abort::outside_script(io::Error::from(errno)))
}
