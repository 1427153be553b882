//! Whether a server keeps working while another side has its slice.

use super::running::BusySide;
use crate::observe::processes;
use crate::stats::Quotient;
use nix::unistd::Pid;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// For each idle side, the CPU time of its processes just before a slice.
pub struct Idleness {
    began: Instant,
    sides: Vec<Vec<(Pid, Duration)>>,
}

impl Idleness {
    /// One turn in this much time is looked at.
    pub const INTERVAL: Duration = Duration::from_millis(100);

    pub fn before_slice_of(busy: usize, all: &[BusySide]) -> Self {
        let read = |(index, BusySide { running, side }): (usize, &BusySide)| {
            let postmaster = side.server.as_ref().filter(|_| index != busy)?.server.pid();
            // Its clients' backends are idle, and there may be thousands.
            let backends = BTreeSet::from_iter(side.pids(running.backends()));
            let others =
                processes::of_server(postmaster).ok()?.into_iter().filter(|pid| !backends.contains(pid));
            Some(others.filter_map(|pid| Some((pid, processes::own_cpu(pid)?))).collect())
        };
        let sides = all.iter().enumerate().map(|side| read(side).unwrap_or_default()).collect();
        Idleness { began: Instant::now(), sides }
    }

    /// For each side, CPU seconds over wall seconds. A parallel worker that was just leaving is not counted.
    pub fn after_it(self) -> impl Iterator<Item = Option<Quotient>> {
        let seconds = self.began.elapsed().as_secs_f64();
        self.sides.into_iter().map(move |processes| {
            let used =
                processes.iter().filter_map(|(pid, before)| processes::own_cpu(*pid)?.checked_sub(*before));
            (!processes.is_empty()).then(|| Quotient::new(used.sum::<Duration>().as_secs_f64(), seconds))
        })
    }
}
