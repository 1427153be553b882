//! One side's fresh clients for one round.

use super::mishap::Mishap;
use super::site::Site;
use super::{Pgbench, Trial, Venue};
use crate::driver::{Abort, Clients, Extent, Tally, Threads, Timeline};
use anyhow::{Context, Result, anyhow};
use nix::unistd::Pid;

/// The fields are in the order in which they must be dropped.
pub struct Session<'a> {
    pub clients: Clients,
    pub site: Site<'a>,
    seed: u64,
    /// All slices so far.
    pub total: Tally,
}

impl<'a> Session<'a> {
    pub fn start_all(trial: &'a Trial<'a>, sides: &[usize], seed: u64) -> Result<Vec<Self>> {
        Site::start_all(trial, sides, |site| {
            let mut session = Session::open(site, seed)?;
            if let Some(tenure) = &mut session.site.tenure {
                tenure.warm(trial, Some(&mut session.clients))?;
            }
            Ok(session)
        })
    }

    pub fn open(site: Site<'a>, seed: u64) -> Result<Self> {
        Ok(Session { clients: Session::connect(&site, seed)?, site, seed, total: Tally::default() })
    }

    /// With new clients, which get the same draws.
    pub fn start_over(&mut self) -> Result<()> {
        self.clients.leave();
        (self.clients, self.total) = (Session::connect(&self.site, self.seed)?, Tally::default());
        Ok(())
    }

    fn connect(site: &Site, seed: u64) -> Result<Clients> {
        Clients::open(&site.target()?, &site.trial.programs[site.side], site.trial.load, seed)
            .context("a client cannot connect")
    }

    /// None of an existing server: its process ids may be another machine's.
    pub fn backends(&self) -> Vec<Pid> {
        self.clients
            .backend_pids()
            .into_iter()
            .filter(|_| self.site.tenure.is_some())
            .map(Pid::from_raw)
            .collect()
    }

    /// The error holds an [`Mishap`] if a statement took too long, or a query failed.
    pub fn run(&mut self, threads: &Threads, extent: Extent) -> Result<Tally> {
        self.run_and_trace(threads, extent, &mut Timeline::default())
    }

    pub fn run_and_trace(
        &mut self,
        threads: &Threads,
        extent: Extent,
        timeline: &mut Timeline,
    ) -> Result<Tally> {
        let outcome = threads.run_and_trace(&mut self.clients, extent, timeline);
        let Site { trial, side, .. } = self.site;
        let abort = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Abort>());
        let mishap = (abort.filter(|abort| abort.is_a_timeout() || trial.workload.is_a_query()))
            .map(|abort| Mishap::new(trial, side, self.seed, self.total, abort));
        let outcome = self.site.explained(outcome).map_err(|error| match mishap {
            Some(mishap) if error.is::<Abort>() => anyhow!(mishap).context(trial.experiment.on(side)),
            // The server died of it.
            Some(mishap) if mishap.failed => {
                anyhow!(mishap.because_of(&error.root_cause())).context(trial.experiment.on(side))
            }
            _ => error,
        });
        outcome.inspect(|tally| self.total += *tally)
    }

    /// Our own clients must have left.
    pub fn run_pgbench(&mut self, pgbench: &Pgbench, length: std::time::Duration) -> Result<Tally> {
        let Site { trial, side, ref tenure } = self.site;
        let environment = match &trial.contenders[side].venue {
            Venue::Existing { guest, .. } => guest.environment(trial.experiment.driving.timeout),
            Venue::Own(_) => tenure.iter().flat_map(|tenure| tenure.server.load_environment()).collect(),
        };
        let outcome = pgbench.run(side, environment, trial.load, self.seed, length);
        self.site.explained(outcome).inspect(|tally| self.total += *tally)
    }

    /// The clients leave.
    pub fn close(self) -> Site<'a> {
        self.site
    }

    pub fn stop_all(sessions: Vec<Self>) -> Result<()> {
        Site::stop_all(sessions.into_iter().map(Session::close))
    }
}
