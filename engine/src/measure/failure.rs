//! A statement timed out on one side, or a query failed there.

use super::case::PreparedCase;
use crate::driver::{Abort, Tally};
use crate::words;
use std::time::Duration;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct SideFailure {
    pub side: usize,
    pub(super) seed: u64,
    pub cause: String,
    /// That the client had begun.
    pub(super) operations: u64,
    pub(super) speed: f64,
    /// As opposed to timing out.
    pub failed: bool,
    /// It tried to write where it could only read.
    pub would_write: bool,
}

/// It may quote a statement, and is stored.
pub fn cause_of(trouble: &impl std::fmt::Display) -> String {
    crate::password::hide(&format!("{trouble:#}"))
}

impl SideFailure {
    /// `total` is what the clients did before the slice that `abort` ended.
    pub fn new(case: &PreparedCase, side: usize, seed: u64, mut total: Tally, abort: &Abort) -> Self {
        total += *abort.so_far;
        SideFailure {
            side,
            seed,
            cause: cause_of(abort),
            operations: abort.operations,
            speed: case.totals_of(&total).speed().value().unwrap_or_default(),
            failed: !abort.is_a_timeout(),
            would_write: abort
                .server_error()
                .is_some_and(|error| error.is_a_write_in_a_read_only_transaction()),
        }
    }

    pub fn of_command(side: usize, seed: u64, command: &str, limit: Duration) -> Self {
        let cause = format!("`{command}`: ended after {}, the limit that --timeout sets", words::span(limit));
        let speed = 1.0 / limit.as_secs_f64();
        SideFailure { side, seed, cause, operations: 1, speed, failed: false, would_write: false }
    }
}
