//! What the event loop does about Ctrl-C, statements that take too long, and a silent server.

use super::Turn;
use crate::driver::shard::State;
use crate::driver::{Abort, Fault, Tally, Witness};
use crate::host::interrupt;
use crate::wire::{self, ServerError};
use std::time::{Duration, Instant};

const TIME_TO_CANCEL: Duration = Duration::from_secs(5);
/// Each takes a new connection, and the loop must get round to the answers.
const MOST_CANCELS_PER_TICK: usize = 8;

impl<W: Witness> Turn<'_, W> {
    pub(super) fn look_for_trouble(&mut self) -> Result<(), Abort> {
        interrupt::check().map_err(|error| Abort::outside_script(wire::Error::from(error)))?;
        if self.slice.is_aborted() {
            return Err(Abort::outside_script(Fault::Elsewhere));
        }
        let limit = self.shard.program.driving.timeout.unwrap_or(Duration::MAX);
        let (mut oldest, mut cancels) = (None::<Instant>, 0);
        for index in 0..self.shard.seats.len() {
            match self.shard.seats[index].state {
                State::Waiting(sent) if self.now - sent >= limit && cancels < MOST_CANCELS_PER_TICK => {
                    cancels += 1;
                    self.attend(index, Self::cancel)?;
                }
                State::Waiting(sent) => oldest = Some(oldest.map_or(sent, |oldest| oldest.min(sent))),
                State::Cancelled(asked) if self.now - asked >= TIME_TO_CANCEL => {
                    self.attend(index, |turn, index| {
                        Err(turn.hung(index, |limit, statement| Fault::Unanswered { limit, statement }))
                    })?;
                }
                _ => {}
            }
        }
        self.shard.watchdog.check(oldest, self.now).map_err(Abort::outside_script)
    }

    fn cancel(&mut self, index: usize) -> Result<(), Fault> {
        self.shard.seats[index].state = State::Cancelled(self.now);
        Ok(self.shard.connections[index].as_ref().ok_or(wire::Error::Closed)?.cancel()?)
    }

    pub(super) fn take_answer_to_cancel(&mut self, index: usize) -> Result<(), Fault> {
        let connection = self.shard.connections[index].as_mut().ok_or(wire::Error::Closed)?;
        // The statement took too long even if it ended by itself just now.
        while let Some(frame) = connection.next_frame()? {
            let error = (frame.tag == wire::tag::ERROR).then(|| ServerError::parse(frame.body));
            match error {
                Some(error) if !error.is_cancellation() => return Err(wire::Error::from(error).into()),
                None if frame.tag != wire::tag::READY => {}
                _ => return Err(self.hung(index, |limit, statement| Fault::TimedOut { limit, statement })),
            }
        }
        Ok(())
    }

    fn hung(&self, index: usize, fault: fn(Duration, String) -> Fault) -> Fault {
        let program = &self.shard.program;
        let statement = self.shard.seats[index].client.command(program).first_line.clone();
        fault(program.driving.timeout.unwrap_or_default(), statement)
    }

    /// The most that the slice could have achieved by now.
    pub(super) fn as_if_finished(&self) -> Tally {
        let mut tally = self.tally;
        for seat in self.shard.seats.iter().filter(|seat| seat.state != State::Retired) {
            tally.client_time += self.now - self.start;
            if matches!(seat.state, State::Waiting(_) | State::Cancelled(_) | State::Sleeping) {
                tally.succeeded += 1;
                tally.latency += self.now - seat.scheduled;
            }
        }
        tally
    }
}
