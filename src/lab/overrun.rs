//! What becomes of a case when a statement times out on one side.
//!
//! The statement might hang on any side, and the others might just not have drawn it yet. So each of
//! them runs the same draws. Or a cold cache or someone else's lock was to blame, so it must also
//! happen again afterwards. Only then is the timeout held against anyone.

use super::session::Session;
use super::{Trial, job, placement};
use crate::driver::{Abort, Extent, Tally, Threads};
use crate::experiment::Placement;
use crate::store::{Timeout, Totals};
use crate::words;
use anyhow::{Result, bail};
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Overrun {
    side: usize,
    seed: u64,
    cause: String,
    /// That the client had begun.
    operations: u64,
    speed: f64,
}

fn speed(trial: &Trial, tally: &Tally) -> f64 {
    let totals = Totals::of(tally, trial.load.clients, trial.experiment.driving.rate.is_some());
    totals.speed().value().unwrap_or_default()
}

impl Overrun {
    /// `total` is what the session did before the slice that `abort` ended.
    pub fn new(trial: &Trial, side: usize, seed: u64, mut total: Tally, abort: &Abort) -> Self {
        total += *abort.so_far;
        Overrun {
            side,
            seed,
            cause: super::cause_of(abort),
            operations: abort.operations,
            speed: speed(trial, &total),
        }
    }

    pub fn of_command(side: usize, seed: u64, command: &str, limit: Duration) -> Self {
        let cause = format!("`{command}`: ended after {}, the limit that --timeout sets", words::span(limit));
        Overrun { side, seed, cause, operations: 1, speed: 1.0 / limit.as_secs_f64() }
    }

    /// Returns this timeout, and those of any of `sides` that fare no better.
    pub fn try_on_others(self, trial: &Trial, sides: &[usize]) -> Result<Vec<Timeout>> {
        let mut rivals = vec![None; trial.contenders.len()];
        let (first, seed, operations) = (self.side, self.seed, self.operations);
        let mut overruns = vec![self];
        for &side in sides.iter().filter(|side| **side != first) {
            match replay(trial, side, seed, operations) {
                Ok(speed) => rivals[side] = Some(speed),
                Err(error) => overruns.push(error.downcast()?),
            }
        }
        if rivals.iter().any(Option::is_some) {
            for overrun in &mut overruns {
                match replay(trial, overrun.side, seed, operations) {
                    Ok(_) => bail!(
                        "{}: {overrun}\nIt did not recur with the same draws, so it says nothing about speed.",
                        trial.experiment.on(overrun.side)
                    ),
                    Err(error) => overrun.speed = overrun.speed.max(error.downcast::<Overrun>()?.speed),
                }
            }
        }
        let timeout =
            |Overrun { side, cause, speed, .. }| Timeout { side, cause, speed, rivals: rivals.clone() };
        Ok(overruns.into_iter().map(timeout).collect())
    }
}

fn replay(trial: &Trial, side: usize, seed: u64, operations: u64) -> Result<f64> {
    if let Some(job) = &trial.workload.job {
        return job::replay(trial, job, side, seed);
    }
    let mut sessions = Session::start_all(trial, &[side], seed)?;
    let confinement = placement::apply(
        trial.experiment.method.placement.as_ref().unwrap_or(&Placement::Unpinned),
        &mut sessions,
    )?;
    let tally = sessions[0].run(&Threads::start(trial.load.threads)?, Extent::Operations(operations))?;
    drop(confinement);
    Session::stop_all(sessions)?;
    Ok(speed(trial, &tally))
}
