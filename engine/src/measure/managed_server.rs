//! One of our servers from start to stop, on a copy of its data.

use super::case::PreparedCase;
use super::loaded_side::{LoadedSide, ManagedSide};
use super::needs::{DataUse, Grouping};
use super::sampling::SharedConnection;
use crate::driver::Clients;
use crate::experiment::{DATABASE, Placement};
use crate::host::child;
use crate::host::clock::SideClock;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::resources::Census;
use crate::observe::{settings, vacuum};
use crate::server::{Cluster, Config, Server, prewarm};
use crate::store::{Activity, Leftover, Vacuumer, Waits};
use crate::wire::Connection;
use anyhow::{Result, bail, ensure};
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// Beyond this, preparing every backend would take longer than the round.
pub const MOST_CLIENTS_MAPPED: usize = 128;

/// The fields are in the order in which they must be dropped.
pub struct ManagedServer<'a> {
    pub admin: SharedConnection,
    /// Of `admin`.
    pub backend: Pid,
    pub server: Server<'a>,
    cluster: Cluster<'a>,
    managed: &'a ManagedSide<'a>,
    at_start: Writes,
    altered_at_start: String,
    /// The statistics views when no client was last connected. None if they are not kept, or not wanted.
    activity: Option<Activity>,
    keeps_counts: bool,
    /// Some statement of the workload has vacuumed a table.
    has_vacuumed: bool,
    log_read: u64,
    /// The data may be changed without a transaction, as by VACUUM.
    changes_unseen: bool,
    may_be_modified: bool,
    /// Whether the copy has to be made again.
    is_spent: bool,
    /// Its place on the disk matters, so none of its files may serve again.
    wants_another_place: bool,
    pub waited_for_statistics: Duration,
}

impl<'a> ManagedServer<'a> {
    pub fn begin(
        case: &PreparedCase,
        managed: &'a ManagedSide<'a>,
        cluster: Cluster<'a>,
        clock: &SideClock,
    ) -> Result<Self> {
        let mut config =
            Config { layout: case.layout, read_only: case.is_read_only(), ..managed.config.clone() };
        config.clock = case.stops_clocks.then(|| clock.clone());
        if let Some(Placement::Pinned { servers, .. }) = &case.experiment.method.placement {
            config.cpus = Some(servers.clone());
        }
        config = config.with(case.needs.settings.iter().copied().filter(|(name, _)| {
            !managed.in_effect.contains_key(*name) && managed.build.version.has_setting(name)
        }));
        // It could give the template's own data other statistics.
        config = config.with(cluster.is_borrowed().then_some(("autovacuum", "off")));
        let server = Server::start(&cluster, managed.build, &config)?;
        let mut admin = server.administer(DATABASE)?;
        require_settings(managed, &cluster, &mut admin, "after this start")?;
        let (version, keeps_counts) =
            (managed.build.version, admin.query_row("SHOW track_counts")?.get::<String>(0)? == "on");
        // Our own reading must neither show in the statistics nor be compiled.
        admin.query(if version.has_jit() {
            "SET track_counts = off; SET jit = off"
        } else {
            "SET track_counts = off"
        })?;
        Waits::prepare(&mut admin, version, None)?;
        let is_counted = keeps_counts
            && !case.experiment.method.for_search
            && case.needs.grouping != Grouping::SharedRounds;
        let wants_another_place = managed.wants_new_copies(case.only_reads());
        Ok(ManagedServer {
            at_start: Writes::read(&mut admin, version)?,
            altered_at_start: cluster.altered_settings(),
            activity: is_counted.then(|| Activity::at_start(&mut admin, version)).transpose()?,
            keeps_counts,
            has_vacuumed: false,
            log_read: 0,
            waited_for_statistics: Duration::ZERO,
            backend: Pid::from_raw(admin.backend_pid()),
            admin: SharedConnection::new(admin),
            server,
            cluster,
            managed,
            changes_unseen: false,
            may_be_modified: case.takes_modified_data(managed),
            is_spent: case.experiment.no_settle || wants_another_place,
            wants_another_place,
        })
    }

    /// As a new connection sees them.
    pub fn require_settings(&mut self, when: &str) -> Result<()> {
        require_settings(self.managed, &self.cluster, &mut self.server.administer(DATABASE)?, when)
    }

    pub fn expect(&mut self, data: DataUse) {
        self.changes_unseen |= data == DataUse::Changes;
        self.is_spent |= data == DataUse::Spends;
    }

    pub fn fill_buffers(&mut self, case: &PreparedCase) -> Result<()> {
        if can_all_prewarm(case) { prewarm::fill_buffers(&mut self.admin.lock()) } else { Ok(()) }
    }

    pub fn map_buffers(&mut self, case: &PreparedCase, clients: &mut Clients) -> Result<()> {
        let all_fit =
            case.sides.iter().all(|side| side.managed().is_some_and(ManagedSide::data_fits_buffers));
        // Reading unsettled rows would tidy them.
        if can_all_prewarm(case)
            && all_fit
            && !case.experiment.no_settle
            && case.load.clients <= MOST_CLIENTS_MAPPED
        {
            prewarm::map_buffers(&mut self.admin.lock(), clients.connections(), self.managed.build.version)?;
        }
        Ok(())
    }

    /// Restarts with the files evicted, and returns the share of test reads that reached a device too.
    ///
    /// The copy is then spent: it would be cold for whoever got it next, and its place on the disk is luck.
    pub fn restart_cold(self, case: &PreparedCase, clock: &SideClock) -> Result<(Self, f64)> {
        drop(self.admin);
        self.server.stop()?;
        let share = self.cluster.evict()?;
        Ok((
            ManagedServer {
                is_spent: true,
                wants_another_place: true,
                ..ManagedServer::begin(case, self.managed, self.cluster, clock)?
            },
            share,
        ))
    }

    pub fn writes(&mut self) -> Result<Writes> {
        Writes::read(&mut self.admin.lock(), self.managed.build.version)
    }

    pub fn has_written(&mut self) -> Result<bool> {
        Ok(self.writes()?.since(self.at_start).transactions > 0)
    }

    pub fn census(&mut self) -> Result<Census> {
        Census::take(self.server.pid(), self.backend)
    }

    /// Since the start, or the last call. The clients must have left.
    pub fn take_activity(&mut self) -> Result<Option<Activity>> {
        let Some(earlier) = self.activity else { return Ok(None) };
        let began = Instant::now();
        self.activity = Activity::once_clients_left(&mut self.admin.lock(), self.managed.build.version)?;
        self.waited_for_statistics += began.elapsed();
        let since = self.activity.map(|now| now.since(earlier));
        self.has_vacuumed |= since.is_some_and(|since| since.vacuums > 0);
        Ok(since)
    }

    /// For a query that is next. Before 15, reading the statistics takes longer than measuring it.
    pub fn count_activity(&mut self, is_wanted: bool) -> Result<()> {
        let read = || Activity::once_clients_left(&mut self.admin.lock(), self.managed.build.version);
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
        let (mut admin, version) = (self.admin.lock(), self.managed.build.version);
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
        Waits::prepare(&mut admin, self.managed.build.version, Some(backends))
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
            vacuum::suspects(&mut admin, self.managed.build.version)?
        } else {
            Vec::new()
        };
        self.is_spent |= !suspects.is_empty();
        vacuum::probe(&mut admin, suspects, Vacuumer::Workload)
    }

    pub fn note_changes(&mut self) -> Result<()> {
        let written = self.writes()?.since(self.at_start);
        if self.cluster.is_borrowed() && written.transactions > 0 {
            self.managed.template.distrust();
        }
        if written.transactions > 0 {
            self.cluster.mark_as_modified();
        }
        self.is_spent |= (written.transactions > 0 && !self.may_be_modified)
            || (self.changes_unseen && written.wal_bytes > 0)
            || self.cluster.altered_settings() != self.altered_at_start;
        Ok(())
    }

    /// Stops the server, and has the copy ready for another.
    pub fn end(self) -> Result<()> {
        drop(self.admin);
        let template = self.managed.template;
        if !self.is_spent || self.cluster.is_borrowed() {
            return self.server.stop().map(|()| template.take_back(self.cluster));
        }
        drop(self.server);
        if self.wants_another_place { Ok(()) } else { template.renew(self.cluster) }
    }
}

fn require_settings(
    managed: &ManagedSide,
    cluster: &Cluster,
    session: &mut Connection,
    when: &str,
) -> Result<()> {
    let found = settings::values_of(managed.in_effect.keys(), session)?;
    let is_ours = |name: &str| name == "autovacuum" && cluster.is_borrowed();
    match managed.in_effect.iter().find(|(name, value)| found.get(*name) != Some(value) && !is_ours(name)) {
        Some((name, wanted)) => bail!(
            "{when} {name} is {}, and it was {wanted}",
            found.get(name).map_or("unknown", String::as_str)
        ),
        None => Ok(()),
    }
}

/// All of our servers are warmed or none: otherwise they would not start alike.
fn can_all_prewarm(case: &PreparedCase) -> bool {
    case.sides.iter().filter_map(LoadedSide::managed).all(|side| side.template.loaded.can_prewarm)
}
