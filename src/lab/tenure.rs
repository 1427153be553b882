//! One of our servers from start to stop, on a copy of its data.

use super::{Own, Trial};
use crate::driver::Clients;
use crate::experiment::Placement;
use crate::observe::counters::Writes;
use crate::server::{self, Cluster, DATABASE, Server};
use crate::wire::Connection;
use anyhow::Result;

/// Beyond this, preparing every backend would take longer than the round.
const MOST_CLIENTS_MAPPED: usize = 128;

/// The fields are in the order in which they must be dropped.
pub struct Tenure<'a> {
    pub admin: Connection,
    pub server: Server<'a>,
    cluster: Cluster<'a>,
    own: &'a Own<'a>,
    at_start: Writes,
    /// Whether the copy is thrown away even if no transaction changes it.
    renew: bool,
}

impl<'a> Tenure<'a> {
    pub fn begin(trial: &Trial, own: &'a Own<'a>, cluster: Cluster<'a>) -> Result<Self> {
        let mut config = own.config.clone();
        if let Some(Placement::Pinned { servers, .. }) = &trial.experiment.method.placement {
            config.cpus = Some(servers.clone());
        }
        let server = Server::start(&cluster, own.build, &config)?;
        let mut admin = server.administer(DATABASE)?;
        Ok(Tenure {
            at_start: Writes::read(&mut admin, own.build.version)?,
            admin,
            server,
            cluster,
            own,
            renew: trial.experiment.no_settle || own.is_worth_renewing(),
        })
    }

    /// All of our servers are warmed or none: otherwise they would not start alike.
    pub fn warm(&mut self, trial: &Trial, clients: &mut Clients) -> Result<()> {
        let ours = || trial.contenders.iter().map(|contender| contender.own());
        if !ours().flatten().all(|own| own.template.can_prewarm) {
            return Ok(());
        }
        server::fill_buffers(&mut self.admin)?;
        // Reading unsettled rows would tidy them.
        let all_fit = ours().all(|own| own.is_some_and(Own::data_fits_buffers));
        if all_fit && !trial.experiment.no_settle && trial.load.clients <= MOST_CLIENTS_MAPPED {
            server::map_buffers(&mut self.admin, clients.connections(), self.own.build.version)?;
        }
        Ok(())
    }

    pub fn writes(&mut self) -> Result<Writes> {
        Writes::read(&mut self.admin, self.own.build.version)
    }

    /// If the copy can serve again, asks the server to stop and returns the rest of the work.
    pub fn begin_ending(mut self, last: Writes) -> Option<impl FnOnce() -> Result<()> + 'a> {
        if self.renew || last.since(self.at_start).transactions > 0 {
            return None;
        }
        drop(self.admin);
        self.server.begin_stopping();
        Some(move || self.server.stop().map(|()| self.own.template.take_back(self.cluster)))
    }
}
