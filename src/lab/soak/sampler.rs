//! Samples a soak's memory and progress, and says when it is over. It never waits long for the server,
//! so the limit on memory holds through any stall.

use super::informant::Informant;
use super::probes::Journal;
use crate::experiment::soak::Soak;
use crate::host::{interrupt, machine};
use crate::lab::site::Site;
use crate::observe::memory::Memory;
use crate::store::{Sample, SoakRecord};
use crate::words;
use anyhow::Result;
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// A fixed time, and more for each client.
const BETWEEN_SAMPLES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(1)];

pub struct Sampler {
    backends: Vec<Pid>,
    limit_bytes: Option<u64>,
    informant: Option<Informant>,
}

impl Sampler {
    pub fn new(site: &Site, soak: Soak, backends: &[i32]) -> Result<Self> {
        let (trial, server) = (site.trial, site.tenure.as_ref().map(|tenure| &tenure.server));
        let limit = trial.contenders[site.side].own().map(|own| own.memory_limit(soak, trial.experiment));
        Ok(Sampler {
            backends: backends.iter().copied().map(Pid::from_raw).collect(),
            limit_bytes: limit.transpose()?.flatten(),
            informant: server.map(Informant::open).transpose()?.flatten(),
        })
    }

    pub fn blank_record(&self) -> SoakRecord {
        SoakRecord { limit_bytes: self.limit_bytes, ..SoakRecord::default() }
    }

    /// Returns how long the clients had run when the time was up, the limit was reached, or they had `ended`.
    pub fn run(
        &mut self,
        site: &Site,
        journal: &Journal,
        ended: impl Fn() -> bool,
        report: &mut impl FnMut(&str) -> Result<()>,
    ) -> Result<Duration> {
        let (server, time) =
            (site.tenure.as_ref().map(|tenure| &tenure.server), site.trial.experiment.method.time);
        let pause = BETWEEN_SAMPLES[0] + BETWEEN_SAMPLES[1] * self.backends.len() as u32;
        loop {
            let (elapsed, operations) = (journal.began.elapsed(), journal.vigil.operations());
            let (memory, each) = server.and_then(|server| Memory::read(server.pid(), &self.backends)).unzip();
            // By now, the memory of a long statement may have been given back.
            if ended() {
                return Ok(elapsed);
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
                let ends =
                    |(client, last): (usize, &u64)| [firsts.get(client).copied().unwrap_or(*last), *last];
                record.backends = each.iter().flatten().enumerate().map(ends).collect();
            }
            if let Some(((informant, server), each)) = self.informant.as_mut().zip(server).zip(each) {
                let largest = self.backends.iter().copied().zip(each).max_by_key(|(_, bytes)| *bytes);
                largest.map(|largest| informant.attend(server, journal, largest, is_last)).transpose()?;
            }
            if is_last {
                return Ok(journal.began.elapsed());
            }
            let memory = memory.map(|memory| format!(", {} of private memory", words::bytes(memory.private)));
            report(&format!(
                "{}, {} operations{}",
                words::span(elapsed),
                words::whole(operations as f64),
                memory.unwrap_or_default()
            ))?;
            let next = Instant::now() + pause;
            interrupt::sleep_until(time.map_or(next, |time| next.min(journal.began + time)))?;
        }
    }
}
