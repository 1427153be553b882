//! One side's soak. Its load has threads of its own, so that watching it never holds it up.

use super::probes::{Journal, ProbeConnections, Probes};
use super::sampler::Sampler;
use crate::driver::{Clients, ContinuousLoad, LoadOutcome, Tally};
use crate::experiment::soak::Soak;
use crate::host::interrupt;
use crate::measure::{Finished, Interim, Progress, Running, RunningSide, Turn};
use crate::observe::contexts;
use crate::store::{CommandTally, Latencies, SoakRecord, Totals};
use anyhow::{Context, Result, anyhow};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A kill loses no more than this.
const BETWEEN_SAVES: Duration = Duration::from_secs(60);

pub struct SoakRun {
    soak: Soak,
    backends: Vec<i32>,
    sampler: Sampler,
    /// Until the load begins.
    ready: Option<(Clients, ProbeConnections, SoakRecord)>,
    /// From then on.
    journal: Option<Arc<Journal>>,
    /// Until it has ended.
    threads: Option<(JoinHandle<(Clients, LoadOutcome)>, Probes)>,
    saved: Option<Instant>,
    length: Duration,
}

impl SoakRun {
    pub fn start(soak: Soak, side: &mut RunningSide, seed: u64) -> Result<Self> {
        let clients = side.connect(&side.case.programs[side.side], side.case.load, seed)?;
        let backends = clients.backend_pids();
        let sampler = Sampler::new(side, &backends)?;
        let mut record = sampler.blank_record();
        let ready = Some((clients, ProbeConnections::open(side, &backends, &mut record)?, record));
        Ok(SoakRun {
            soak,
            backends,
            sampler,
            ready,
            journal: None,
            threads: None,
            saved: None,
            length: Duration::ZERO,
        })
    }

    fn begin(&mut self, side: &RunningSide) -> Result<()> {
        let Some((mut clients, connections, record)) = self.ready.take() else { return Ok(()) };
        let (case, threads) = (side.case, side.case.load.threads);
        let load =
            ContinuousLoad::begin(case.load.clients, case.experiment.method.time.is_none(), &side.clock);
        let journal = Journal::begin(record, load, &side.clock);
        let (probes, shared) = (Probes::start(connections, self.soak, &journal)?, journal.clone());
        let driver = std::thread::Builder::new().spawn(move || {
            let outcome = shared.load.keep(&mut clients, threads);
            (clients, outcome)
        })?;
        (self.journal, self.threads) = (Some(journal), Some((driver, probes)));
        Ok(())
    }

    /// Ends the load, and then the probes. None if they had ended.
    fn end(&mut self) -> Option<Result<(Latencies, Vec<CommandTally>, LoadOutcome)>> {
        let (driver, probes) = self.threads.take()?;
        self.journal.as_ref()?.load.end();
        let ended = driver.join().ok().context("the driver crashed");
        let ended = ended.and_then(|(mut clients, outcome)| {
            Ok((clients.take_latencies()?, clients.take_commands(), outcome))
        });
        self.sampler.close();
        probes.finish();
        Some(ended)
    }

    /// What little is known while the clients are still running, or once the server is gone.
    fn sketch(&self) -> Option<Totals> {
        let soak = self.journal.as_ref()?.lock().for_the_store();
        let (seconds, sample) = soak.samples.points.last().copied().unwrap_or_default();
        Some(Totals { succeeded: sample.operations, seconds, soak: Some(soak), ..Totals::default() })
    }
}

impl Running for SoakRun {
    fn backends(&self) -> Vec<i32> {
        self.backends.clone()
    }

    /// By one sample.
    fn advance(&mut self, side: &mut RunningSide, _: Turn) -> Result<Progress> {
        self.begin(side)?;
        let (journal, (driver, _)) =
            self.journal.as_ref().zip(self.threads.as_ref()).context("the soak has ended")?;
        if self.saved.is_some() {
            interrupt::sleep_until(self.sampler.next_due(side, journal))?;
        }
        let status = match self.sampler.sample(side, journal, || driver.is_finished())? {
            ControlFlow::Continue(status) => format!("{}: {status}", side.case.sides[side.side].name),
            ControlFlow::Break(length) => {
                self.length = length;
                let succeeded = journal.load.operations();
                return Ok(Progress::Done(Tally { succeeded, client_time: length, ..Tally::default() }));
            }
        };
        let is_due = self.saved.is_none_or(|saved| saved.elapsed() >= BETWEEN_SAVES);
        self.saved = is_due.then(Instant::now).or(self.saved);
        Ok(Progress::More(Interim {
            status: Some(status),
            totals: is_due.then(|| self.sketch()).flatten().map(Box::new),
        }))
    }

    fn finish(&mut self, side: &mut RunningSide) -> Result<Finished> {
        let (latencies, commands, LoadOutcome { tally, mut timeline, abort }) =
            self.end().context("the soak has ended")??;
        side.explained(abort.map_or(Ok(()), |abort| Err(anyhow!(abort))))?;
        timeline.end_at(self.length);
        let mut soak = self.sketch().and_then(|sketch| sketch.soak);
        if let Some(soak) = soak.as_mut().filter(|it| it.contexts.len() < 2 && side.server.is_some()) {
            let bytes = contexts::temp_buffers_bytes(&mut side.target()?.connect()?)?;
            let sets_its_own =
                side.case.workload.scripts.iter().any(|it| it.text.to_lowercase().contains("temp_buffers"));
            soak.temp_buffers_bytes = if bytes > 0 && sets_its_own { u64::MAX } else { bytes };
        }
        let of_driver = side.case.totals_of(&Tally { client_time: self.length, ..tally });
        let totals = Totals { commands, soak, ..of_driver };
        let totals = totals.with_timeline(Some(timeline).filter(|_| tally.succeeded > 1));
        Ok(Finished { totals, latencies, counted: tally.succeeded })
    }

    fn abandon(&mut self) -> Option<Totals> {
        self.end();
        self.sketch()
    }
}

impl Drop for SoakRun {
    fn drop(&mut self) {
        self.end();
    }
}
