//! One thread's share of the clients that run scripts: when each begins an operation, and what is counted.

use super::abort::{Abort, Fault};
use super::arrivals::Arrivals;
use super::client::{NextStep, ScriptClient, Surroundings, Workspace};
use super::event_loop::{EventLoop, Source};
use super::program::{Program, Streams};
use super::slice::{Extent, Slice, SliceEnd};
use super::tally::Tally;
use super::threads::Worker;
use super::witness::{Operation, OperationOutcome, Witness};
use crate::host::clock::SideTime;
use crate::host::threads::ThreadTime;
use crate::script::Random;
use crate::store::{Latencies, Timeline};
use crate::wire::{Conflict, ServerError};
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;

/// Each takes a histogram on every thread.
const MOST_SCRIPTS_APART: usize = 16;
/// Unlimited tries end this long after the slice.
const TIME_FOR_LAST_TRIES: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// An alarm will make it look for its next operation.
    Resting,
    /// An alarm will start the operation whose slot it has taken.
    Booked,
    /// In its script. An alarm ends a sleep.
    Running,
    /// An alarm will retire it.
    Leaving,
    Retired,
}

/// A client, and the timing of its operation.
struct TimedClient {
    client: ScriptClient,
    state: State,
    scheduled: SideTime,
    lag: Duration,
    /// In its script.
    slept: Duration,
    retries: u32,
    /// Ended in this slice, and since the client was made.
    in_slice: u64,
    in_all: u64,
    has_done_its_share: bool,
}

pub(super) struct ScriptWorker {
    pub events: EventLoop,
    pub share: ClientShare,
    /// The one that is under way, or was last.
    slice: Option<Arc<Slice>>,
    pub timeline: Timeline,
}

/// What lasts from slice to slice, beside the connections.
pub(super) struct ClientShare {
    clients: Vec<TimedClient>,
    /// The number of the first client.
    first: usize,
    program: Arc<Program>,
    arrivals: Option<Arrivals>,
    choice: Random,
    sampling: Random,
    pub workspace: Workspace,
    pub latencies: Latencies,
    /// For each script, if there are a few.
    pub script_latencies: Vec<Latencies>,
    /// When this thread began the slice. None until it has.
    start: Option<SideTime>,
    /// The start, until there is one.
    last_success: SideTime,
    /// Clients that have not retired.
    active: usize,
    tally: Tally,
}

impl ScriptWorker {
    /// `rate` is this thread's part of a fixed rate.
    pub fn new(
        events: EventLoop,
        program: &Arc<Program>,
        first: usize,
        clients: impl Iterator<Item = ScriptClient>,
        streams: Streams,
        rate: Option<f64>,
    ) -> anyhow::Result<Self> {
        let timed = |client| TimedClient {
            client,
            state: State::Retired,
            scheduled: events.now,
            lag: Duration::ZERO,
            slept: Duration::ZERO,
            retries: 0,
            in_slice: 0,
            in_all: 0,
            has_done_its_share: false,
        };
        let apart =
            Some(program.scripts.len()).filter(|count| (2..=MOST_SCRIPTS_APART).contains(count)).unwrap_or(0);
        let share = ClientShare {
            clients: clients.map(timed).collect(),
            first,
            program: program.clone(),
            arrivals: rate.map(|rate| Arrivals::new(rate, streams.arrivals)),
            choice: streams.choice,
            sampling: streams.sampling,
            workspace: Workspace::new(program),
            latencies: Latencies::new()?,
            script_latencies: (0..apart).map(|_| Latencies::new()).collect::<Result<_>>()?,
            start: None,
            last_success: events.now,
            active: 0,
            tally: Tally::default(),
        };
        Ok(ScriptWorker { events, share, slice: None, timeline: Timeline::default() })
    }

    pub fn begin(&mut self, slice: &Arc<Slice>, timeline: Timeline) {
        (self.slice, self.timeline) = (Some(slice.clone()), timeline);
        (self.share.start, self.share.tally, self.events.spent) = Default::default();
    }

    pub fn advance_before(&mut self, witness: &mut impl Witness, pause: SideTime) -> Result<bool, Abort> {
        let ScriptWorker { events, share, slice: Some(slice), .. } = self else { return Ok(true) };
        if share.start.is_none() {
            let start = events.read_clock();
            (share.start, share.last_success, share.active) = (Some(start), start, share.clients.len());
            share.arrivals.iter_mut().for_each(|arrivals| arrivals.restart(start));
            for (place, timed) in share.clients.iter_mut().enumerate() {
                (timed.state, timed.in_slice, timed.has_done_its_share) = (State::Resting, 0, false);
                events.set_alarm(place, start);
            }
        }
        events.advance(&mut SliceSource { share, slice, witness }, pause, &slice.has_failed)
    }

    /// The most that the slice could have achieved by now, which is all of it once it is done.
    pub fn tally(&self) -> Tally {
        let (ThreadTime { cpu, waited }, now) = (self.events.spent, self.events.now);
        let mut tally = Tally { driver_cpu: cpu, driver_wait: waited, ..self.share.tally };
        tally.losing_streak.time = now - self.share.last_success;
        for timed in self.share.clients.iter().filter(|timed| timed.state != State::Retired) {
            tally.client_time += now - self.share.start.unwrap_or(now);
            if timed.state == State::Running {
                tally.succeeded += 1;
                tally.latency += now - timed.scheduled;
            }
        }
        tally
    }
}

impl Worker for ScriptWorker {
    fn advance(&mut self, pause: SideTime) -> Result<bool, Abort> {
        let mut timeline = std::mem::take(&mut self.timeline);
        let outcome = self.advance_before(&mut timeline, pause);
        self.timeline = timeline;
        outcome
    }
}

struct SliceSource<'a, W> {
    share: &'a mut ClientShare,
    slice: &'a Slice,
    witness: &'a mut W,
}

impl<W: Witness> Source for SliceSource<'_, W> {
    fn take_replies(&mut self, events: &mut EventLoop, place: usize) -> Result<(), Fault> {
        let step = self.move_on(events, place, ScriptClient::take_replies)?;
        self.follow(events, place, step)
    }

    fn wake(&mut self, events: &mut EventLoop, place: usize) -> Result<(), Fault> {
        match self.share.clients[place].state {
            State::Resting => return self.take_next_operation(events, place),
            State::Booked => return self.begin(events, place),
            State::Running => return self.run_commands(events, place),
            State::Leaving => self.retire(events, place),
            State::Retired => {}
        }
        Ok(())
    }

    fn fail(&mut self, events: &mut EventLoop, place: usize, fault: Fault) -> Result<(), Abort> {
        let (timed, program) = (&self.share.clients[place], &self.share.program);
        let line = match timed.state {
            State::Running => format!("{}: ", program.place_of(timed.client.command_number(program))),
            _ => String::new(),
        };
        let abort = Abort { operations: timed.in_all + 1, ..Abort::at(line, fault) };
        self.witness.abort(self.share.first + place, abort)?;
        events.disconnect(place, self.is_in_a_transaction(place));
        if timed.state != State::Retired {
            self.retire(events, place);
        }
        Ok(())
    }

    fn statement(&self, place: usize) -> String {
        self.share.clients[place].client.command(&self.share.program).first_line.clone()
    }

    fn is_in_a_transaction(&self, place: usize) -> bool {
        self.share.clients[place].client.is_engaged()
    }

    fn is_done(&self) -> bool {
        self.share.active == 0
    }
}

impl<W: Witness> SliceSource<'_, W> {
    fn set_alarm(&mut self, events: &mut EventLoop, place: usize, state: State, time: SideTime) {
        self.share.clients[place].state = state;
        events.set_alarm(place, time);
    }

    fn take_next_operation(&mut self, events: &mut EventLoop, place: usize) -> Result<(), Fault> {
        if self.share.arrivals.is_none() && self.may_stop(place, events.now) {
            self.retire(events, place);
            return Ok(());
        }
        let script = self.share.program.choose_script(&mut self.share.choice);
        self.share.clients[place].client.choose(script);
        if self.share.arrivals.is_none() {
            return self.begin(events, place);
        }
        match self.book_a_slot(events, place) {
            Some(slot) if slot <= events.now => return self.begin(events, place),
            Some(slot) => self.set_alarm(events, place, State::Booked, slot),
            None => self.set_alarm(events, place, State::Leaving, self.slice.deadline.unwrap_or(events.now)),
        }
        Ok(())
    }

    fn may_stop(&mut self, place: usize, now: SideTime) -> bool {
        let timed = &mut self.share.clients[place];
        if !timed.has_done_its_share && timed.in_slice > 0 && self.slice.is_due(timed.in_slice, now) {
            timed.has_done_its_share = true;
            self.slice.note_client_done();
        }
        timed.has_done_its_share && !self.slice.wants_company()
    }

    /// None if the slice has no more for this client.
    fn book_a_slot(&mut self, events: &mut EventLoop, place: usize) -> Option<SideTime> {
        loop {
            let ClientShare { clients, arrivals, tally, program, .. } = &mut *self.share;
            let (timed, arrivals, now) = (&mut clients[place], arrivals.as_mut()?, events.now);
            if matches!(self.slice.extent, Extent::Operations(count) if timed.in_slice >= count) {
                return None;
            }
            if self.slice.last_start().is_some_and(|last| now >= last) {
                tally.skipped += arrivals.give_up_until(self.slice.deadline?);
                return None;
            }
            timed.scheduled = arrivals.next_slot();
            if self.slice.deadline.is_some_and(|deadline| timed.scheduled > deadline) {
                return None;
            }
            if program.driving.latency_limit.is_none_or(|limit| now <= timed.scheduled + limit) {
                tally.overdue += u64::from(self.slice.deadline.is_some_and(|deadline| now > deadline));
                return Some(timed.scheduled);
            }
            (timed.lag, timed.retries) = (Duration::ZERO, 0);
            self.count(events, place, OperationOutcome::Skipped);
        }
    }

    fn begin(&mut self, events: &mut EventLoop, place: usize) -> Result<(), Fault> {
        if self.share.program.driving.reconnect {
            self.share.clients[place].state = State::Booked;
            events.connect(place)?;
            self.share.clients[place].client.forget_prepared_statements();
            self.bill_connecting(events);
        }
        let timed = &mut self.share.clients[place];
        if self.share.arrivals.is_none() {
            timed.scheduled = events.now;
        }
        (timed.lag, timed.slept, timed.retries) = (events.now - timed.scheduled, Duration::ZERO, 0);
        self.run_commands(events, place)
    }

    fn move_on(
        &mut self,
        events: &mut EventLoop,
        place: usize,
        how: impl FnOnce(&mut ScriptClient, &mut Surroundings) -> Result<NextStep, Fault>,
    ) -> Result<NextStep, Fault> {
        let ClientShare { clients, program, workspace, .. } = &mut *self.share;
        let (connection, clock) = events.connection_and_clock(place)?;
        how(&mut clients[place].client, &mut Surroundings { program, connection, clock, workspace })
    }

    fn run_commands(&mut self, events: &mut EventLoop, place: usize) -> Result<(), Fault> {
        self.share.clients[place].state = State::Running;
        match self.move_on(events, place, ScriptClient::run_commands)? {
            // It did not wait for the server, so it goes to the back of the queue or it would starve the rest.
            NextStep::Succeeded => {
                self.finish(events, place, OperationOutcome::Succeeded);
                self.set_alarm(events, place, State::Resting, events.now);
                Ok(())
            }
            step => self.follow(events, place, step),
        }
    }

    fn follow(&mut self, events: &mut EventLoop, place: usize, step: NextStep) -> Result<(), Fault> {
        if !matches!(step, NextStep::KeepWaiting) {
            events.note_answer(place);
        }
        match step {
            NextStep::KeepWaiting => {}
            NextStep::Send => events.send(place)?,
            NextStep::Sleep(length) => {
                self.share.clients[place].slept += length;
                events.set_alarm(place, events.clock.now() + length);
            }
            NextStep::Succeeded => {
                self.finish(events, place, OperationOutcome::Succeeded);
                self.take_next_operation(events, place)?;
            }
            NextStep::Lost(conflict, error) => self.retry_or_fail(events, place, conflict, &error)?,
        }
        Ok(())
    }

    fn retry_or_fail(
        &mut self,
        events: &mut EventLoop,
        place: usize,
        conflict: Conflict,
        error: &ServerError,
    ) -> Result<(), Fault> {
        let (timed, program) = (&mut self.share.clients[place], &self.share.program);
        let (tries, limit) = (program.driving.max_tries, program.driving.latency_limit);
        let last_try = match (limit, tries) {
            (Some(limit), _) => timed.scheduled + limit,
            (None, 0) => self.slice.deadline.unwrap_or(timed.scheduled) + TIME_FOR_LAST_TRIES,
            (None, _) => SideTime::NEVER,
        };
        let will_retry = (tries == 0 || timed.retries + 1 < tries) && events.now <= last_try;
        self.share.tally.losing_streak.tries += 1;
        self.witness.conflict(self.share.first + place, error, will_retry);
        if let Some(command) = self.share.workspace.commands.get_mut(timed.client.command_number(program)) {
            *(if will_retry { &mut command.retries } else { &mut command.failures }) += 1;
        }
        if will_retry {
            timed.retries += 1;
            timed.client.rewind();
            return self.run_commands(events, place);
        }
        self.finish(events, place, OperationOutcome::Failed(conflict));
        self.take_next_operation(events, place)
    }

    fn finish(&mut self, events: &mut EventLoop, place: usize, outcome: OperationOutcome) {
        events.read_clock();
        self.count(events, place, outcome);
        if self.share.program.driving.reconnect {
            events.disconnect(place, self.is_in_a_transaction(place));
            self.bill_connecting(events);
        }
    }

    fn count(&mut self, events: &mut EventLoop, place: usize, outcome: OperationOutcome) {
        let ClientShare {
            clients,
            tally,
            program,
            latencies,
            script_latencies,
            sampling,
            first,
            last_success,
            ..
        } = &mut *self.share;
        let timed = &mut clients[place];
        let latency = events.now - timed.scheduled;
        timed.in_slice += 1;
        timed.in_all += 1;
        tally.retries += u64::from(timed.retries);
        if outcome != OperationOutcome::Skipped {
            events.watchdog.note_operation(latency.saturating_sub(timed.lag));
        }
        match outcome {
            OperationOutcome::Succeeded => {
                (*last_success, tally.losing_streak.tries) = (events.now, 0);
                tally.succeeded += 1;
                tally.latency += latency;
                tally.late += u64::from(program.driving.latency_limit.is_some_and(|limit| latency > limit));
                latencies.record(latency);
                if let Some(own) = script_latencies.get_mut(timed.client.script) {
                    own.record(latency.saturating_sub(timed.slept));
                }
            }
            OperationOutcome::Failed(_) => tally.failed += 1,
            OperationOutcome::Skipped => tally.skipped += 1,
        }
        let operation = Operation {
            client: *first + place,
            number: timed.in_all,
            script: timed.client.script,
            outcome,
            latency,
            lag: timed.lag,
            retries: timed.retries,
            ended: events.now - self.slice.began,
        };
        self.witness.operation(&operation, sampling);
    }

    fn bill_connecting(&mut self, events: &mut EventLoop) {
        let before = events.now;
        self.share.tally.connecting += events.read_clock() - before;
    }

    fn retire(&mut self, events: &mut EventLoop, place: usize) {
        self.share.clients[place].state = State::Retired;
        self.share.active -= 1;
        self.share.tally.client_time += events.now - self.share.start.unwrap_or(events.now);
        if self.slice.end == SliceEnd::EachAlone {
            // It may hold a session's locks, or a place in a pool.
            events.disconnect(place, self.is_in_a_transaction(place));
        }
    }
}
