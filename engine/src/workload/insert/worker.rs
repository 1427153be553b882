//! One thread's clients for one step, as a source for the driver's event loop. Any error ends the step.

use super::achieved::Achieved;
use super::client::{InsertClient, ROLES, Role};
use crate::driver::{Abort, EventLoop, Fault, Source, Worker};
use crate::experiment::InsertStep;
use crate::experiment::insert_benchmark::StatementKind;
use crate::host::clock::SideTime;
use crate::wire::{self, ServerError, row_values, tag};
use anyhow::Result;
use jiff::tz::TimeZone;
use postgres_protocol::message::frontend;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// A statement that has no full answer yet.
#[derive(Clone, Copy)]
struct PendingStatement {
    kind: Option<StatementKind>,
    sent: SideTime,
    /// The rows that it touched, or the id that it looked up.
    number: Option<u64>,
}

/// The local time in whole seconds, as rows get it.
struct RowTimestamp {
    zone: TimeZone,
    text: String,
    valid_until: SideTime,
}

impl RowTimestamp {
    fn at(&mut self, now: SideTime) -> &str {
        if now >= self.valid_until {
            let time = jiff::Timestamp::now();
            self.text = time.to_zoned_datetime(self.zone.clone()).strftime("%F %T").to_string();
            self.valid_until =
                now + Duration::from_nanos(1_000_000_000 - time.subsec_nanosecond().max(0) as u64);
        }
        &self.text
    }
}

pub struct InsertWorker {
    events: EventLoop,
    source: InsertSource,
    has_failed: Arc<AtomicBool>,
}

struct InsertSource {
    step: InsertStep,
    /// Each has its connections in turn, in the order of `ROLES`, and the time of its latest alarm.
    clients: Vec<(InsertClient, SideTime)>,
    pending: Vec<Option<PendingStatement>>,
    timestamp: RowTimestamp,
    text: String,
    start: SideTime,
    achieved: Achieved,
}

impl InsertWorker {
    pub fn new(
        step: InsertStep,
        clients: Vec<InsertClient>,
        events: EventLoop,
        has_failed: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let source = InsertSource {
            step,
            pending: vec![None; clients.len() * step.connections_per_client()],
            clients: clients.into_iter().map(|client| (client, events.now)).collect(),
            timestamp: RowTimestamp {
                zone: TimeZone::system(),
                text: String::new(),
                valid_until: events.now,
            },
            text: String::new(),
            start: events.now,
            achieved: Achieved::blank(step)?,
        };
        Ok(InsertWorker { events, source, has_failed: has_failed.clone() })
    }

    pub fn backends(&self) -> impl Iterator<Item = (Role, i32)> {
        let roles = ROLES[..self.source.step.connections_per_client()].iter().copied().cycle();
        roles.zip(self.events.backend_pids())
    }

    pub fn begin(&mut self, start: SideTime) {
        self.source.start = start;
        let firsts = (0..self.source.pending.len()).step_by(self.source.step.connections_per_client());
        firsts.for_each(|place| self.events.set_alarm(place, start));
    }

    /// The connections close.
    pub fn finish(self) -> Achieved {
        let InsertSource { clients, start, mut achieved, .. } = self.source;
        achieved.finishes = clients.iter().filter_map(|(client, _)| Some(client.finished? - start)).collect();
        achieved.driver = self.events.spent;
        achieved
    }
}

impl Worker for InsertWorker {
    fn advance(&mut self, pause: SideTime) -> Result<bool, Abort> {
        self.events.advance(&mut self.source, pause, &self.has_failed)
    }
}

impl Source for InsertSource {
    fn take_replies(&mut self, events: &mut EventLoop, place: usize) -> Result<(), Fault> {
        let (now, client) =
            (events.read_clock(), &mut self.clients[place / self.step.connections_per_client()].0);
        let number =
            |text: &[u8]| str::from_utf8(text).ok()?.trim_end_matches('\0').rsplit(' ').next()?.parse().ok();
        while let Some(frame) = events.connection(place)?.next_frame()? {
            match (frame.tag, &mut self.pending[place]) {
                (tag::ERROR, _) => return Err(wire::Error::from(ServerError::parse(frame.body)).into()),
                (tag::DATA_ROW, Some(pending @ PendingStatement { kind: None, .. })) => {
                    pending.number = row_values(frame.body).next().flatten().and_then(number);
                }
                (tag::COMMAND_COMPLETE, Some(pending @ PendingStatement { kind: Some(_), .. })) => {
                    pending.number = number(frame.body);
                }
                (tag::READY, pending) => {
                    events.note_answer(place);
                    match pending.take() {
                        Some(PendingStatement { kind: Some(kind), sent, number }) => {
                            self.achieved.note(kind, number.unwrap_or(0), now - sent, now - self.start);
                            client.answered(kind, now);
                        }
                        Some(PendingStatement { number: Some(id), .. }) => client.looked_up(id, now),
                        _ => return Err(Fault::Script("the table is empty".into())),
                    }
                }
                _ => {}
            }
        }
        self.wake(events, place)
    }

    /// Sends all that the place's client can.
    fn wake(&mut self, events: &mut EventLoop, place: usize) -> Result<(), Fault> {
        let (roles, now) = (&ROLES[..self.step.connections_per_client()], events.now);
        let (first, (client, alarm)) = (place - place % roles.len(), &mut self.clients[place / roles.len()]);
        let (time, mut has_sent) = (self.timestamp.at(now), true);
        // One writer's statement can make room for the other's.
        while std::mem::take(&mut has_sent) {
            for (place, role) in (first..).zip(roles) {
                if self.pending[place].is_some() {
                    continue;
                }
                self.text.clear();
                let kind = client.next(*role, now, time, &mut self.text);
                if !self.text.is_empty() {
                    frontend::query(&self.text, &mut events.connection(place)?.outgoing)?;
                    self.pending[place] =
                        Some(PendingStatement { kind, sent: events.clock.now(), number: None });
                    events.send(place)?;
                    has_sent = true;
                }
            }
        }
        // At a set rate, it would wait for its burst with an old time in it.
        if self.step.write_rate().is_none() {
            client.make_next_insert(time);
        }
        if let Some(time) = client.wake(now).filter(|time| time != alarm) {
            *alarm = time;
            events.set_alarm(first, time);
        }
        Ok(())
    }

    fn fail(&mut self, _: &mut EventLoop, place: usize, fault: Fault) -> Result<(), Abort> {
        let is_named = matches!(fault, Fault::TimedOut { .. } | Fault::Unanswered { .. });
        Err(Abort::at(if is_named { String::new() } else { format!("{}: ", self.statement(place)) }, fault))
    }

    /// "delete on pi2".
    fn statement(&self, place: usize) -> String {
        let kind =
            self.pending[place].map_or("connection", |it| it.kind.map_or("look-up", StatementKind::name));
        format!("{kind} on {}", self.clients[place / self.step.connections_per_client()].0.table.path)
    }

    fn is_in_a_transaction(&self, _: usize) -> bool {
        false
    }

    fn is_done(&self) -> bool {
        self.clients.iter().all(|(client, _)| client.finished.is_some() && client.has_written_all())
            && self.pending.iter().all(Option::is_none)
    }
}
