//! How a caller can see each operation.

use crate::driver::Abort;
use crate::script::Random;
use crate::store::Timeline;
use crate::wire::{Conflict, ServerError};
use anyhow::Result;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationOutcome {
    Succeeded,
    Failed(Conflict),
    /// At a fixed rate, it was already too late to begin.
    Skipped,
}

/// One pass through a script, with its retries.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub client: usize,
    /// The client's count, from 1.
    pub number: u64,
    pub script: usize,
    pub outcome: OperationOutcome,
    /// From the scheduled start.
    pub latency: Duration,
    /// From the scheduled start to the real one.
    pub lag: Duration,
    pub retries: u32,
    /// Since the slice began.
    pub ended: Duration,
}

/// One thread's onlooker. It runs inside the event loop, so it must be quick.
pub trait Witness: Send {
    /// `sampling` is the stream that pgbench keeps for choosing which operations to log.
    fn operation(&mut self, _operation: &Operation, _sampling: &mut Random) {}

    fn conflict(&mut self, _client: usize, _error: &ServerError, _will_retry: bool) {}

    /// Ok lets the other clients go on.
    fn abort(&mut self, _client: usize, abort: Abort) -> Result<(), Abort> {
        Err(abort)
    }
}

impl Witness for Timeline {
    fn operation(&mut self, operation: &Operation, _: &mut Random) {
        if !self.successes.is_empty()
            && operation.outcome == OperationOutcome::Succeeded
            && let Some(count) = self.successes.get_mut(operation.ended.div_duration_f64(self.step) as usize)
        {
            *count += 1;
        }
    }
}
