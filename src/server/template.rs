//! Data that is loaded once, so that every measurement starts from the same state.

use super::cluster::{Folders, Hold};
use super::kept::{Claim, Kept, Label};
use super::load::{self, Recipe};
use super::{Cluster, Config, DATABASE, Restored, Server, Yard, setup};
use crate::builds::Build;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// From this size, copying takes longer than a round.
pub const LARGE_BYTES: u64 = 500_000_000;

pub struct Template<'a> {
    original: Cluster<'a>,
    /// Copies that were used and not changed.
    spares: Mutex<Vec<Folders>>,
    /// Copies that were changed, for work that does not mind.
    worn: Mutex<Vec<Folders>>,
    /// A reader who has the original has a clone of this.
    loan: Arc<()>,
    pub loaded: Loaded,
    /// Whether readers get the original, and no new copy for each round.
    pub is_read_in_place: bool,
    claim: Option<Claim>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loaded {
    pub can_prewarm: bool,
    pub sizes: Sizes,
    pub restored: Option<Restored>,
    /// A server that is ended at once comes back with them empty.
    pub has_unlogged_tables: bool,
}

/// Of the workload's database after loading. It is part of the store's format.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sizes {
    /// As the server counts it.
    pub database_bytes: u64,
    /// What it takes on the disk, after any compression. None on an existing server.
    pub disk_bytes: Option<u64>,
}

impl<'a> Template<'a> {
    /// `cluster` is fresh from initdb.
    pub fn load(cluster: Cluster<'a>, build: &Build, recipe: &Recipe) -> Result<Self> {
        let loaded = load::load(&cluster, build, recipe)?;
        Ok(Self::of(cluster, loaded, None, recipe.settle))
    }

    fn of(original: Cluster<'a>, loaded: Loaded, claim: Option<Claim>, is_settled: bool) -> Self {
        // Small data is better copied, since no side then keeps a lucky place on the disk.
        let is_worth_it = loaded.restored.is_some() || loaded.sizes.database_bytes >= LARGE_BYTES;
        let is_read_in_place = is_worth_it && is_settled && !loaded.has_unlogged_tables;
        Template {
            original,
            spares: Mutex::default(),
            worn: Mutex::default(),
            loan: Arc::default(),
            loaded,
            is_read_in_place,
            claim,
        }
    }

    /// What an earlier run kept as `id`, unless it is in use or no longer starts.
    pub fn reopen(
        yard: &'a Yard,
        id: &str,
        build: &Build,
        config: &Config,
        is_settled: bool,
    ) -> Result<Option<Self>> {
        let Some((claim, label)) = Kept::open(&yard.home)?.claim(id) else { return Ok(None) };
        let cluster = Cluster::kept(yard, &claim.data);
        // It has the last run's password, and may have been ended at once.
        let renew = || {
            let server = Server::start(&cluster, build, &config.clone().with([("autovacuum", "off")]))?;
            setup::restore_isolation(&server, &cluster, &mut server.administer(DATABASE)?)?;
            server.stop()
        };
        let starts = renew().is_ok();
        crate::host::interrupt::check()?;
        Ok(starts.then(|| Self::of(cluster, label.loaded, Some(claim), is_settled)))
    }

    /// Returns whether it could. Nothing may have been lent yet.
    pub fn keep(&mut self, id: &str, about: String, build: &Build) -> Result<bool> {
        let (yard, label) = (
            self.original.yard,
            Label { about, version: build.info.version.clone(), loaded: self.loaded.clone() },
        );
        self.claim = Kept::open(&yard.home)?.keep(
            id,
            self.original.folder(),
            &label,
            &yard.scratch.new_path("kept"),
        )?;
        if let Some(claim) = &self.claim {
            self.original = Cluster::kept(yard, &claim.data);
        }
        Ok(self.claim.is_some())
    }

    /// A copy in the state that loading left. It goes to whichever side asks first, so one that
    /// happens to lie well on the disk favours none for long. No server may be running on the original.
    pub fn lend(&self) -> Result<Cluster<'a>> {
        if let Some(folders) = locked(&self.spares).pop() {
            return Ok(Cluster::of(self.original.yard, folders));
        }
        let copy = self.original.copy()?;
        copy.flush()?;
        Ok(copy)
    }

    /// The original, if that is allowed and free. Clients of a server on it cannot write.
    pub fn lend_for(&self, only_reading: bool) -> Result<Cluster<'a>> {
        match only_reading && self.is_read_in_place && Arc::strong_count(&self.loan) == 1 {
            true => Ok(self.original.held(Hold::Borrowed { _loan: self.loan.clone() })),
            false => self.lend(),
        }
    }

    /// One that was changed, if there is any.
    pub fn lend_worn(&self) -> Option<Cluster<'a>> {
        Some(Cluster::of(self.original.yard, locked(&self.worn).pop()?))
    }

    /// Takes back a cluster that was shut down cleanly, with its data unchanged unless it is marked as worn.
    pub fn take_back(&self, cluster: Cluster<'a>) {
        if !cluster.is_borrowed() {
            locked(if cluster.folders.is_worn { &self.worn } else { &self.spares }).push(cluster.folders);
        }
    }

    /// For when a reader took a transaction id on the original, and so may have changed it in a way that was not foreseen.
    pub fn distrust(&self) {
        [&self.spares, &self.worn].into_iter().for_each(|copies| locked(copies).clear());
        self.claim.iter().for_each(Claim::disown);
    }
}

fn locked(copies: &Mutex<Vec<Folders>>) -> MutexGuard<'_, Vec<Folders>> {
    copies.lock().unwrap_or_else(PoisonError::into_inner)
}
