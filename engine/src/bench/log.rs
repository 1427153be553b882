//! One thread's log file, with a line for each operation or for each interval.

use super::figures::{BenchFigures, Moments};
use super::plan::{BenchPlan, Logging};
use crate::driver::{Operation, OperationOutcome};
use crate::script::Random;
use crate::wire::Conflict;
use anyhow::{Context, Result};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::time::{Duration, SystemTime};

pub(super) struct TransactionLog<'a> {
    plan: &'a BenchPlan<'a>,
    logging: &'a Logging,
    path: String,
    file: BufWriter<File>,
    /// The first failure to write. The run goes on.
    written: io::Result<()>,
    interval: BenchFigures,
    /// In Unix seconds.
    interval_start: u64,
}

pub(super) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl<'a> TransactionLog<'a> {
    pub fn create(plan: &'a BenchPlan<'a>, logging: &'a Logging, thread: usize) -> Result<Self> {
        let suffix = if thread == 0 { String::new() } else { format!(".{thread}") };
        let path = format!("{}.{}{suffix}", logging.prefix, std::process::id());
        let file = BufWriter::new(File::create(&path).with_context(|| format!("cannot create {path}"))?);
        Ok(TransactionLog {
            plan,
            logging,
            path,
            file,
            written: Ok(()),
            interval: BenchFigures::default(),
            interval_start: 0,
        })
    }

    pub fn start(&mut self) {
        self.interval_start = unix_time().as_secs();
    }

    pub fn record(&mut self, operation: &Operation, sampling: &mut Random) {
        if self.written.is_err() || self.logging.sampling_rate.is_some_and(|rate| sampling.unit() > rate) {
            return;
        }
        if self.logging.aggregate_seconds.is_some() {
            self.written = self.write_past_intervals();
            self.interval.record(operation);
        } else {
            self.written = self.write_operation(operation);
        }
    }

    fn write_operation(&mut self, operation: &Operation) -> io::Result<()> {
        let (file, driving, now) = (&mut self.file, self.plan.options.driving, unix_time());
        write!(file, "{} {} ", operation.client, operation.number)?;
        match operation.outcome {
            OperationOutcome::Succeeded => write!(file, "{}", operation.latency.as_micros())?,
            OperationOutcome::Skipped => write!(file, "skipped")?,
            OperationOutcome::Failed(_) if !self.plan.failures_detailed => write!(file, "failed")?,
            OperationOutcome::Failed(Conflict::Serialization | Conflict::Violation) => {
                write!(file, "serialization")?
            }
            OperationOutcome::Failed(Conflict::Deadlock) => write!(file, "deadlock")?,
        }
        write!(file, " {} {} {}", operation.script, now.as_secs(), now.subsec_micros())?;
        if driving.rate.is_some() {
            write!(
                file,
                " {}",
                if operation.outcome == OperationOutcome::Succeeded { operation.lag.as_micros() } else { 0 }
            )?;
        }
        if driving.max_tries != 1 {
            write!(file, " {}", operation.retries)?;
        }
        writeln!(file)
    }

    fn write_past_intervals(&mut self) -> io::Result<()> {
        while let Some(length) = self
            .logging
            .aggregate_seconds
            .filter(|length| self.interval_start + length <= unix_time().as_secs())
        {
            let figures = std::mem::take(&mut self.interval);
            write!(self.file, "{} {}", self.interval_start, figures.succeeded())?;
            for Moments { sum, squares, min, max, .. } in [figures.latency, figures.lag] {
                write!(self.file, " {sum:.0} {squares:.0} {min:.0} {max:.0}")?;
            }
            let detail = |count| if self.plan.failures_detailed { count } else { 0 };
            let BenchFigures { skipped, retried, retries, serialization_failures, deadlocks, .. } = figures;
            writeln!(
                self.file,
                " {skipped} {retried} {retries} {} {}",
                detail(serialization_failures),
                detail(deadlocks)
            )?;
            self.interval_start += length;
        }
        Ok(())
    }

    /// As in pgbench, an interval that is not over is left out.
    pub fn finish(mut self) -> Result<()> {
        let written = std::mem::replace(&mut self.written, Ok(()));
        let finished = written.and_then(|()| self.write_past_intervals()).and_then(|()| self.file.flush());
        finished.with_context(|| format!("cannot write {}", self.path))
    }
}
