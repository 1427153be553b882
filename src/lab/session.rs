//! One side for one round: fresh clients, and a fresh server unless it is someone else's.

use super::overrun::Overrun;
use super::tenure::Tenure;
use super::{Pgbench, Trial, Venue};
use crate::driver::{Abort, Clients, Extent, Tally, Threads};
use crate::host::account::Account;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::processes::Usage;
use crate::server::{Cluster, DATABASE};
use anyhow::{Context, Result, anyhow};
use nix::unistd::Pid;
use std::time::Duration;

/// A postmaster takes a moment to exit after one of its processes crashed.
const TIME_TO_DIE: Duration = Duration::from_millis(300);

/// The fields are in the order in which they must be dropped.
pub struct Session<'a> {
    pub clients: Clients,
    /// None on an existing server. Its processes and counters serve other people too, so nothing
    /// is read from them.
    tenure: Option<Tenure<'a>>,
    trial: &'a Trial<'a>,
    side: usize,
    seed: u64,
    /// All slices so far.
    pub total: Tally,
}

impl<'a> Session<'a> {
    /// Starts the given sides at the same time. Their order decides who gets which copy.
    pub fn start_all(trial: &'a Trial<'a>, sides: &[usize], seed: u64) -> Result<Vec<Self>> {
        let data_for = |side: &usize| match trial.contenders[*side].own() {
            Some(own) => own.template.lend().map(Some),
            None => trial.contenders[*side]
                .prepare_data()
                .map(|()| None)
                .with_context(|| trial.experiment.on(*side)),
        };
        let copies = sides.iter().map(data_for).collect::<Result<Vec<_>>>()?;
        std::thread::scope(|scope| {
            let starting: Vec<_> = (sides.iter().zip(copies))
                .map(|(&side, copy)| {
                    scope.spawn(move || {
                        Session::start(trial, side, copy, seed).with_context(|| trial.experiment.on(side))
                    })
                })
                .collect();
            let started = starting.into_iter().map(|thread| thread.join());
            started.map(|session| session.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }

    fn start(trial: &'a Trial<'a>, side: usize, copy: Option<Cluster<'a>>, seed: u64) -> Result<Self> {
        let (mut tenure, target) = match &trial.contenders[side].venue {
            Venue::Own(own) => {
                let tenure = Tenure::begin(trial, own, copy.context("there is no copy of the data")?)?;
                let target = tenure.server.target(DATABASE);
                (Some(tenure), target)
            }
            Venue::Existing { guest, schema } => {
                if let Some(schema) =
                    schema.filter(|_| trial.known_writing_share > 0.0 || trial.experiment.no_settle)
                {
                    schema.mark_spent();
                }
                (None, guest.target_for(trial.workload))
            }
        };
        let mut clients = Clients::open(&target, &trial.programs[side], trial.load, seed)
            .context("a client cannot connect")?;
        if let Some(tenure) = &mut tenure {
            tenure.warm(trial, &mut clients)?;
        }
        Ok(Session { clients, tenure, trial, side, seed, total: Tally::default() })
    }

    /// The account that owns its backends, if they are ours to move.
    pub fn account(&self) -> Option<Account> {
        self.tenure.as_ref().map(|tenure| tenure.server.account().clone())
    }

    /// None of an existing server: its process ids may be another machine's.
    pub fn backends(&mut self) -> Vec<Pid> {
        let connections = self.clients.connections().filter(|_| self.tenure.is_some());
        connections.map(|connection| Pid::from_raw(connection.backend_pid())).collect()
    }

    /// The error holds an [`Overrun`] if a statement took too long.
    pub fn run(&mut self, threads: &Threads, extent: Extent) -> Result<Tally> {
        let outcome =
            threads.run(&mut self.clients, extent).map_err(|error| match error.downcast_ref::<Abort>() {
                Some(abort) if abort.is_a_timeout() => {
                    Overrun::new(self.trial, self.side, self.seed, self.total, abort).into()
                }
                _ => error,
            });
        self.explained(outcome).inspect(|tally| self.total += *tally)
    }

    /// Our own clients must have left.
    pub fn run_pgbench(&mut self, pgbench: &Pgbench, length: Duration) -> Result<Tally> {
        let environment = match &self.trial.contenders[self.side].venue {
            Venue::Existing { guest, .. } => guest.environment(self.trial.experiment.driving.timeout),
            Venue::Own(_) => self.tenure.iter().flat_map(|tenure| tenure.server.load_environment()).collect(),
        };
        let outcome = pgbench.run(self.side, environment, self.trial.load, self.seed, length);
        self.explained(outcome)
    }

    pub fn usage(&mut self) -> Result<Option<Usage>> {
        self.observe(|tenure| Usage::of_server(tenure.server.pid()))
    }

    pub fn writes(&mut self) -> Result<Option<Writes>> {
        self.observe(Tenure::writes)
    }

    pub fn upkeep(&mut self) -> Result<Option<Upkeep>> {
        self.observe(|tenure| Upkeep::read(&mut tenure.admin, tenure.server.build.version))
    }

    fn observe<T>(&mut self, read: impl FnOnce(&mut Tenure<'a>) -> Result<T>) -> Result<Option<T>> {
        let outcome = self.tenure.as_mut().map(read).transpose();
        self.explained(outcome)
    }

    /// Names the side, and puts the server's death in place of whatever it caused.
    fn explained<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let wait = if outcome.is_ok() { Duration::ZERO } else { TIME_TO_DIE };
        let death = self.tenure.as_mut().and_then(|tenure| tenure.server.cause_of_death(wait));
        death
            .map_or(outcome, |cause| Err(anyhow!(cause)))
            .with_context(|| self.trial.experiment.on(self.side))
    }

    /// Stops our servers at the same time, and keeps the copies that can serve again.
    pub fn stop_all(sessions: Vec<Self>) -> Result<()> {
        let mut stopping = Vec::new();
        for mut session in sessions {
            let last = session.writes()?;
            drop(session.clients);
            let rest = session.tenure.zip(last).and_then(|(tenure, last)| tenure.begin_ending(last));
            stopping.extend(rest.map(|rest| (rest, session.trial.experiment.on(session.side))));
        }
        stopping.into_iter().try_for_each(|(rest, on)| rest().context(on))
    }
}
