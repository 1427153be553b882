//! A side whose data is loaded.

use super::needs::Needs;
use crate::data::Template;
use crate::existing::{ExistingSide, Schema};
use crate::experiment::Experiment;
use crate::experiment::soak::MemoryLimit;
use crate::host::machine;
use crate::server::{Build, Config};
use crate::store::Leftover;
use crate::version::Version;
use anyhow::Result;
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct LoadedSide<'a> {
    pub name: &'a str,
    pub server: ServerKind<'a>,
}

#[derive(Clone)]
pub enum ServerKind<'a> {
    Managed(ManagedSide<'a>),
    /// Without a schema, the scripts run in place.
    Existing {
        existing_side: &'a ExistingSide<'a>,
        schema: Option<&'a Schema<'a>>,
    },
}

/// A server that we start afresh for each round.
#[derive(Clone)]
pub struct ManagedSide<'a> {
    pub build: &'a Build,
    pub template: &'a Template<'a>,
    pub config: Config,
    pub shared_buffers_bytes: u64,
    pub can_follow_a_clock: bool,
    /// The chosen settings as the server showed them when they were checked.
    pub in_effect: BTreeMap<String, String>,
    /// What the setup's VACUUMs left in the indexes.
    pub leftovers: Vec<Leftover>,
}

impl<'a> LoadedSide<'a> {
    pub fn managed(&self) -> Option<&ManagedSide<'a>> {
        if let ServerKind::Managed(managed) = &self.server { Some(managed) } else { None }
    }

    pub fn version(&self) -> Version {
        match &self.server {
            ServerKind::Managed(managed) => managed.build.version,
            ServerKind::Existing { existing_side, .. } => existing_side.server.version,
        }
    }

    /// Whether both have the same rows and statistics.
    pub(super) fn shares_data_with(&self, other: &LoadedSide<'a>) -> bool {
        match (&self.server, &other.server) {
            (ServerKind::Managed(a), ServerKind::Managed(b)) => std::ptr::eq(a.template, b.template),
            (
                ServerKind::Existing { existing_side: a, .. },
                ServerKind::Existing { existing_side: b, .. },
            ) => {
                let [a, b] = [a, b].map(|existing_side| {
                    (
                        &existing_side.server.instance,
                        &existing_side.server.target().database,
                        &existing_side.schema,
                    )
                });
                a == b
            }
            _ => false,
        }
    }
}

impl<'a> ManagedSide<'a> {
    /// Its backends, the buffers that its data can fill, and the page cache that its data would take.
    pub(super) fn memory_wanted(&self, needs: &Needs) -> u64 {
        /// For what a round adds to the data.
        const ROOM_TO_GROW: u64 = 1 << 30;
        /// The buffers' headers are touched even if the buffers are not.
        const BYTES_PER_HEADER_BYTE: u64 = 32;
        let data = self.template.loaded.sizes.database_bytes + needs.table_bytes;
        let touched = data + ROOM_TO_GROW + self.shared_buffers_bytes / BYTES_PER_HEADER_BYTE;
        let buffers = if machine::has_huge_pages() { u64::MAX } else { touched };
        buffers.min(self.shared_buffers_bytes) + crate::server::backend_bytes(needs.connections) + data
    }

    /// In bytes. None if there is to be none.
    pub fn memory_limit(&self, limit: MemoryLimit, experiment: &Experiment) -> Result<Option<u64>> {
        /// So that a machine with little to spare can still soak.
        const LEAST_SPARE: u64 = 200_000_000;
        let spare = machine::available_memory()?.saturating_sub(self.shared_buffers_bytes).max(LEAST_SPARE);
        Ok(limit.bytes(experiment.memory_bytes, spare))
    }

    pub(super) fn data_fits_buffers(&self) -> bool {
        self.template.loaded.sizes.database_bytes < self.shared_buffers_bytes
    }

    /// Where its files lie matters even to a reader if they do not fit its buffers. A new copy
    /// for each round keeps that luck from lasting, unless copying would eat the budget.
    pub(super) fn wants_new_copies(&self, only_reading: bool) -> bool {
        const LARGEST_RENEWED: u64 = 2 << 30;
        let is_in_place = only_reading && self.template.is_read_in_place;
        !is_in_place
            && !self.data_fits_buffers()
            && self.template.loaded.sizes.database_bytes < LARGEST_RENEWED
    }
}
