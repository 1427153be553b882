//! A side's background load. It has a thread of its own and goes by the side's clock, so it stands still with the side.

use super::running_side::RunningSide;
use crate::driver::{ContinuousLoad, LoadOutcome};
use crate::host::clock::{SideClock, SideTime};
use crate::stats::Quotient;
use anyhow::{Context, Result, anyhow};
use std::sync::Arc;
use std::thread::JoinHandle;

/// Dropping it cancels what is running.
pub struct BackgroundLoad {
    load: Arc<ContinuousLoad>,
    thread: Option<JoinHandle<LoadOutcome>>,
    clock: SideClock,
    counted_from: (SideTime, u64),
}

impl BackgroundLoad {
    /// None if the side has none. Its thread gets the CPUs of the calling one.
    pub fn start(side: &RunningSide, seed: u64) -> Result<Option<Self>> {
        let background = side.case.experiment.sides[side.side].background.as_ref();
        let Some((background, program)) = background.zip(side.case.backgrounds[side.side].as_ref()) else {
            return Ok(None);
        };
        // With the workload's seed, it would draw the very same rows.
        let mut clients = side.connect(program, background.load(), !seed)?;
        let (load, clock) =
            (Arc::new(ContinuousLoad::begin(background.clients, false, &side.clock)), side.clock.clone());
        let own = load.clone();
        let thread =
            std::thread::Builder::new().name("background".into()).spawn(move || own.keep(&mut clients, 1))?;
        Ok(Some(BackgroundLoad { load, thread: Some(thread), counted_from: (clock.now(), 0), clock }))
    }

    pub fn count_from_now(&mut self) {
        self.counted_from = (self.clock.now(), self.load.operations());
    }

    /// Its operations over seconds.
    pub fn achieved(&self) -> Quotient {
        let (time, operations) = self.counted_from;
        Quotient::new((self.load.operations() - operations) as f64, (self.clock.now() - time).as_secs_f64())
    }

    pub fn begin_to_end(&self) {
        self.load.end();
    }

    /// A side whose load broke off had an easier time.
    pub fn end(&mut self) -> Result<()> {
        self.load.end();
        let Some(thread) = self.thread.take() else { return Ok(()) };
        let outcome = thread.join().ok().context("the background's thread crashed")?;
        outcome.abort.map_or(Ok(()), |abort| Err(anyhow!("the background failed: {abort}")))
    }
}

impl Drop for BackgroundLoad {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
