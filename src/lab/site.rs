//! One side's server for one round: a fresh one, unless it is someone else's.

use super::tenure::Tenure;
use super::watch::Shared;
use super::{Trial, Venue};
use crate::existing::{Reserve, free_connections};
use crate::host::account::Account;
use crate::host::threads;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::processes::Usage;
use crate::observe::server_log;
use crate::observe::waits::Waits;
use crate::server::{Cluster, DATABASE};
use crate::store::{Counted, Evidence};
use crate::version::Version;
use crate::wire::{Connection, Pooling, Target};
use anyhow::{Context, Result, anyhow};
use std::time::Duration;

/// A postmaster takes a moment to exit after one of its processes crashed.
const TIME_TO_DIE: Duration = Duration::from_millis(300);

pub struct Site<'a> {
    /// None on an existing server. Its processes and counters serve other people too, so neither
    /// is read.
    pub tenure: Option<Tenure<'a>>,
    pub trial: &'a Trial<'a>,
    pub side: usize,
}

impl<'a> Site<'a> {
    /// Starts the given sides, and does `then` with each, all at the same time. Their order decides
    /// who gets which copy.
    pub fn start_all<T: Send>(
        trial: &'a Trial<'a>,
        sides: &[usize],
        then: impl Fn(Self) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let data_for = |side: &usize| match trial.contenders[*side].own() {
            Some(own) => own.data_for(trial).map(Some),
            None => trial.prepare_data(&[*side]).map(|()| None),
        };
        let copies = sides.iter().map(data_for).collect::<Result<Vec<_>>>()?;
        let start = |side: usize, copy: Option<Cluster<'a>>| {
            let tenure =
                trial.contenders[side].own().zip(copy).map(|(own, copy)| Tenure::begin(trial, own, copy));
            then(Site { tenure: tenure.transpose()?, trial, side }.serving(trial))
        };
        std::thread::scope(|scope| {
            let starting: Vec<_> = (sides.iter().zip(copies))
                .map(|(&side, copy)| {
                    let start = &start;
                    scope.spawn(move || start(side, copy).with_context(|| trial.experiment.on(side)))
                })
                .collect();
            starting.into_iter().map(threads::join).collect()
        })
    }

    pub fn start_warm(trial: &'a Trial<'a>, sides: &[usize]) -> Result<Vec<Self>> {
        Site::start_all(trial, sides, |mut site| {
            site.tenure.iter_mut().try_for_each(|tenure| tenure.warm(trial, None)).map(|()| site)
        })
    }

    /// The same server and data, for `trial`'s workload.
    pub fn serving(mut self, trial: &'a Trial<'a>) -> Self {
        let job = trial.workload.job.as_ref();
        if let Venue::Existing { schema: Some(schema), .. } = &trial.contenders[self.side].venue
            && (trial.known_writing_share > 0.0 || trial.experiment.no_settle || job.is_some())
        {
            schema.mark_spent();
        }
        self.tenure.iter_mut().zip(job).for_each(|(tenure, job)| tenure.expect_job(job));
        Site { trial, ..self }
    }

    pub fn target(&self) -> Result<Target> {
        match (&self.trial.contenders[self.side].venue, &self.tenure) {
            (Venue::Existing { guest, .. }, _) => Ok(guest.target_for(self.trial.workload)),
            (_, tenure) => Ok(tenure.as_ref().context("the server is not running")?.server.target(DATABASE)),
        }
    }

    /// One more session for our own work.
    pub fn administer(&self) -> Result<Connection> {
        match (&self.trial.contenders[self.side].venue, &self.tenure) {
            (Venue::Existing { guest, .. }, _) => guest.server.administer(),
            (_, tenure) => tenure.as_ref().context("the server is not running")?.server.administer(DATABASE),
        }
    }

    pub fn version(&self) -> Version {
        self.trial.contenders[self.side].version()
    }

    /// The account that owns its backends, if they are ours to move.
    pub fn account(&self) -> Option<Account> {
        self.tenure.as_ref().map(|tenure| tenure.server.account().clone())
    }

    pub fn usage(&mut self) -> Result<Option<Usage>> {
        self.observe(|tenure| Usage::of_server(tenure.server.pid()))
    }

    pub fn writes(&mut self) -> Result<Option<Writes>> {
        self.observe(Tenure::writes)
    }

    pub fn upkeep(&mut self) -> Result<Option<Upkeep>> {
        self.observe(|tenure| Upkeep::read(&mut tenure.admin.lock(), tenure.server.build.version))
    }

    /// Adds what can be read only once the clients have left. `operations` are all that they did.
    pub fn add_aftermath(&mut self, evidence: &mut Evidence, operations: u64, flush: bool) -> Result<()> {
        let read = |tenure: &mut Tenure| {
            flush.then(|| tenure.flush()).transpose()?;
            evidence.counted =
                tenure.take_activity()?.map(|activity| Counted { activity, operations, flushed: flush });
            let log = tenure.take_log()?;
            (evidence.warnings, evidence.leftovers) =
                (server_log::warnings(&log), server_log::leftovers(&log)?);
            Ok(())
        };
        self.observe(read).map(drop)
    }

    /// On an existing server it needs the clients' `backends`, and a connection that may not be had.
    pub fn watching_session(&self, backends: &[i32]) -> Option<Shared> {
        match &self.trial.contenders[self.side].venue {
            _ if !self.trial.experiment.is_sampled(self.side) => None,
            Venue::Own(_) => Some(self.tenure.as_ref()?.admin.clone()),
            // Behind a pooler, the process ids are made up.
            Venue::Existing { guest, .. }
                if backends.is_empty() || guest.server.target().pooling != Pooling::None =>
            {
                None
            }
            Venue::Existing { guest, .. } => {
                let mut session = guest.server.administer().ok()?;
                let all_ours = (backends.len() + 1)
                    * self.trial.contenders.iter().filter(|it| it.own().is_none()).count();
                // It must not take one of the last few from the server's own users.
                free_connections(&mut session, Reserve::Spare).ok()?.require(all_ours, "").ok()?;
                Waits::prepare(&mut session, guest.server.version, Some(backends)).ok()?;
                Some(Shared::new(session))
            }
        }
    }

    pub fn observe<T>(&mut self, read: impl FnOnce(&mut Tenure<'a>) -> Result<T>) -> Result<Option<T>> {
        let outcome = self.tenure.as_mut().map(read).transpose();
        self.explained(outcome)
    }

    /// Restarts the server with its files evicted. Returns the share of test reads that reached a device.
    pub fn chill(&mut self) -> Result<Option<f64>> {
        let chilled = self.tenure.take().map(|tenure| tenure.chill(self.trial)).transpose();
        let share;
        (self.tenure, share) = self.explained(chilled)?.unzip();
        Ok(share)
    }

    /// Names the side, and puts the server's death in place of whatever it caused.
    pub fn explained<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let wait = if outcome.is_ok() { Duration::ZERO } else { TIME_TO_DIE };
        let death = self.tenure.as_mut().and_then(|tenure| tenure.server.cause_of_death(wait));
        death
            .map_or(outcome, |cause| Err(anyhow!(cause)))
            .with_context(|| self.trial.experiment.on(self.side))
    }

    /// Stops our servers at the same time, and keeps the copies that can serve again.
    pub fn stop_all(sites: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut stopping = Vec::new();
        for mut site in sites {
            site.observe(Tenure::note_changes)?;
            stopping.extend(
                site.tenure
                    .and_then(Tenure::begin_ending)
                    .map(|rest| (rest, site.trial.experiment.on(site.side))),
            );
        }
        stopping.into_iter().try_for_each(|(rest, on)| rest().context(on))
    }
}
