//! A side whose data is loaded.

use super::Trial;
use crate::builds::Build;
use crate::existing::{Guest, Schema};
use crate::experiment::Experiment;
use crate::experiment::soak::Soak;
use crate::host::machine;
use crate::observe::vacuum::Leftover;
use crate::server::{Cluster, Config, LARGE_BYTES, Template};
use crate::version::Version;
use anyhow::Result;
use std::collections::BTreeMap;

pub struct Contender<'a> {
    pub name: &'a str,
    pub venue: Venue<'a>,
}

pub enum Venue<'a> {
    Own(Own<'a>),
    /// Without a schema, the scripts run in place.
    Existing {
        guest: &'a Guest<'a>,
        schema: Option<&'a Schema<'a>>,
    },
}

/// A server that we start afresh for each round.
pub struct Own<'a> {
    pub build: &'a Build,
    pub template: &'a Template<'a>,
    pub config: Config,
    pub shared_buffers_bytes: u64,
    /// The chosen settings as the server showed them when they were checked.
    pub in_effect: BTreeMap<String, String>,
    /// What the setup's VACUUMs left in the indexes.
    pub leftovers: Vec<Leftover>,
}

impl<'a> Contender<'a> {
    pub(super) fn own(&self) -> Option<&Own<'a>> {
        if let Venue::Own(own) = &self.venue { Some(own) } else { None }
    }

    pub(super) fn version(&self) -> Version {
        match &self.venue {
            Venue::Own(own) => own.build.version,
            Venue::Existing { guest, .. } => guest.server.version,
        }
    }

    /// Whether both have the same rows and statistics.
    pub(super) fn shares_data_with(&self, other: &Contender<'a>) -> bool {
        match (&self.venue, &other.venue) {
            (Venue::Own(a), Venue::Own(b)) => std::ptr::eq(a.template, b.template),
            (Venue::Existing { guest: a, .. }, Venue::Existing { guest: b, .. }) => {
                let [a, b] = [a, b]
                    .map(|guest| (&guest.server.instance, &guest.server.target().database, &guest.schema));
                a == b
            }
            _ => false,
        }
    }

    /// Has unspoilt data ready, so that the next start need not make it.
    pub(super) fn prepare_data(&self, trial: &Trial) -> Result<()> {
        match &self.venue {
            Venue::Own(own) => own.template.take_back(own.data_for(trial)?),
            Venue::Existing { schema, .. } => schema.map_or(Ok(()), Schema::refresh)?,
        }
        Ok(())
    }
}

impl<'a> Own<'a> {
    /// The built-in scripts do not mind used data, and restoring it would be most of a search's time. Queries are
    /// rolled back, and their dead rows are not worth a copy of large data.
    pub(super) fn may_wear(&self, trial: &Trial) -> bool {
        let (workload, is_large) = (trial.workload, self.template.loaded.sizes.database_bytes >= LARGE_BYTES);
        let is_built_in = workload.job.is_none() && workload.scripts.iter().all(|script| script.builtin);
        (workload.is_a_query() && is_large) || (trial.experiment.method.hasty && is_built_in)
    }

    pub(super) fn data_for(&self, trial: &Trial) -> Result<Cluster<'a>> {
        let only_reads = trial.only_reads();
        let worn = (!only_reads && self.may_wear(trial)).then(|| self.template.lend_worn()).flatten();
        worn.map_or_else(|| self.template.lend_for(only_reads), Ok)
    }

    /// Its buffers and backends, and the page cache that its data would take.
    pub(super) fn memory_wanted(&self, clients: usize) -> u64 {
        self.shared_buffers_bytes
            + crate::server::backend_bytes(clients)
            + self.template.loaded.sizes.database_bytes
    }

    /// For a soak. None if there is to be none.
    pub fn memory_limit(&self, soak: Soak, experiment: &Experiment) -> Result<Option<u64>> {
        /// So that a machine with little to spare can still soak.
        const LEAST_SPARE: u64 = 200_000_000;
        let spare = machine::available_memory()?.saturating_sub(self.shared_buffers_bytes).max(LEAST_SPARE);
        Ok(soak.memory_limit.bytes(experiment.memory_bytes, spare))
    }

    pub(super) fn data_fits_buffers(&self) -> bool {
        self.template.loaded.sizes.database_bytes < self.shared_buffers_bytes
    }

    /// Where its files lie matters even to a reader if they do not fit its buffers. A new copy
    /// for each round keeps that luck from lasting, unless copying would eat the budget.
    pub(super) fn is_worth_renewing(&self, only_reading: bool) -> bool {
        const LARGEST_RENEWED: u64 = 2 << 30;
        let is_in_place = only_reading && self.template.is_read_in_place;
        !is_in_place
            && !self.data_fits_buffers()
            && self.template.loaded.sizes.database_bytes < LARGEST_RENEWED
    }
}
