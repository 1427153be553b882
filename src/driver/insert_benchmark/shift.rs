//! One thread's clients for one step, on the event loop. Any error ends the step.

use super::client::{Client, ROLES, Role};
use super::{Achieved, Kinds};
use crate::driver::reactor::Reactor;
use crate::driver::watchdog::Watchdog;
use crate::experiment::insert_benchmark::{Kind, Step};
use crate::host::{cpus, interrupt};
use crate::wire::{self, Connection, ServerError, Target, row_values, tag};
use crate::words;
use anyhow::{Context, Result, anyhow, bail};
use jiff::tz::TimeZone;
use nix::time::ClockId;
use postgres_protocol::message::frontend;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long Ctrl-C, a timeout or another thread's trouble may go unnoticed.
const TICK: Duration = Duration::from_millis(200);

/// A statement that has no full answer yet.
#[derive(Clone, Copy)]
struct Pending {
    kind: Option<Kind>,
    sent: Instant,
    /// The rows that it touched, or the id that it looked up.
    number: Option<u64>,
}

/// The local time in whole seconds, as rows get it.
struct Stamp {
    zone: TimeZone,
    text: String,
    valid_until: Instant,
}

impl Stamp {
    fn at(&mut self, now: Instant) -> &str {
        if now >= self.valid_until {
            let time = jiff::Timestamp::now();
            self.text = time.to_zoned_datetime(self.zone.clone()).strftime("%F %T").to_string();
            self.valid_until =
                now + Duration::from_nanos(1_000_000_000 - time.subsec_nanosecond().max(0) as u64);
        }
        &self.text
    }
}

pub struct Shift {
    step: Step,
    clients: Vec<Client>,
    /// Each client's in turn, in the order of `ROLES`.
    connections: Vec<Option<Connection>>,
    pending: Vec<Option<Pending>>,
    watchdog: Watchdog,
    stamp: Stamp,
    text: String,
    achieved: Achieved,
}

impl Shift {
    pub fn new(
        step: Step,
        clients: Vec<Client>,
        connections: Vec<Connection>,
        target: &Target,
    ) -> Result<Self> {
        Ok(Shift {
            step,
            clients,
            pending: vec![None; connections.len()],
            connections: connections.into_iter().map(Some).collect(),
            watchdog: Watchdog::new(Arc::new(target.clone())),
            stamp: Stamp { zone: TimeZone::system(), text: String::new(), valid_until: Instant::now() },
            text: String::new(),
            achieved: Achieved::blank(step, Kinds::new()?),
        })
    }

    pub fn backends(&self) -> impl Iterator<Item = (Role, i32)> {
        let roles = ROLES[..self.step.connections_per_client()].iter().copied().cycle();
        roles.zip(self.connections.iter().flatten().map(Connection::backend_pid))
    }

    /// Returns None if it gave up because another thread had `failed`.
    pub fn run(
        &mut self,
        start: Instant,
        timeout: Option<Duration>,
        failed: &AtomicBool,
    ) -> Result<Option<&Achieved>> {
        let cpu = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
        let wait_before = cpus::time_waited();
        let (cpu_before, outcome) = (cpu()?, self.serve(start, timeout, failed));
        if !matches!(outcome, Ok(true)) {
            failed.store(true, Relaxed);
            self.abandon();
            return outcome.map(|_| None);
        }
        let finishes = || self.clients.iter().filter_map(|client| client.finished).map(|end| end - start);
        self.achieved.driver_cpu = cpu()?.saturating_sub(cpu_before);
        self.achieved.driver_wait = cpus::time_waited().saturating_sub(wait_before);
        self.achieved.client_time = finishes().sum();
        self.achieved.first_finish = finishes().min().unwrap_or_default();
        Ok(Some(&self.achieved))
    }

    /// Returns whether it came to the step's end.
    fn serve(&mut self, start: Instant, timeout: Option<Duration>, failed: &AtomicBool) -> Result<bool> {
        let (mut reactor, mut now) = (Reactor::new(&self.connections)?, Instant::now());
        let (mut tick, mut alarm) = (now, now);
        loop {
            if now >= tick {
                self.check_on_the_server(now, timeout)?;
                if failed.load(Relaxed) {
                    return Ok(false);
                }
                tick = now + TICK;
            }
            if now >= alarm {
                alarm = tick;
                for client in 0..self.clients.len() {
                    alarm = self.advance(client, now, &mut reactor)?.map_or(alarm, |wakes| wakes.min(alarm));
                }
            }
            let is_done = |client: &Client| client.finished.is_some() && client.has_written_all();
            if self.clients.iter().all(is_done) && self.pending.iter().all(Option::is_none) {
                self.achieved.length = now - start;
                return Ok(true);
            }
            reactor.wait(alarm, now)?;
            now = Instant::now();
            while let Some((place, fed)) = reactor.next(&mut self.connections) {
                now = Instant::now();
                self.watchdog.hear(now);
                fed.and_then(|()| self.read(place, start, now)).with_context(|| self.describe(place))?;
                let client = place / self.step.connections_per_client();
                alarm = self.advance(client, now, &mut reactor)?.map_or(alarm, |wakes| wakes.min(alarm));
            }
        }
    }

    /// Sends all that the client can, and returns when it wants to be woken.
    fn advance(&mut self, number: usize, now: Instant, reactor: &mut Reactor) -> Result<Option<Instant>> {
        let (client, roles) = (&mut self.clients[number], &ROLES[..self.step.connections_per_client()]);
        let (time, mut has_sent) = (self.stamp.at(now), true);
        // One writer's statement can make room for the other's.
        while std::mem::take(&mut has_sent) {
            for (place, role) in (number * roles.len()..).zip(roles) {
                let (None, Some(connection)) = (self.pending[place], &mut self.connections[place]) else {
                    continue;
                };
                self.text.clear();
                let kind = client.next(*role, now, time, &mut self.text);
                if !self.text.is_empty() {
                    frontend::query(&self.text, &mut connection.outgoing)?;
                    self.pending[place] = Some(Pending { kind, sent: Instant::now(), number: None });
                    reactor.send(place, connection)?;
                    has_sent = true;
                }
            }
        }
        // At a set rate, it would wait for its burst with an old time in it.
        if self.step.write_rate().is_none() {
            client.make_next_insert(time);
        }
        Ok(client.wake(now))
    }

    fn read(&mut self, place: usize, start: Instant, now: Instant) -> Result<(), wire::Error> {
        let client = &mut self.clients[place / self.step.connections_per_client()];
        let number =
            |text: &[u8]| str::from_utf8(text).ok()?.trim_end_matches('\0').rsplit(' ').next()?.parse().ok();
        while let Some(frame) =
            self.connections[place].as_mut().map(Connection::next_frame).transpose()?.flatten()
        {
            match (frame.tag, &mut self.pending[place]) {
                (tag::ERROR, _) => return Err(ServerError::parse(frame.body).into()),
                (tag::DATA_ROW, Some(pending @ Pending { kind: None, .. })) => {
                    pending.number = row_values(frame.body).next().flatten().and_then(number);
                }
                (tag::COMMAND_COMPLETE, Some(pending @ Pending { kind: Some(_), .. })) => {
                    pending.number = number(frame.body);
                }
                (tag::READY, pending) => match pending.take() {
                    Some(Pending { kind: Some(kind), sent, number }) => {
                        self.achieved.note(
                            kind,
                            number.unwrap_or(0),
                            now.saturating_duration_since(sent),
                            now - start,
                        );
                        client.answered(kind, now);
                    }
                    Some(Pending { number: Some(id), .. }) => client.looked_up(id, now),
                    _ => return Err(wire::Error::Protocol("the table is empty".into())),
                },
                _ => {}
            }
        }
        Ok(())
    }

    fn check_on_the_server(&mut self, now: Instant, timeout: Option<Duration>) -> Result<()> {
        interrupt::check()?;
        let waiting =
            self.pending.iter().enumerate().filter_map(|(place, it)| Some((it.as_ref()?.sent, place)));
        let oldest = waiting.min();
        if let Some(((sent, place), limit)) = oldest.zip(timeout)
            && now.saturating_duration_since(sent) > limit
        {
            bail!("{}: cancelled after {}", self.describe(place), words::span(limit));
        }
        self.watchdog.check(oldest.map(|(sent, _)| sent), now).map_err(|error| anyhow!(error))
    }

    /// "delete on pi2".
    fn describe(&self, place: usize) -> String {
        let kind =
            self.pending[place].map_or("connection", |pending| pending.kind.map_or("look-up", Kind::name));
        format!("{kind} on {}", self.clients[place / self.step.connections_per_client()].table.path)
    }

    /// Leaves nothing running, since the server may be someone else's.
    fn abandon(&mut self) {
        let mut is_answering = true;
        for (connection, pending) in self.connections.iter_mut().flatten().zip(&self.pending) {
            if is_answering && pending.is_some() && !connection.has_become_ready() {
                is_answering = connection.cancel().is_ok();
            }
            connection.hang_up();
        }
    }
}
