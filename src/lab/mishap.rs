//! What becomes of a case when a statement times out on one side, or a query fails there.
//!
//! It might happen on any side, and the others might just not have drawn it yet. So each of
//! them runs the same draws. Or a cold cache or someone else's lock was to blame, so it must also
//! happen again afterwards. Only then is it held against anyone.

use super::session::Session;
use super::{Trial, job, placement};
use crate::driver::{Abort, Extent, Tally, Threads};
use crate::experiment::Placement;
use crate::store::{Dropout, Totals};
use crate::words;
use anyhow::{Result, bail};
use std::time::Duration;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Mishap {
    pub side: usize,
    seed: u64,
    pub cause: String,
    /// That the client had begun.
    operations: u64,
    speed: f64,
    /// As opposed to timing out.
    pub failed: bool,
    /// It tried to write where it could only read.
    pub would_write: bool,
}

fn speed(trial: &Trial, tally: &Tally) -> f64 {
    let totals = Totals::of(tally, trial.load.clients, trial.experiment.driving.rate.is_some());
    totals.speed().value().unwrap_or_default()
}

impl Mishap {
    /// `total` is what the session did before the slice that `abort` ended.
    pub fn new(trial: &Trial, side: usize, seed: u64, mut total: Tally, abort: &Abort) -> Self {
        total += *abort.so_far;
        Mishap {
            side,
            seed,
            cause: super::cause_of(abort),
            operations: abort.operations,
            speed: speed(trial, &total),
            failed: !abort.is_a_timeout(),
            would_write: abort
                .server_error()
                .is_some_and(|error| error.is_a_write_in_a_read_only_transaction()),
        }
    }

    pub fn of_command(side: usize, seed: u64, command: &str, limit: Duration) -> Self {
        let cause = format!("`{command}`: ended after {}, the limit that --timeout sets", words::span(limit));
        Mishap {
            side,
            seed,
            cause,
            operations: 1,
            speed: 1.0 / limit.as_secs_f64(),
            failed: false,
            would_write: false,
        }
    }

    pub fn because_of(self, cause: &impl std::fmt::Display) -> Self {
        Mishap { cause: super::cause_of(cause), ..self }
    }

    /// Returns this side, and those of `sides` that fare no better.
    pub fn try_on_others(self, trial: &Trial, sides: &[usize]) -> Result<Vec<Dropout>> {
        let mut rivals = vec![None; trial.contenders.len()];
        let (first, seed, operations) = (self.side, self.seed, self.operations.max(1));
        let mut mishaps = vec![self];
        for &side in sides.iter().filter(|side| **side != first) {
            match replay(trial, side, seed, operations) {
                Ok(speed) => rivals[side] = Some(speed),
                Err(error) => mishaps.push(error.downcast()?),
            }
        }
        if rivals.iter().any(Option::is_some) {
            for mishap in &mut mishaps {
                match replay(trial, mishap.side, seed, operations) {
                    Ok(_) => bail!(
                        "{}: {mishap}\nIt did not recur with the same draws, so it says nothing about that side.",
                        trial.experiment.on(mishap.side)
                    ),
                    Err(error) => mishap.speed = mishap.speed.max(error.downcast::<Mishap>()?.speed),
                }
            }
        }
        let dropout = |Mishap { side, cause, speed, failed, .. }| Dropout {
            side,
            failed,
            cause,
            speed,
            rivals: rivals.clone(),
        };
        Ok(mishaps.into_iter().map(dropout).collect())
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
