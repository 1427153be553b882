//! Samples a soak's memory and progress, and says when it is over. It never waits long for the server,
//! so the limit on memory holds through any stall.

use super::memory_contexts::MemoryContextLogger;
use super::probes::Journal;
use crate::host::machine;
use crate::measure::RunningSide;
use crate::store::{Memory, Sample, SoakRecord};
use crate::words;
use anyhow::Result;
use nix::unistd::Pid;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

/// A fixed time, and more for each client.
const BETWEEN_SAMPLES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(1)];

pub struct Sampler {
    backends: Vec<Pid>,
    limit_bytes: Option<u64>,
    logger: Option<MemoryContextLogger>,
}

impl Sampler {
    pub fn new(side: &RunningSide, backends: &[i32]) -> Result<Self> {
        let (case, server) = (side.case, side.server.as_ref().map(|server| &server.server));
        let limit = case.sides[side.side]
            .managed()
            .map(|own| own.memory_limit(case.needs.memory_limit, case.experiment));
        Ok(Sampler {
            backends: backends.iter().copied().map(Pid::from_raw).collect(),
            limit_bytes: limit.transpose()?.flatten(),
            logger: server.map(MemoryContextLogger::open).transpose()?.flatten(),
        })
    }

    pub fn blank_record(&self) -> SoakRecord {
        SoakRecord { limit_bytes: self.limit_bytes, ..SoakRecord::default() }
    }

    pub fn next_due(&self, side: &RunningSide, journal: &Journal) -> Instant {
        let left = side
            .case
            .experiment
            .method
            .time
            .map_or(Duration::MAX, |time| time.saturating_sub(journal.elapsed()));
        Instant::now() + left.min(BETWEEN_SAMPLES[0] + BETWEEN_SAMPLES[1] * self.backends.len() as u32)
    }

    /// Its connection would count as a client that has not left.
    pub fn close(&mut self) {
        self.logger = None;
    }

    /// Breaks with how long the clients had run when the time was up, the limit was reached, or they had `ended`.
    /// Otherwise it returns a line of progress.
    pub fn sample(
        &mut self,
        side: &RunningSide,
        journal: &Journal,
        ended: impl Fn() -> bool,
    ) -> Result<ControlFlow<Duration, String>> {
        let (server, time) =
            (side.server.as_ref().map(|server| &server.server), side.case.experiment.method.time);
        let (elapsed, operations) = (journal.elapsed(), journal.load.operations());
        let (memory, each) = server.and_then(|server| Memory::read(server.pid(), &self.backends)).unzip();
        // By now, the memory of a long statement may have been given back.
        if ended() {
            return Ok(ControlFlow::Break(elapsed));
        }
        let is_over_limit =
            memory.zip(self.limit_bytes).is_some_and(|(memory, limit)| memory.of_the_server() > limit);
        let is_last = is_over_limit || time.is_some_and(|time| elapsed >= time);
        if memory.is_some() || server.is_none() {
            let mut record = journal.lock();
            record.samples.push(elapsed.as_secs_f64(), Sample { operations, memory });
            (record.reached_limit, record.available_bytes) =
                (is_over_limit, machine::available_memory().ok());
            let firsts = Vec::from_iter(record.backends.iter().map(|[first, _]| *first));
            let ends = |(client, last): (usize, &u64)| [firsts.get(client).copied().unwrap_or(*last), *last];
            record.backends = each.iter().flatten().enumerate().map(ends).collect();
        }
        if let Some(((logger, server), each)) = self.logger.as_mut().zip(server).zip(each) {
            let largest = self.backends.iter().copied().zip(each).max_by_key(|(_, bytes)| *bytes);
            largest.map(|largest| logger.attend(server, journal, largest, is_last)).transpose()?;
        }
        if is_last {
            return Ok(ControlFlow::Break(journal.elapsed()));
        }
        let memory = memory.map(|memory| format!(", {} of private memory", words::bytes(memory.private)));
        let operations = words::whole(operations as f64);
        Ok(ControlFlow::Continue(format!(
            "{}, {operations} operations{}",
            words::span(elapsed),
            memory.unwrap_or_default()
        )))
    }
}
