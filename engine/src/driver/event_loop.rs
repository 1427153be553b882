//! One thread's connections and their event loop. What they send comes from a [`Source`].
//!
//! The loop sees to alarms, timeouts, Ctrl-C and a silent server. It can be left at any time with requests in
//! flight, and goes on from there.

use super::abort::{Abort, Fault};
use super::reactor::Reactor;
use super::watchdog::Watchdog;
use crate::host::clock::{SideClock, SideTime};
use crate::host::interrupt;
use crate::host::threads::ThreadTime;
use crate::wire::{self, Connection, ServerError, Target};
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How often we look for Ctrl-C, and for statements that take too long.
const TICK: Duration = Duration::from_millis(100);
const WHILE_SUSPENDED: Duration = Duration::from_millis(1);
const TIME_TO_CANCEL: Duration = Duration::from_secs(5);
/// Each takes a new connection, and the loop must get round to the answers.
const MOST_CANCELS_PER_TICK: usize = 8;

/// The clients on one loop. Each connection goes by its place.
pub trait Source {
    /// Bytes have come.
    fn take_replies(&mut self, events: &mut EventLoop, place: usize) -> Result<(), Fault>;

    /// An alarm has rung.
    fn wake(&mut self, events: &mut EventLoop, place: usize) -> Result<(), Fault>;

    /// Ok lets the other connections go on.
    fn fail(&mut self, events: &mut EventLoop, place: usize, fault: Fault) -> Result<(), Abort>;

    /// What the connection is waiting for, for a message.
    fn statement(&self, place: usize) -> String;

    fn is_in_a_transaction(&self, place: usize) -> bool;

    fn is_done(&self) -> bool;
}

#[derive(Clone, Copy, PartialEq)]
enum InFlight {
    Nothing,
    Sent(SideTime),
    /// We asked the server to cancel it then.
    Cancelled(SideTime),
}

pub struct EventLoop {
    /// Made on the first advance, since an io_uring belongs to the thread that makes it. It comes
    /// before the connections, so that it is gone before they say goodbye.
    reactor: Option<Reactor>,
    /// None between two operations that each have their own, or after a failure.
    connections: Vec<Option<Connection>>,
    in_flight: Vec<InFlight>,
    alarms: BinaryHeap<Reverse<(SideTime, usize)>>,
    target: Arc<Target>,
    timeout: Option<Duration>,
    pub watchdog: Watchdog,
    pub clock: SideClock,
    /// The latest reading of the clock.
    pub now: SideTime,
    /// In the loop, until it is taken.
    pub spent: ThreadTime,
}

impl EventLoop {
    /// A statement is cancelled after `timeout`.
    pub fn new(
        connections: Vec<Option<Connection>>,
        target: &Arc<Target>,
        timeout: Option<Duration>,
        clock: &SideClock,
    ) -> Self {
        EventLoop {
            reactor: None,
            in_flight: vec![InFlight::Nothing; connections.len()],
            alarms: BinaryHeap::with_capacity(connections.len()),
            connections,
            target: target.clone(),
            timeout,
            watchdog: Watchdog::new(target.clone(), clock.now()),
            clock: clock.clone(),
            now: clock.now(),
            spent: ThreadTime::default(),
        }
    }

    /// Serves `source` until it is done, which it returns, or until `pause`. Every call must be on the same thread,
    /// and after an error there can be no other. All threads of a side share `has_failed`.
    pub fn advance(
        &mut self,
        source: &mut impl Source,
        pause: SideTime,
        has_failed: &AtomicBool,
    ) -> Result<bool, Abort> {
        self.serve_and_bill(source, pause, has_failed).map_err(|mut abort| {
            if has_failed.swap(true, Relaxed) {
                // Whatever else went wrong may have followed from the first failure.
                abort.fault = Fault::Elsewhere;
            }
            self.abandon(|place| source.is_in_a_transaction(place));
            abort
        })
    }

    fn serve_and_bill(
        &mut self,
        source: &mut impl Source,
        pause: SideTime,
        has_failed: &AtomicBool,
    ) -> Result<bool, Abort> {
        if self.reactor.is_none() {
            self.reactor = Some(Reactor::new(&self.connections).map_err(Abort::outside_script)?);
        }
        let before = ThreadTime::so_far();
        let outcome = self.serve(source, pause, has_failed);
        self.spent += ThreadTime::so_far().since(before);
        outcome
    }

    fn serve(
        &mut self,
        source: &mut impl Source,
        pause: SideTime,
        has_failed: &AtomicBool,
    ) -> Result<bool, Abort> {
        interrupt::check().map_err(|error| Abort::outside_script(wire::Error::from(error)))?;
        let mut next_tick = pause.min(self.read_clock() + TICK);
        self.ring_alarms(source)?;
        while !source.is_done() {
            if self.now >= next_tick {
                self.look_for_trouble(source, has_failed)?;
                if self.now >= pause {
                    break;
                }
                next_tick = pause.min(self.now + TICK);
                continue;
            }
            let until = self.alarms.peek().map_or(next_tick, |Reverse((time, _))| next_tick.min(*time));
            let reactor = self.reactor.as_mut().ok_or_else(|| Abort::outside_script(wire::Error::Closed))?;
            reactor.wait(until, self.now, &self.clock).map_err(Abort::outside_script)?;
            let before = self.now;
            if self.read_clock() == before && self.clock.time_lost().is_none() {
                // The side is suspended, and an alarm that is nearly due would keep a background load spinning.
                std::thread::sleep(WHILE_SUSPENDED);
            }
            while let Some((place, received)) =
                self.reactor.as_mut().and_then(|it| it.next(&mut self.connections))
            {
                self.watchdog.hear(self.now);
                let outcome = received.map_err(Fault::from).and_then(|()| match self.in_flight[place] {
                    InFlight::Cancelled(_) => self.take_answer_to_cancel(source, place),
                    _ => source.take_replies(self, place),
                });
                outcome.or_else(|fault| source.fail(self, place, fault))?;
            }
            self.ring_alarms(source)?;
        }
        Ok(source.is_done())
    }

    fn ring_alarms(&mut self, source: &mut impl Source) -> Result<(), Abort> {
        // Those set from here on wait for the next pass, so that the sockets get their turn.
        let now = self.now;
        for _ in 0..self.alarms.len() {
            let Some(&Reverse((_, place))) = self.alarms.peek().filter(|Reverse((time, _))| *time <= now)
            else {
                break;
            };
            self.alarms.pop();
            self.read_clock();
            source.wake(self, place).or_else(|fault| source.fail(self, place, fault))?;
        }
        Ok(())
    }

    pub fn read_clock(&mut self) -> SideTime {
        self.now = self.clock.now();
        self.now
    }

    pub fn set_alarm(&mut self, place: usize, time: SideTime) {
        self.alarms.push(Reverse((time, place)));
    }

    pub fn connection(&mut self, place: usize) -> Result<&mut Connection, wire::Error> {
        self.connections[place].as_mut().ok_or(wire::Error::Closed)
    }

    pub(super) fn connection_and_clock(
        &mut self,
        place: usize,
    ) -> Result<(&mut Connection, &SideClock), wire::Error> {
        Ok((self.connections[place].as_mut().ok_or(wire::Error::Closed)?, &self.clock))
    }

    /// Once the loop has run, replies go to it alone.
    pub fn connections(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.connections.iter_mut().flatten()
    }

    pub fn backend_pids(&self) -> impl Iterator<Item = i32> {
        self.connections.iter().flatten().map(Connection::backend_pid)
    }

    /// What the connection has in its buffer. The timeout runs until [`Self::note_answer`].
    pub fn send(&mut self, place: usize) -> Result<(), Fault> {
        let (reactor, connection) =
            self.reactor.as_mut().zip(self.connections[place].as_mut()).ok_or(wire::Error::Closed)?;
        self.in_flight[place] = InFlight::Sent(self.now);
        Ok(reactor.send(place, connection)?)
    }

    pub fn note_answer(&mut self, place: usize) {
        self.in_flight[place] = InFlight::Nothing;
    }

    /// For a place that had no connection at first.
    pub fn connect(&mut self, place: usize) -> Result<(), Fault> {
        let connection = self.target.connect()?;
        self.reactor.as_mut().ok_or(wire::Error::Closed)?.watch(place, &connection)?;
        self.connections[place] = Some(connection);
        Ok(())
    }

    pub fn disconnect(&mut self, place: usize, is_in_a_transaction: bool) {
        let was_waiting =
            std::mem::replace(&mut self.in_flight[place], InFlight::Nothing) != InFlight::Nothing;
        if let Some(connection) = self.connections[place].take() {
            self.reactor.iter_mut().for_each(|reactor| reactor.forget(&connection));
            if was_waiting || is_in_a_transaction {
                connection.hang_up();
            }
        }
    }

    fn look_for_trouble(&mut self, source: &mut impl Source, has_failed: &AtomicBool) -> Result<(), Abort> {
        interrupt::check().map_err(|error| Abort::outside_script(wire::Error::from(error)))?;
        if has_failed.load(Relaxed) {
            return Err(Abort::outside_script(Fault::Elsewhere));
        }
        let (limit, mut oldest, mut cancels) = (self.timeout.unwrap_or(Duration::MAX), None::<SideTime>, 0);
        for place in 0..self.in_flight.len() {
            let outcome = match self.in_flight[place] {
                InFlight::Sent(sent) if self.now - sent >= limit && cancels < MOST_CANCELS_PER_TICK => {
                    (self.in_flight[place], cancels) = (InFlight::Cancelled(self.now), cancels + 1);
                    self.connection(place).and_then(|it| it.cancel()).map_err(Fault::from)
                }
                InFlight::Sent(sent) => {
                    oldest = Some(oldest.map_or(sent, |oldest| oldest.min(sent)));
                    Ok(())
                }
                InFlight::Cancelled(asked) if self.now - asked >= TIME_TO_CANCEL => {
                    Err(Fault::Unanswered { limit, statement: source.statement(place) })
                }
                _ => Ok(()),
            };
            outcome.or_else(|fault| source.fail(self, place, fault))?;
        }
        self.watchdog.check(oldest, self.now).map_err(Abort::outside_script)
    }

    fn take_answer_to_cancel(&mut self, source: &impl Source, place: usize) -> Result<(), Fault> {
        let limit = self.timeout.unwrap_or_default();
        // The statement took too long even if it ended by itself just now.
        while let Some(frame) = self.connection(place)?.next_frame()? {
            match (frame.tag == wire::tag::ERROR).then(|| ServerError::parse(frame.body)) {
                Some(error) if !error.is_cancellation() => return Err(wire::Error::from(error).into()),
                None if frame.tag != wire::tag::READY => {}
                _ => return Err(Fault::TimedOut { limit, statement: source.statement(place) }),
            }
        }
        Ok(())
    }

    /// Leaves nothing running and no lock held: the server may be someone else's, and clients on
    /// other threads may be waiting for ours.
    fn abandon(&mut self, is_in_a_transaction: impl Fn(usize) -> bool) {
        /// Most statements end by themselves within this, and cancelling costs the server a process.
        const GRACE: Duration = Duration::from_millis(100);
        self.reactor = None;
        std::thread::sleep(GRACE);
        let mut is_answering = true;
        for (place, connection) in self.connections.iter_mut().enumerate() {
            let in_flight = std::mem::replace(&mut self.in_flight[place], InFlight::Nothing);
            let is_engaged = in_flight != InFlight::Nothing || is_in_a_transaction(place);
            let Some(connection) = connection.as_mut().filter(|_| is_engaged) else { continue };
            if is_answering && matches!(in_flight, InFlight::Sent(_)) && !connection.has_become_ready() {
                is_answering = connection.cancel().is_ok();
            }
            connection.hang_up();
        }
    }
}

impl Drop for EventLoop {
    /// It may have been left with requests in flight.
    fn drop(&mut self) {
        if self.in_flight.iter().any(|request| *request != InFlight::Nothing) {
            self.abandon(|_| false);
        }
    }
}
