//! A workload that has been started on one side. It does nothing until it is advanced.

use super::running_side::RunningSide;
use crate::driver::{Extent, Tally, Threads};
use crate::host::clock::SideTime;
use crate::store::{Latencies, Totals};
use crate::wire::Connection;
use anyhow::Result;
use std::time::Duration;

pub trait Running: Send {
    /// Those whose waits and CPU time are the workload's.
    fn backends(&self) -> Vec<i32>;

    /// Those that share the driver's core, if any do.
    fn busiest_backends(&self) -> Vec<i32> {
        self.backends()
    }

    /// Idle between two slices.
    fn connections(&mut self) -> Vec<&mut Connection> {
        Vec::new()
    }

    /// What it did until now is not part of the measurement.
    fn end_warm_up(&mut self, _side: &mut RunningSide, _threads: &Threads) -> Result<()> {
        Ok(())
    }

    /// Begins a slice, or goes on with the one that is under way. Requests stay in flight when it returns for a pause.
    /// The error holds a [`super::SideFailure`] if the side may be to blame.
    fn advance(&mut self, side: &mut RunningSide, turn: Turn) -> Result<Progress>;

    /// After the server's counters were read. The clients leave.
    fn finish(&mut self, side: &mut RunningSide) -> Result<Finished>;

    /// After an error: what is worth keeping all the same.
    fn abandon(&mut self) -> Option<Totals> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub threads: &'a Threads,
    /// Of the slice, unless the workload ends by itself.
    pub extent: Extent,
    /// Its usual length, if no other slice follows and its course over time is therefore worth keeping.
    pub traced_length: Option<Duration>,
    /// When to return at the latest, by the side's clock.
    pub pause: SideTime,
}

pub enum Progress {
    More(Interim),
    Done(Tally),
}

/// What a long slice has to tell before its end.
#[derive(Default)]
pub struct Interim {
    pub status: Option<String>,
    /// To be stored, so that a kill does not lose it.
    pub totals: Option<Box<Totals>>,
}

pub struct Finished {
    /// Without the server's part.
    pub totals: Totals,
    pub latencies: Latencies,
    /// The successes that the statistics views hold, with those of the warm-up.
    pub counted: u64,
}

impl Progress {
    pub fn of(ended: Option<Tally>) -> Self {
        ended.map_or_else(|| Progress::More(Interim::default()), Progress::Done)
    }
}

/// One whole slice, outside a measurement.
pub fn run_slice(
    running: &mut dyn Running,
    side: &mut RunningSide,
    threads: &Threads,
    extent: Extent,
) -> Result<Tally> {
    loop {
        let turn = Turn { threads, extent, traced_length: None, pause: SideTime::NEVER };
        if let Progress::Done(tally) = running.advance(side, turn)? {
            return Ok(tally);
        }
    }
}

/// A side with its workload.
pub struct BusySide<'a, 'b> {
    pub running: Box<dyn Running>,
    pub side: &'b mut RunningSide<'a>,
}
