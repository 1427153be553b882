//! When a client may send its next insert or delete. No I/O.
//!
//! The original has a generator that feeds two queues of eight, and sleeps to hold a rate. This keeps
//! their counts, so that the writers lead each other and burst just as they do there.

use crate::host::clock::SideTime;
use std::time::Duration;

const QUEUE_LENGTH: u64 = 8;
const SECOND: Duration = Duration::from_secs(1);
/// A burst that took this long is followed by no sleep.
const NEARLY_A_SECOND: Duration = Duration::from_millis(950);

#[derive(Clone, Copy, Default)]
struct Queue {
    filled: u64,
    taken: u64,
}

impl Queue {
    fn fill(&mut self) -> bool {
        let has_room = self.filled - self.taken < QUEUE_LENGTH;
        self.filled += u64::from(has_room);
        has_room
    }

    fn take(&mut self) -> Option<u64> {
        (self.taken < self.filled).then(|| {
            self.taken += 1;
            self.taken - 1
        })
    }
}

pub struct Pacer {
    rounds: u64,
    rounds_per_second: Option<u64>,
    inserts: Queue,
    /// None in a step without them.
    deletes: Option<Queue>,
    generated: u64,
    /// When the generator last looked at the clock.
    mark: SideTime,
    asleep_until: Option<SideTime>,
}

impl Pacer {
    pub fn new(rounds: u64, has_deletes: bool, rounds_per_second: Option<u64>, now: SideTime) -> Self {
        Pacer {
            rounds,
            rounds_per_second,
            inserts: Queue::default(),
            deletes: has_deletes.then(Queue::default),
            generated: 0,
            mark: now,
            asleep_until: None,
        }
    }

    /// The round's number, if there is an insert to send.
    pub fn take_insert(&mut self, now: SideTime) -> Option<u64> {
        self.generate(now);
        self.inserts.take()
    }

    pub fn take_delete(&mut self, now: SideTime) -> Option<u64> {
        self.generate(now);
        self.deletes.as_mut()?.take()
    }

    /// Rounds whose statements are queued or sent.
    pub fn generated(&self) -> u64 {
        self.generated
    }

    pub fn wakes_at(&self) -> Option<SideTime> {
        self.asleep_until
    }

    pub fn generate(&mut self, now: SideTime) {
        if self.asleep_until.take_if(|until| *until <= now).is_some() {
            // So lost time is never made up.
            self.mark = now;
        }
        while self.asleep_until.is_none() && self.generated < self.rounds {
            let has_insert = self.inserts.filled > self.generated || self.inserts.fill();
            if !has_insert || self.deletes.as_mut().is_some_and(|deletes| !deletes.fill()) {
                return;
            }
            if self.rounds_per_second.is_some_and(|burst| self.generated.is_multiple_of(burst)) {
                match now - self.mark < NEARLY_A_SECOND {
                    true => self.asleep_until = Some(self.mark + SECOND),
                    false => self.mark = now,
                }
            }
            self.generated += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes all there is, and counts the inserts.
    fn drain(pacer: &mut Pacer, now: SideTime) -> usize {
        std::iter::from_fn(|| pacer.take_insert(now).inspect(|_| assert!(pacer.take_delete(now).is_some())))
            .count()
    }

    #[test]
    fn neither_writer_leads_the_other_by_more_than_the_queues_hold() {
        let now = SideTime::default();
        let [mut a, mut b] = [(); 2].map(|()| Pacer::new(100, true, None, now));
        assert_eq!(std::iter::from_fn(|| a.take_insert(now)).count(), 9);
        assert_eq!(std::iter::from_fn(|| b.take_delete(now)).count(), 8);
        assert_eq!((a.take_delete(now), a.take_insert(now), a.take_insert(now)), (Some(0), Some(9), None));
    }

    #[test]
    fn a_rate_comes_as_one_burst_a_second_and_lost_time_stays_lost() {
        let start = SideTime::default();
        let mut pacer = Pacer::new(50, true, Some(10), start);
        let bursts = [0.0, 0.9, 1.0, 1.5, 4.5, 5.4, 5.5, 6.5, 7.5, 9.0]
            .map(|seconds| drain(&mut pacer, start + Duration::from_secs_f64(seconds)));
        assert_eq!(bursts, [1, 0, 10, 0, 10, 0, 10, 10, 9, 0]);
    }

    #[test]
    fn a_burst_that_takes_its_whole_second_is_followed_by_the_next_at_once() {
        let start = SideTime::default();
        let mut pacer = Pacer::new(100, true, Some(20), start);
        drain(&mut pacer, start);
        assert_eq!(pacer.take_insert(start + SECOND), Some(1));
        pacer.take_delete(start + SECOND);
        assert_eq!(drain(&mut pacer, start + SECOND + NEARLY_A_SECOND), 39);
    }
}
