//! Data that is loaded once, so that every measurement starts from the same state.

use super::kept::{Claim, DataLabel, Kept};
use super::load::{self, Loaded, Recipe};
use super::setup;
use crate::experiment::DATABASE;
use crate::server::{Build, Cluster, Config, Folders, Hold, Server, ServerEnv};
use anyhow::Result;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// From this size, copying takes longer than a round.
pub const LARGE_BYTES: u64 = 500_000_000;

pub struct Template<'a> {
    original: Cluster<'a>,
    /// Copies that were used and not changed.
    spares: Mutex<Vec<Folders>>,
    /// Copies that were changed, for work that does not mind.
    modified: Mutex<Vec<Folders>>,
    /// A reader who has the original has a clone of this.
    loan: Arc<()>,
    pub loaded: Loaded,
    /// Whether readers get the original, and no new copy for each round.
    pub is_read_in_place: bool,
    claim: Option<Claim>,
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
            modified: Mutex::default(),
            loan: Arc::default(),
            loaded,
            is_read_in_place,
            claim,
        }
    }

    /// What an earlier run kept as `id`, unless it is in use or no longer starts.
    pub fn reopen(
        env: &'a ServerEnv,
        id: &str,
        build: &Build,
        config: &Config,
        is_settled: bool,
    ) -> Result<Option<Self>> {
        let Some((claim, label)) = Kept::open(&env.home)?.claim(id) else { return Ok(None) };
        let cluster = Cluster::kept(env, &claim.data);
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

    pub fn env(&self) -> &'a ServerEnv {
        self.original.env
    }

    /// Returns whether it could. Nothing may have been lent yet.
    pub fn keep(&mut self, id: &str, about: String, build: &Build) -> Result<bool> {
        let (env, label) = (
            self.original.env,
            DataLabel { about, version: build.info.version.clone(), loaded: self.loaded.clone() },
        );
        self.claim =
            Kept::open(&env.home)?.keep(id, self.original.folder(), &label, &env.scratch.new_path("kept"))?;
        if let Some(claim) = &self.claim {
            self.original = Cluster::kept(env, &claim.data);
        }
        Ok(self.claim.is_some())
    }

    /// A copy in the state that loading left. It goes to whichever side asks first, so one that
    /// happens to lie well on the disk favours none for long. No server may be running on the original.
    pub fn lend(&self) -> Result<Cluster<'a>> {
        if let Some(folders) = locked(&self.spares).pop() {
            return Ok(Cluster::of(self.original.env, folders));
        }
        self.copy(None)
    }

    fn copy(&self, used: Option<Cluster<'a>>) -> Result<Cluster<'a>> {
        let copy = self.original.copy(used)?;
        copy.flush()?;
        Ok(copy)
    }

    /// Takes back a copy in any state, whose server has ended, and makes it as loading left it.
    pub fn renew(&self, used: Cluster<'a>) -> Result<()> {
        // A server on the original could be changing its files.
        if Arc::strong_count(&self.loan) == 1 {
            self.take_back(self.copy(Some(used))?);
        }
        Ok(())
    }

    /// The original, if that is allowed and free. Clients of a server on it cannot write.
    pub fn lend_for(&self, only_reading: bool) -> Result<Cluster<'a>> {
        match only_reading && self.is_read_in_place && Arc::strong_count(&self.loan) == 1 {
            true => Ok(self.original.held(Hold::Borrowed { _loan: self.loan.clone() })),
            false => self.lend(),
        }
    }

    /// One that was changed, if there is any.
    pub fn lend_modified(&self) -> Option<Cluster<'a>> {
        Some(Cluster::of(self.original.env, locked(&self.modified).pop()?))
    }

    /// Takes back a cluster that was shut down cleanly, with its data unchanged unless it is marked as modified.
    pub fn take_back(&self, cluster: Cluster<'a>) {
        if !cluster.is_borrowed() {
            locked(if cluster.folders.is_modified { &self.modified } else { &self.spares })
                .push(cluster.folders);
        }
    }

    /// For when a reader took a transaction id on the original, and so may have changed it in a way that was not foreseen.
    pub fn distrust(&self) {
        [&self.spares, &self.modified].into_iter().for_each(|copies| locked(copies).clear());
        self.claim.iter().for_each(Claim::disown);
    }
}

fn locked(copies: &Mutex<Vec<Folders>>) -> MutexGuard<'_, Vec<Folders>> {
    copies.lock().unwrap_or_else(PoisonError::into_inner)
}
