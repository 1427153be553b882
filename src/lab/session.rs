//! One side from start to stop: a copy of its data, a fresh server, and fresh clients.

use super::{Contender, Trial};
use crate::driver::{Clients, Extent, Tally, Threads};
use crate::experiment::Placement;
use crate::host::account::Account;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::processes::Usage;
use crate::server::{self, Cluster, DATABASE, Server};
use crate::wire::Connection;
use anyhow::{Context, Result, anyhow};
use nix::unistd::Pid;
use std::time::Duration;

/// A postmaster takes a moment to exit after one of its processes crashed.
const TIME_TO_DIE: Duration = Duration::from_millis(300);
/// Beyond this, preparing every backend would take longer than the round.
const MOST_CLIENTS_MAPPED: usize = 128;

/// The fields are in the order in which they must be dropped.
pub struct Session<'a> {
    pub clients: Clients,
    admin: Connection,
    server: Server<'a>,
    cluster: Cluster<'a>,
    contender: &'a Contender<'a>,
    at_start: Writes,
    /// Whether the copy is thrown away even if no transaction changes it.
    renew: bool,
}

impl<'a> Session<'a> {
    /// Starts the given sides at the same time. Their order decides who gets which copy.
    pub fn start_all(trial: &Trial<'a>, sides: &[usize], seed: u64) -> Result<Vec<Self>> {
        let copies = sides.iter().map(|side| trial.contenders[*side].template.lend());
        let copies = copies.collect::<Result<Vec<_>>>()?;
        std::thread::scope(|scope| {
            let starting: Vec<_> = (sides.iter().zip(copies))
                .map(|(&side, cluster)| {
                    scope.spawn(move || {
                        Session::start(trial, side, cluster, seed)
                            .with_context(|| format!("on {}", trial.contenders[side].name))
                    })
                })
                .collect();
            let started = starting.into_iter().map(|thread| thread.join());
            started.map(|session| session.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }

    fn start(trial: &Trial<'a>, side: usize, cluster: Cluster<'a>, seed: u64) -> Result<Self> {
        let contender = &trial.contenders[side];
        let mut config = contender.config.clone();
        if let Some(Placement::Pinned { servers, .. }) = &trial.method.placement {
            config.cpus = Some(servers.clone());
        }
        let server = Server::start(&cluster, contender.build, &config)?;
        let mut admin = server.administer(DATABASE)?;
        let target = server.target(DATABASE);
        let connections = (0..trial.load.clients).map(|_| target.connect());
        let mut connections =
            connections.collect::<Result<Vec<_>, _>>().context("a client cannot connect")?;
        // All sides or none: otherwise they would not start alike.
        if trial.contenders.iter().all(|contender| contender.template.can_prewarm) {
            server::fill_buffers(&mut admin)?;
            // Reading unsettled rows would tidy them.
            let all_fit = trial.contenders.iter().all(Contender::data_fits_buffers);
            if all_fit && !trial.unsettled && connections.len() <= MOST_CLIENTS_MAPPED {
                server::map_buffers(&mut admin, &mut connections, contender.build.version)?;
            }
        }
        Ok(Session {
            clients: Clients::new(connections, &trial.programs[side], trial.load.threads, seed)?,
            at_start: Writes::read(&mut admin, contender.build.version)?,
            admin,
            server,
            cluster,
            contender,
            renew: trial.unsettled || contender.is_worth_renewing(),
        })
    }

    pub fn backends(&mut self) -> Vec<Pid> {
        self.clients.connections().map(|connection| Pid::from_raw(connection.backend_pid())).collect()
    }

    pub fn account(&self) -> Account {
        self.server.account().clone()
    }

    pub fn run(&mut self, threads: &Threads, extent: Extent) -> Result<Tally> {
        let outcome = threads.run(&mut self.clients, extent);
        self.explained(outcome)
    }

    pub fn usage(&mut self) -> Result<Usage> {
        let outcome = Usage::of_server(self.server.pid());
        self.explained(outcome)
    }

    pub fn writes(&mut self) -> Result<Writes> {
        let outcome = Writes::read(&mut self.admin, self.contender.build.version);
        self.explained(outcome)
    }

    pub fn upkeep(&mut self) -> Result<Upkeep> {
        let outcome = Upkeep::read(&mut self.admin, self.contender.build.version);
        self.explained(outcome)
    }

    /// Names the side, and puts the server's death in place of whatever it caused.
    fn explained<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let wait = if outcome.is_ok() { Duration::ZERO } else { TIME_TO_DIE };
        let death = self.server.cause_of_death(wait);
        death
            .map_or(outcome, |cause| Err(anyhow!(cause)))
            .with_context(|| format!("on {}", self.contender.name))
    }

    /// Stops the servers at the same time, and keeps the copies that can serve again.
    pub fn stop_all(sessions: Vec<Self>) -> Result<()> {
        let mut stopping = Vec::new();
        for mut session in sessions {
            let changed = session.writes()?.since(session.at_start).transactions > 0;
            if !changed && !session.renew {
                let Session { clients, admin, mut server, cluster, contender, .. } = session;
                drop((clients, admin));
                server.begin_stopping();
                stopping.push((server, cluster, contender));
            }
        }
        for (server, cluster, contender) in stopping {
            server.stop().with_context(|| format!("on {}", contender.name))?;
            contender.template.take_back(cluster);
        }
        Ok(())
    }
}
