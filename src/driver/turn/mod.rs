//! The event loop: one shard's clients through one slice.

mod trouble;

use super::client::{Step, Surroundings};
use super::reactor::Reactor;
use super::shard::{Shard, State};
use super::slice::{Ending, Slice};
use super::{Abort, Extent, Fault, Operation, Outcome, Tally, Witness};
use crate::host::interrupt;
use crate::wire::{self, Conflict, ServerError};
use std::cmp::Reverse;
use std::time::{Duration, Instant};

/// How often we look for Ctrl-C, and for statements that take too long.
const TICK: Duration = Duration::from_millis(100);
/// Unlimited tries end this long after the slice.
const TIME_FOR_LAST_TRIES: Duration = Duration::from_secs(1);

pub(super) struct Turn<'a, W> {
    shard: &'a mut Shard,
    reactor: &'a mut Reactor,
    slice: &'a Slice,
    witness: &'a mut W,
    start: Instant,
    /// The latest reading of the clock.
    now: Instant,
    /// The start, until there is one.
    last_success: Instant,
    /// Clients that have not retired.
    active: usize,
    tally: Tally,
}

impl<'a, W: Witness> Turn<'a, W> {
    pub fn new(shard: &'a mut Shard, reactor: &'a mut Reactor, slice: &'a Slice, witness: &'a mut W) -> Self {
        let (active, start) = (shard.seats.len(), Instant::now());
        Turn {
            shard,
            reactor,
            slice,
            witness,
            start,
            now: start,
            last_success: start,
            active,
            tally: Tally::default(),
        }
    }

    pub fn run(mut self) -> Result<Tally, Abort> {
        let outcome = self.run_to_the_end();
        self.tally.losing_streak.time = self.now - self.last_success;
        match outcome {
            Ok(()) => Ok(self.tally),
            Err(abort) => Err(Abort { so_far: Box::new(self.as_if_finished()), ..abort }),
        }
    }

    fn run_to_the_end(&mut self) -> Result<(), Abort> {
        interrupt::check().map_err(|error| Abort::outside_script(wire::Error::from(error)))?;
        if let Some(schedule) = &mut self.shard.schedule {
            schedule.restart(self.start);
        }
        for index in 0..self.shard.seats.len() {
            let seat = &mut self.shard.seats[index];
            (seat.in_slice, seat.has_done_its_share) = (0, false);
            self.now = Instant::now();
            self.attend(index, Self::take_next_operation)?;
        }
        let mut next_tick = self.now + TICK;
        while self.active > 0 {
            let until = self.shard.alarms.peek().map_or(next_tick, |Reverse((time, _))| next_tick.min(*time));
            self.reactor.wait(until, self.now).map_err(Abort::outside_script)?;
            self.now = Instant::now();
            while let Some((index, received)) = self.reactor.next(&mut self.shard.connections) {
                self.shard.watchdog.hear(self.now);
                self.attend(index, |turn, index| turn.take_replies(index, received))?;
            }
            self.ring_alarms()?;
            if self.now >= next_tick {
                self.look_for_trouble()?;
                next_tick = self.now + TICK;
            }
        }
        Ok(())
    }

    /// Moves one client on, and deals with its failure to.
    fn attend(
        &mut self,
        index: usize,
        work: impl FnOnce(&mut Self, usize) -> Result<(), Fault>,
    ) -> Result<(), Abort> {
        let Err(fault) = work(self, index) else { return Ok(()) };
        let (seat, program) = (&self.shard.seats[index], &self.shard.program);
        let place = match seat.state {
            State::Waiting(_) | State::Cancelled(_) | State::Sleeping => {
                format!(
                    "{}:{}: ",
                    program.scripts[seat.client.script].script.name,
                    seat.client.command(program).line
                )
            }
            _ => String::new(),
        };
        let abort = Abort { place, operations: seat.in_all + 1, ..Abort::outside_script(fault) };
        self.witness.abort(self.shard.first + index, abort)?;
        self.disconnect(index);
        if self.shard.seats[index].state != State::Retired {
            self.retire(index);
        }
        Ok(())
    }

    fn ring_alarms(&mut self) -> Result<(), Abort> {
        // Those set from here on wait for the next pass, so that the sockets get their turn.
        let now = self.now;
        for _ in 0..self.shard.alarms.len() {
            let Some(&Reverse((_, index))) =
                self.shard.alarms.peek().filter(|Reverse((time, _))| *time <= now)
            else {
                break;
            };
            self.shard.alarms.pop();
            self.now = Instant::now();
            match self.shard.seats[index].state {
                State::Resting => self.attend(index, Self::take_next_operation)?,
                State::Booked => self.attend(index, Self::begin)?,
                State::Sleeping => self.attend(index, Self::run_commands)?,
                State::Leaving => self.retire(index),
                _ => {}
            }
        }
        Ok(())
    }

    fn set_alarm(&mut self, index: usize, state: State, time: Instant) {
        self.shard.seats[index].state = state;
        self.shard.alarms.push(Reverse((time, index)));
    }

    fn take_next_operation(&mut self, index: usize) -> Result<(), Fault> {
        if self.shard.schedule.is_none() && self.may_stop(index) {
            self.retire(index);
            return Ok(());
        }
        let script = self.shard.program.choose_script(&mut self.shard.choice);
        self.shard.seats[index].client.choose(script);
        if self.shard.schedule.is_none() {
            return self.begin(index);
        }
        match self.book_a_slot(index) {
            Some(slot) if slot <= self.now => return self.begin(index),
            Some(slot) => self.set_alarm(index, State::Booked, slot),
            None => self.set_alarm(index, State::Leaving, self.slice.deadline.unwrap_or(self.now)),
        }
        Ok(())
    }

    fn may_stop(&mut self, index: usize) -> bool {
        let seat = &mut self.shard.seats[index];
        if !seat.has_done_its_share && seat.in_slice > 0 && self.slice.is_due(seat.in_slice, self.now) {
            seat.has_done_its_share = true;
            self.slice.note_client_done();
        }
        seat.has_done_its_share && !self.slice.wants_company()
    }

    /// None if the slice has no more for this client.
    fn book_a_slot(&mut self, index: usize) -> Option<Instant> {
        loop {
            let (seat, schedule) = (&mut self.shard.seats[index], self.shard.schedule.as_mut()?);
            if matches!(self.slice.extent, Extent::Operations(count) if seat.in_slice >= count) {
                return None;
            }
            if self.slice.last_start().is_some_and(|last| self.now >= last) {
                self.tally.skipped += schedule.give_up_until(self.slice.deadline?);
                return None;
            }
            seat.scheduled = schedule.next_slot();
            if self.slice.deadline.is_some_and(|deadline| seat.scheduled > deadline) {
                return None;
            }
            let limit = self.shard.program.driving.latency_limit;
            if limit.is_none_or(|limit| self.now <= seat.scheduled + limit) {
                self.tally.overdue +=
                    u64::from(self.slice.deadline.is_some_and(|deadline| self.now > deadline));
                return Some(seat.scheduled);
            }
            (seat.lag, seat.retries) = (Duration::ZERO, 0);
            self.count(index, Outcome::Skipped);
        }
    }

    fn begin(&mut self, index: usize) -> Result<(), Fault> {
        if self.shard.program.driving.reconnect {
            self.shard.seats[index].state = State::Booked;
            let connection = self.shard.target.connect()?;
            self.reactor.watch(index, &connection)?;
            self.shard.connections[index] = Some(connection);
            self.shard.seats[index].client.forget_prepared_statements();
            self.bill_connecting();
        }
        let seat = &mut self.shard.seats[index];
        if self.shard.schedule.is_none() {
            seat.scheduled = self.now;
        }
        (seat.lag, seat.retries) = (self.now - seat.scheduled, 0);
        self.run_commands(index)
    }

    fn run_commands(&mut self, index: usize) -> Result<(), Fault> {
        let Shard { seats, connections, program, workspace, .. } = &mut *self.shard;
        let connection = connections[index].as_mut().ok_or(wire::Error::Closed)?;
        seats[index].state = State::Sleeping;
        match seats[index].client.run_commands(&mut Surroundings { program, connection, workspace })? {
            // It did not wait for the server, so it goes to the back of the queue or it would starve the rest.
            Step::Succeeded => {
                self.finish(index, Outcome::Succeeded);
                self.set_alarm(index, State::Resting, self.now);
                Ok(())
            }
            step => self.follow(index, step),
        }
    }

    fn take_replies(&mut self, index: usize, received: Result<(), wire::Error>) -> Result<(), Fault> {
        received?;
        if let State::Cancelled(_) = self.shard.seats[index].state {
            return self.take_answer_to_cancel(index);
        }
        let Shard { seats, connections, program, workspace, .. } = &mut *self.shard;
        let connection = connections[index].as_mut().ok_or(wire::Error::Closed)?;
        let step = seats[index].client.take_replies(&mut Surroundings { program, connection, workspace })?;
        self.follow(index, step)
    }

    fn follow(&mut self, index: usize, step: Step) -> Result<(), Fault> {
        match step {
            Step::KeepWaiting => {}
            Step::Send => {
                self.shard.seats[index].state = State::Waiting(self.now);
                self.reactor
                    .send(index, self.shard.connections[index].as_mut().ok_or(wire::Error::Closed)?)?;
            }
            Step::Sleep(length) => self.set_alarm(index, State::Sleeping, Instant::now() + length),
            Step::Succeeded => {
                self.finish(index, Outcome::Succeeded);
                self.take_next_operation(index)?;
            }
            Step::Lost(conflict, error) => self.retry_or_fail(index, conflict, &error)?,
        }
        Ok(())
    }

    fn retry_or_fail(&mut self, index: usize, conflict: Conflict, error: &ServerError) -> Result<(), Fault> {
        let (seat, program) = (&mut self.shard.seats[index], &self.shard.program);
        let (tries, limit) = (program.driving.max_tries, program.driving.latency_limit);
        let last_try = match (limit, tries) {
            (Some(limit), _) => Some(seat.scheduled + limit),
            (None, 0) => Some(self.slice.deadline.unwrap_or(seat.scheduled) + TIME_FOR_LAST_TRIES),
            (None, _) => None,
        };
        let will_retry =
            (tries == 0 || seat.retries + 1 < tries) && last_try.is_none_or(|last| self.now <= last);
        self.tally.losing_streak.tries += 1;
        self.witness.conflict(self.shard.first + index, error, will_retry);
        if let Some(command) = self.shard.workspace.commands.get_mut(seat.client.command_number(program)) {
            *(if will_retry { &mut command.retries } else { &mut command.failures }) += 1;
        }
        if will_retry {
            seat.retries += 1;
            seat.client.rewind();
            return self.run_commands(index);
        }
        self.finish(index, Outcome::Failed(conflict));
        self.take_next_operation(index)
    }

    fn finish(&mut self, index: usize, outcome: Outcome) {
        self.now = Instant::now();
        self.count(index, outcome);
        if self.shard.program.driving.reconnect {
            self.disconnect(index);
            self.bill_connecting();
        }
    }

    fn count(&mut self, index: usize, outcome: Outcome) {
        let seat = &mut self.shard.seats[index];
        let latency = self.now - seat.scheduled;
        seat.in_slice += 1;
        seat.in_all += 1;
        self.tally.retries += u64::from(seat.retries);
        if outcome != Outcome::Skipped {
            self.shard.watchdog.note_operation(latency.saturating_sub(seat.lag));
        }
        match outcome {
            Outcome::Succeeded => {
                self.tally.succeeded += 1;
                (self.last_success, self.tally.losing_streak.tries) = (self.now, 0);
                self.tally.latency += latency;
                self.tally.late +=
                    u64::from(self.shard.program.driving.latency_limit.is_some_and(|limit| latency > limit));
                self.shard.latencies.record(latency);
            }
            Outcome::Failed(_) => self.tally.failed += 1,
            Outcome::Skipped => self.tally.skipped += 1,
        }
        let operation = Operation {
            client: self.shard.first + index,
            number: seat.in_all,
            script: seat.client.script,
            outcome,
            latency,
            lag: seat.lag,
            retries: seat.retries,
            ended: self.now - self.slice.began,
        };
        self.witness.operation(&operation, &mut self.shard.sampling);
    }

    fn bill_connecting(&mut self) {
        let before = std::mem::replace(&mut self.now, Instant::now());
        self.tally.connecting += self.now - before;
    }

    fn disconnect(&mut self, index: usize) {
        if let Some(connection) = self.shard.connections[index].take() {
            self.reactor.forget(&connection);
            if self.shard.seats[index].client.is_engaged() {
                connection.hang_up();
            }
        }
    }

    fn retire(&mut self, index: usize) {
        self.shard.seats[index].state = State::Retired;
        self.active -= 1;
        self.tally.client_time += self.now - self.start;
        if self.slice.ending == Ending::EachAlone {
            // It may hold a session's locks, or a place in a pool.
            self.disconnect(index);
        }
    }
}
