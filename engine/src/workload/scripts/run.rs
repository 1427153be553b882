//! One side's fresh clients for one round.

use crate::driver::{Abort, Clients, Extent, Tally, Threads};
use crate::experiment::Load;
use crate::measure::{Finished, Grouping, Progress, Running, RunningSide, SideFailure, Turn, cause_of};
use crate::store::{Latencies, Timeline, Totals};
use crate::wire::Connection;
use anyhow::{Result, anyhow};

pub struct ScriptRun {
    pub clients: Clients,
    pub seed: u64,
    /// All slices so far, and those since the warm-up.
    pub total: Tally,
    measured: Tally,
    is_in_a_slice: bool,
    /// The warm-up goes on until each client has done this many.
    pub fewest_to_warm_up: u64,
}

impl ScriptRun {
    pub fn open(side: &mut RunningSide, seed: u64) -> Result<Self> {
        Self::open_for(side.case.load, side, seed)
    }

    pub fn open_for(load: Load, side: &mut RunningSide, seed: u64) -> Result<Self> {
        let clients = side.connect(&side.case.programs[side.side], load, seed);
        let (total, measured) = Default::default();
        Ok(ScriptRun {
            clients: side.explained(clients)?,
            seed,
            total,
            measured,
            is_in_a_slice: false,
            fewest_to_warm_up: 0,
        })
    }

    /// With the buffers mapped into each backend.
    pub fn open_warm(side: &mut RunningSide, seed: u64) -> Result<Self> {
        let (mut run, case) = (Self::open(side, seed)?, side.case);
        side.observe(|server| server.map_buffers(case, &mut run.clients)).map(|_| run)
    }

    pub fn run(&mut self, side: &mut RunningSide, threads: &Threads, extent: Extent) -> Result<Tally> {
        crate::measure::run_slice(self, side, threads, extent)
    }

    /// A timeout may be the side's doing. So may any error, where one case's failure stops no other.
    fn blame(&self, side: &mut RunningSide, error: anyhow::Error) -> Result<Option<Tally>> {
        let (case, on) = (side.case, side.case.experiment.on(side.side));
        let is_suspect =
            |abort: &&Abort| abort.is_a_timeout() || case.needs.grouping == Grouping::SharedRounds;
        let failure = error.downcast_ref::<Abort>().filter(is_suspect);
        let failure = failure.map(|abort| SideFailure::new(case, side.side, self.seed, self.total, abort));
        side.explained(Err(error)).map_err(|error| match failure {
            Some(failure) if error.is::<Abort>() => anyhow!(failure).context(on),
            // The server died of it.
            Some(mut failure) if failure.failed => {
                failure.cause = cause_of(&error.root_cause());
                anyhow!(failure).context(on)
            }
            _ => error,
        })
    }
}

impl Running for ScriptRun {
    fn backends(&self) -> Vec<i32> {
        self.clients.backend_pids()
    }

    fn connections(&mut self) -> Vec<&mut Connection> {
        self.clients.connections().collect()
    }

    fn end_warm_up(&mut self, side: &mut RunningSide, threads: &Threads) -> Result<()> {
        if let missing @ 1.. = self.fewest_to_warm_up.saturating_sub(self.total.attempted()) {
            self.run(side, threads, Extent::Operations(missing))?;
        }
        self.measured = Tally::default();
        self.clients.take_commands();
        self.clients.take_script_latencies()?;
        self.clients.take_latencies().map(drop)
    }

    fn advance(&mut self, side: &mut RunningSide, turn: Turn) -> Result<Progress> {
        if !std::mem::replace(&mut self.is_in_a_slice, true) {
            self.clients.begin(turn.extent, &turn.traced_length.map(Timeline::over).unwrap_or_default());
        }
        let ended = match self.clients.advance(turn.threads, turn.pause) {
            Ok(ended) => side.explained(Ok(ended))?,
            Err(error) => self.blame(side, error)?,
        };
        if let Some(tally) = ended {
            self.is_in_a_slice = false;
            self.total += tally;
            self.measured += tally;
        }
        Ok(Progress::of(ended))
    }

    fn finish(&mut self, side: &mut RunningSide) -> Result<Finished> {
        let timeline = Some(self.clients.timeline()).filter(|timeline| !timeline.successes.is_empty());
        let script_latencies =
            self.clients.take_script_latencies()?.iter().map(Latencies::to_text).collect::<Result<_>>()?;
        let totals = Totals {
            commands: self.clients.take_commands(),
            script_latencies,
            ..side.case.totals_of(&self.measured)
        }
        .with_timeline(timeline);
        let latencies = self.clients.take_latencies()?;
        self.clients.close();
        Ok(Finished { totals, latencies, counted: self.total.succeeded })
    }
}
