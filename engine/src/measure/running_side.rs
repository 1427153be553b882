//! One side's server for one round: a fresh one, unless it is someone else's.

use super::case::PreparedCase;
use super::loaded_side::ServerKind;
use super::managed_server::ManagedServer;
use super::needs::DataUse;
use super::sampling::SharedConnection;
use crate::driver::{Clients, Extent, Program, Threads};
use crate::existing::{Reserve, free_connections};
use crate::experiment::{DATABASE, Load};
use crate::host::account::Account;
use crate::host::clock::SideClock;
use crate::host::threads;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::processes::Usage;
use crate::observe::server_log;
use crate::server::Cluster;
use crate::store::{Counted, Evidence, Leftover, Waits};
use crate::version::Version;
use crate::wire::{Connection, Pooling, Target};
use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::Pid;
use std::sync::Arc;
use std::time::Duration;

/// A postmaster takes a moment to exit after one of its processes crashed.
const TIME_TO_DIE: Duration = Duration::from_millis(300);

pub struct RunningSide<'a> {
    /// None on an existing server. Its processes and counters serve other people too, so neither
    /// is read.
    pub server: Option<ManagedServer<'a>>,
    pub case: &'a PreparedCase<'a>,
    pub side: usize,
    pub clock: SideClock,
    /// Set by a workload that knows what its own VACUUMs left, in place of what the server would be asked.
    pub reported_leftovers: Option<Vec<Leftover>>,
}

impl<'a> RunningSide<'a> {
    /// Starts them all at the same time, with warm buffers if the case wants that. Their order decides who gets which copy.
    pub fn start_all(case: &'a PreparedCase<'a>, sides: &[usize]) -> Result<Vec<Self>> {
        let data_for = |side: &usize| match case.sides[*side].managed() {
            Some(managed) => case.data_on(managed).map(Some),
            None => case.prepare_data(&[*side]).map(|()| None),
        };
        let copies = sides.iter().map(data_for).collect::<Result<Vec<_>>>()?;
        let start = |(side, copy): (&usize, _)| {
            let mut running =
                RunningSide::start_on(case, *side, copy).with_context(|| case.experiment.on(*side))?;
            if case.needs.warms_the_buffers {
                running.observe(|server| server.fill_buffers(case))?;
            }
            Ok(running)
        };
        threads::map(sides.iter().zip(copies), start).into_iter().collect()
    }

    pub fn start(case: &'a PreparedCase<'a>, side: usize) -> Result<Self> {
        RunningSide::start_all(case, &[side])?.pop().context("the server did not start")
    }

    /// An existing server has no `data` of ours.
    pub(super) fn start_on(
        case: &'a PreparedCase<'a>,
        side: usize,
        data: Option<Cluster<'a>>,
    ) -> Result<Self> {
        let clock = if case.stops_clocks { SideClock::start_shared()? } else { SideClock::start() };
        let server = case.sides[side]
            .managed()
            .zip(data)
            .map(|(managed, data)| ManagedServer::begin(case, managed, data, &clock));
        let mut running =
            RunningSide { server: server.transpose()?, case, side, clock, reported_leftovers: None };
        running.serve(case);
        Ok(running)
    }

    /// The same server and data, for `case`'s workload.
    pub(super) fn serve(&mut self, case: &'a PreparedCase<'a>) {
        let may_change = matches!(case.needs.data, DataUse::Changes | DataUse::Spends);
        if let ServerKind::Existing { schema: Some(schema), .. } = &case.sides[self.side].server
            && (case.known_writing_share > 0.0 || case.experiment.no_settle || may_change)
        {
            schema.mark_spent();
        }
        self.server.iter_mut().for_each(|server| server.expect(case.needs.data));
        self.case = case;
    }

    pub fn connect(&self, program: &Arc<Program>, load: Load, seed: u64) -> Result<Clients> {
        Clients::open(&self.target()?, program, load, seed, &self.clock).context("a client cannot connect")
    }

    /// None of an existing server: its process ids may be another machine's.
    pub fn pids(&self, backends: Vec<i32>) -> Vec<Pid> {
        backends.into_iter().filter(|_| self.server.is_some()).map(Pid::from_raw).collect()
    }

    /// Runs the case's `--before-each`, if it has one.
    pub fn run_preparation(&mut self, seed: u64) -> Result<()> {
        if let Some(program) = self.case.preparations.get(self.side) {
            let run =
                || self.connect(program, Load::ONE, seed)?.run(&Threads::start(1)?, Extent::Operations(1));
            let outcome = run().context("before the job");
            self.explained(outcome)?;
            self.observe(|server| server.require_settings("after --before-each"))?;
        }
        Ok(())
    }

    pub(super) fn time_waited_for_statistics(&self) -> Duration {
        self.server.as_ref().map_or(Duration::ZERO, |server| server.waited_for_statistics)
    }

    pub fn target(&self) -> Result<Target> {
        match (&self.case.sides[self.side].server, &self.server) {
            (ServerKind::Existing { existing_side, .. }, _) => {
                Ok(existing_side.target_for(self.case.workload))
            }
            (_, server) => Ok(server.as_ref().context("the server is not running")?.server.target(DATABASE)),
        }
    }

    /// One more session for our own work.
    pub fn administer(&self) -> Result<Connection> {
        match (&self.case.sides[self.side].server, &self.server) {
            (ServerKind::Existing { existing_side, .. }, _) => existing_side.server.administer(),
            (_, server) => server.as_ref().context("the server is not running")?.server.administer(DATABASE),
        }
    }

    /// `sql` names each condition that the data does not meet.
    pub(super) fn require_consistency(&mut self, sql: &str) -> Result<()> {
        let check = || {
            let broken = self
                .administer()?
                .query(sql)?
                .iter()
                .map(|row| row.get(0))
                .collect::<Result<Vec<String>, _>>()?;
            ensure!(broken.is_empty(), "the data breaks consistency condition {}", broken.join("; and "));
            Ok(())
        };
        let outcome = check();
        self.explained(outcome)
    }

    pub fn version(&self) -> Version {
        self.case.sides[self.side].version()
    }

    /// The account that owns its backends, if they are ours to move.
    pub fn account(&self) -> Option<Account> {
        self.server.as_ref().map(|server| server.server.account().clone())
    }

    pub fn usage(&mut self) -> Result<Option<Usage>> {
        self.observe(|server| Usage::of_server(server.server.pid()))
    }

    pub fn writes(&mut self) -> Result<Option<Writes>> {
        self.observe(ManagedServer::writes)
    }

    pub fn upkeep(&mut self) -> Result<Option<Upkeep>> {
        self.observe(|server| Upkeep::read(&mut server.admin.lock(), server.server.build.version))
    }

    /// Adds what can be read only once the clients have left. `operations` are all that they did.
    pub fn add_aftermath(&mut self, evidence: &mut Evidence, operations: u64, flush: bool) -> Result<()> {
        let read = |server: &mut ManagedServer| {
            flush.then(|| server.flush()).transpose()?;
            evidence.counted =
                server.take_activity()?.map(|activity| Counted { activity, operations, flushed: flush });
            let log = server.take_log()?;
            (evidence.warnings, evidence.leftovers) =
                (server_log::warnings(&log), server_log::leftovers(&log)?);
            Ok(())
        };
        self.observe(read)?;
        self.reported_leftovers.iter().for_each(|own| evidence.leftovers.clone_from(own));
        Ok(())
    }

    /// On an existing server it needs the clients' `backends`, and a connection that may not be had.
    pub fn sampling_session(&self, backends: &[i32]) -> Option<SharedConnection> {
        match &self.case.sides[self.side].server {
            _ if !self.case.experiment.is_sampled(self.side) => None,
            ServerKind::Managed(_) => Some(self.server.as_ref()?.admin.clone()),
            // Behind a pooler, the process ids are made up.
            ServerKind::Existing { existing_side, .. }
                if backends.is_empty() || existing_side.server.target().pooling != Pooling::None =>
            {
                None
            }
            ServerKind::Existing { existing_side, .. } => {
                let mut session = existing_side.server.administer().ok()?;
                let all_ours =
                    (backends.len() + 1) * self.case.sides.iter().filter(|it| it.managed().is_none()).count();
                // It must not take one of the last few from the server's own users.
                free_connections(&mut session, Reserve::Spare).ok()?.require(all_ours, "").ok()?;
                Waits::prepare(&mut session, existing_side.server.version, Some(backends)).ok()?;
                Some(SharedConnection::new(session))
            }
        }
    }

    pub fn observe<T>(
        &mut self,
        read: impl FnOnce(&mut ManagedServer<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        let outcome = self.server.as_mut().map(read).transpose();
        self.explained(outcome)
    }

    /// Restarts the server with its files evicted. Returns the share of test reads that reached a device.
    pub fn restart_cold(&mut self) -> Result<Option<f64>> {
        let chilled =
            self.server.take().map(|server| server.restart_cold(self.case, &self.clock)).transpose();
        let share;
        (self.server, share) = self.explained(chilled)?.unzip();
        Ok(share)
    }

    /// Names the side, and puts the server's death in place of whatever it caused.
    pub fn explained<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let wait = if outcome.is_ok() { Duration::ZERO } else { TIME_TO_DIE };
        let death = self.server.as_mut().and_then(|server| server.server.cause_of_death(wait));
        death.map_or(outcome, |cause| Err(anyhow!(cause))).with_context(|| self.case.experiment.on(self.side))
    }

    /// Stops our servers at the same time, and keeps the copies that can serve again.
    pub fn stop_all(sides: impl IntoIterator<Item = Self>) -> Result<()> {
        let stop = |mut side: Self| {
            side.observe(ManagedServer::note_changes)?;
            side.server.map_or(Ok(()), ManagedServer::end).with_context(|| side.case.experiment.on(side.side))
        };
        threads::map(sides, stop).into_iter().collect()
    }
}
