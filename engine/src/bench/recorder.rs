//! What one thread notes about each of its operations.

use super::figures::BenchFigures;
use super::log::TransactionLog;
use super::plan::BenchPlan;
use crate::driver::{Abort, Operation, Witness};
use crate::progress;
use crate::script::Random;
use crate::wire::ServerError;
use anyhow::Result;
use std::sync::{Mutex, PoisonError};

/// When a server goes, thousands of clients would say the same.
const MOST_ABORTS_SHOWN: usize = 10;

pub struct BenchWitness<'a> {
    plan: &'a BenchPlan<'a>,
    scripts: Vec<BenchFigures>,
    /// Since the last progress line.
    interval: &'a Mutex<BenchFigures>,
    log: Option<TransactionLog<'a>>,
    aborts: usize,
}

impl<'a> BenchWitness<'a> {
    pub fn new(plan: &'a BenchPlan<'a>, thread: usize, interval: &'a Mutex<BenchFigures>) -> Result<Self> {
        let log =
            plan.logging.as_ref().map(|logging| TransactionLog::create(plan, logging, thread)).transpose()?;
        Ok(BenchWitness {
            plan,
            scripts: vec![BenchFigures::default(); plan.scripts.len()],
            interval,
            log,
            aborts: 0,
        })
    }

    pub fn start(&mut self) {
        self.log.iter_mut().for_each(TransactionLog::start);
    }

    /// Adds its figures to `scripts`, and returns whether anything is missing from the run.
    pub fn finish(self, scripts: &mut [BenchFigures]) -> bool {
        for (sum, own) in scripts.iter_mut().zip(self.scripts) {
            *sum = BenchFigures::total([*sum, own]);
        }
        if self.aborts > MOST_ABORTS_SHOWN {
            progress::error(&format!("{} more clients aborted", self.aborts - MOST_ABORTS_SHOWN));
        }
        let logged = self
            .log
            .map_or(Ok(()), TransactionLog::finish)
            .inspect_err(|error| progress::error(&format!("{error:#}")));
        self.aborts > 0 || logged.is_err()
    }
}

impl Witness for BenchWitness<'_> {
    fn operation(&mut self, operation: &Operation, sampling: &mut Random) {
        self.scripts[operation.script].record(operation);
        if self.plan.progress.is_some() {
            self.interval.lock().unwrap_or_else(PoisonError::into_inner).record(operation);
        }
        if let Some(log) = &mut self.log {
            log.record(operation, sampling);
        }
    }

    fn conflict(&mut self, client: usize, error: &ServerError, will_retry: bool) {
        if self.plan.verbose_errors {
            let next = if will_retry { "tries again" } else { "gives the transaction up" };
            progress::note(&format!("client {client} {next} after {error}"));
        }
    }

    fn abort(&mut self, client: usize, abort: Abort) -> Result<(), Abort> {
        if self.plan.exit_on_abort || crate::host::interrupt::check().is_err() {
            return Err(abort);
        }
        self.aborts += 1;
        if self.aborts <= MOST_ABORTS_SHOWN {
            progress::error(&format!("client {client} aborted: {abort}"));
        }
        Ok(())
    }
}
