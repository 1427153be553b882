//! One of our servers from start to stop, on a copy of its data.

use super::watch::Shared;
use super::{Own, Trial};
use crate::driver::Clients;
use crate::experiment::{Job, Placement};
use crate::host::child;
use crate::observe::activity::Activity;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::resources::Census;
use crate::observe::settings;
use crate::observe::vacuum::{self, Leftover, Vacuumer};
use crate::observe::waits::Waits;
use crate::server::{self, Cluster, Config, DATABASE, Server};
use crate::wire::Connection;
use anyhow::{Result, bail, ensure};
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// Beyond this, preparing every backend would take longer than the round.
const MOST_CLIENTS_MAPPED: usize = 128;

/// The fields are in the order in which they must be dropped.
pub struct Tenure<'a> {
    pub admin: Shared,
    /// Of `admin`.
    pub backend: Pid,
    pub server: Server<'a>,
    cluster: Cluster<'a>,
    own: &'a Own<'a>,
    at_start: Writes,
    altered_at_start: String,
    /// The statistics views when no client was last connected. None if they are not kept, or not wanted.
    activity: Option<Activity>,
    keeps_counts: bool,
    /// Some statement of the workload has vacuumed a table.
    has_vacuumed: bool,
    log_read: u64,
    /// A job may change the data without a transaction, as VACUUM does.
    has_job: bool,
    may_wear: bool,
    /// Whether the copy is to be thrown away.
    is_spent: bool,
}

impl<'a> Tenure<'a> {
    pub fn begin(trial: &Trial, own: &'a Own<'a>, cluster: Cluster<'a>) -> Result<Self> {
        // A query is taken to read until it is caught writing.
        let read_only = trial.workload.is_a_query() && trial.only_reads();
        let mut config = Config { layout: trial.layout, read_only, ..own.config.clone() };
        if let Some(Placement::Pinned { servers, .. }) = &trial.experiment.method.placement {
            config.cpus = Some(servers.clone());
        }
        // What DDL adds is counted without vacuums, and need not be durable.
        let for_ddl = ["autovacuum", "fsync"].into_iter().filter(|_| trial.workload.ddl.is_some());
        config =
            config.with(for_ddl.filter(|name| !own.in_effect.contains_key(*name)).map(|name| (name, "off")));
        // It could give the template's own data other statistics.
        config = config.with(cluster.is_borrowed().then_some(("autovacuum", "off")));
        let server = Server::start(&cluster, own.build, &config)?;
        let mut admin = server.administer(DATABASE)?;
        require_settings(own, &cluster, &mut admin, "after this start")?;
        let (version, keeps_counts) =
            (own.build.version, admin.query_row("SHOW track_counts")?.get::<String>(0)? == "on");
        // Our own reading must neither show in the statistics nor be compiled.
        admin.query(if version.has_jit() {
            "SET track_counts = off; SET jit = off"
        } else {
            "SET track_counts = off"
        })?;
        Waits::prepare(&mut admin, version, None)?;
        let is_counted = keeps_counts && !trial.experiment.method.hasty && !trial.workload.is_a_query();
        Ok(Tenure {
            at_start: Writes::read(&mut admin, version)?,
            altered_at_start: cluster.altered_settings(),
            activity: is_counted.then(|| Activity::at_start(&mut admin, version)).transpose()?,
            keeps_counts,
            has_vacuumed: false,
            log_read: 0,
            backend: Pid::from_raw(admin.backend_pid()),
            admin: Shared::new(admin),
            server,
            cluster,
            own,
            has_job: false,
            may_wear: own.may_wear(trial),
            // After a soak, a clean shutdown could take long.
            is_spent: trial.experiment.no_settle
                || trial.workload.soak.is_some()
                || own.is_worth_renewing(trial.only_reads()),
        })
    }

    /// As a new connection sees them.
    pub fn require_settings(&mut self, when: &str) -> Result<()> {
        require_settings(self.own, &self.cluster, &mut self.server.administer(DATABASE)?, when)
    }

    pub fn expect_job(&mut self, job: &Job) {
        self.has_job = true;
        self.is_spent |= job.fresh;
    }

    /// All of our servers are warmed or none: otherwise they would not start alike.
    pub fn warm(&mut self, trial: &Trial, clients: Option<&mut Clients>) -> Result<()> {
        let ours = || trial.contenders.iter().map(|contender| contender.own());
        if !ours().flatten().all(|own| own.template.loaded.can_prewarm) {
            return Ok(());
        }
        server::fill_buffers(&mut self.admin.lock())?;
        // Reading unsettled rows would tidy them.
        let all_fit = ours().all(|own| own.is_some_and(Own::data_fits_buffers));
        match clients {
            Some(clients)
                if all_fit && !trial.experiment.no_settle && trial.load.clients <= MOST_CLIENTS_MAPPED =>
            {
                server::map_buffers(&mut self.admin.lock(), clients.connections(), self.own.build.version)
            }
            _ => Ok(()),
        }
    }

    /// Restarts with the files evicted, and returns the share of test reads that reached a device too.
    ///
    /// The copy is then spent: it would be cold for whoever got it next, and its place on the disk is luck.
    pub fn chill(self, trial: &Trial) -> Result<(Self, f64)> {
        drop(self.admin);
        self.server.stop()?;
        let share = self.cluster.evict()?;
        Ok((Tenure { is_spent: true, ..Tenure::begin(trial, self.own, self.cluster)? }, share))
    }

    pub fn writes(&mut self) -> Result<Writes> {
        Writes::read(&mut self.admin.lock(), self.own.build.version)
    }

    pub fn census(&mut self) -> Result<Census> {
        Census::take(self.server.pid(), self.backend)
    }

    /// Since the start, or the last call. The clients must have left.
    pub fn take_activity(&mut self) -> Result<Option<Activity>> {
        let Some(earlier) = self.activity else { return Ok(None) };
        self.activity = Activity::once_clients_left(&mut self.admin.lock(), self.own.build.version)?;
        let since = self.activity.map(|now| now.since(earlier));
        self.has_vacuumed |= since.is_some_and(|since| since.vacuums > 0);
        Ok(since)
    }

    /// For a query that is next. Before 15, reading the statistics takes longer than measuring it.
    pub fn count_activity(&mut self, is_wanted: bool) -> Result<()> {
        let read = || Activity::once_clients_left(&mut self.admin.lock(), self.own.build.version);
        self.activity = (is_wanted && self.keeps_counts).then(read).transpose()?.flatten();
        Ok(())
    }

    /// Since the start, or the last call.
    pub fn take_log(&mut self) -> Result<String> {
        self.server.log.read_on(&mut self.log_read)
    }

    /// Writes every dirty page, so that the statistics tell how many there were.
    pub fn flush(&mut self) -> Result<()> {
        let before = self.writes()?;
        // The checkpointer answers before it reports, so it takes a second one to be sure of the first's figures.
        self.admin.lock().query("CHECKPOINT; CHECKPOINT")?;
        // They are not the workload's.
        self.at_start.wal_bytes += self.writes()?.since(before).wal_bytes;
        self.activity.iter_mut().for_each(|earlier| earlier.checkpoints += 2);
        Ok(())
    }

    /// Returns once the statistics have it too, so that it is not billed to what comes next.
    pub fn checkpoint(&mut self) -> Result<()> {
        const PATIENCE: Duration = Duration::from_secs(2);
        let (mut admin, version) = (self.admin.lock(), self.own.build.version);
        let before = Upkeep::read(&mut admin, version)?.checkpoints;
        admin.query("CHECKPOINT")?;
        let done = Instant::now();
        while Upkeep::read(&mut admin, version)?.checkpoints == before && done.elapsed() < PATIENCE {
            child::pause_since(done);
        }
        Ok(())
    }

    /// From now on, the waits of other backends are not sampled.
    pub fn watch_only(&mut self, backends: &[i32]) -> Result<()> {
        let mut admin = self.admin.lock();
        admin.query("DEALLOCATE ALL")?;
        Waits::prepare(&mut admin, self.own.build.version, Some(backends))
    }

    /// The bytes of the database, and of the whole cluster.
    pub fn sizes(&mut self) -> Result<(u64, u64)> {
        let database = self.admin.lock().query_row("SELECT pg_database_size(current_database())")?.get(0)?;
        Ok((database, self.cluster.bytes()))
    }

    /// No round may get the new statistics, so the copy is then spent.
    pub fn analyse(&mut self) -> Result<()> {
        ensure!(!self.cluster.is_borrowed(), "the loaded data itself must not be analysed");
        self.is_spent = true;
        Ok(self.server.administer(DATABASE)?.query("ANALYZE").map(drop)?)
    }

    /// What the workload's VACUUMs left in the indexes. Nothing may be measured after it.
    pub fn leftovers(&mut self) -> Result<Vec<Leftover>> {
        let mut admin = self.admin.lock();
        let suspects = if self.has_vacuumed {
            vacuum::suspects(&mut admin, self.own.build.version)?
        } else {
            Vec::new()
        };
        self.is_spent |= !suspects.is_empty();
        vacuum::probe(&mut admin, suspects, Vacuumer::Workload)
    }

    pub fn note_changes(&mut self) -> Result<()> {
        let written = self.writes()?.since(self.at_start);
        if self.cluster.is_borrowed() && written.transactions > 0 {
            self.own.template.distrust();
        }
        if written.transactions > 0 {
            self.cluster.mark_as_worn();
        }
        self.is_spent |= (written.transactions > 0 && !self.may_wear)
            || (self.has_job && written.wal_bytes > 0)
            || self.cluster.altered_settings() != self.altered_at_start;
        Ok(())
    }

    /// If the copy can serve again, asks the server to stop and returns the rest of the work.
    pub fn begin_ending(mut self) -> Option<impl FnOnce() -> Result<()> + 'a> {
        if self.is_spent && !self.cluster.is_borrowed() {
            return None;
        }
        drop(self.admin);
        self.server.begin_stopping();
        Some(move || self.server.stop().map(|()| self.own.template.take_back(self.cluster)))
    }
}

fn require_settings(own: &Own, cluster: &Cluster, session: &mut Connection, when: &str) -> Result<()> {
    let found = settings::values_of(own.in_effect.keys(), session)?;
    let is_ours = |name: &str| name == "autovacuum" && cluster.is_borrowed();
    match own.in_effect.iter().find(|(name, value)| found.get(*name) != Some(value) && !is_ours(name)) {
        Some((name, wanted)) => bail!(
            "{when} {name} is {}, and it was {wanted}",
            found.get(name).map_or("unknown", String::as_str)
        ),
        None => Ok(()),
    }
}
