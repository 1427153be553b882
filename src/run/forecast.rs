//! The time and disk that an experiment will take, as far as they can be known without a server.

use super::context::on_own_servers;
use super::itinerary;
use crate::data::{self, DataSource, LARGE_BYTES, sharing};
use crate::experiment::{Case, Experiment, Side, Workload};
use crate::host::home::Home;
use crate::host::{disk, machine};
use crate::measure::planning::RESTART_AND_WARM_UP;
use crate::measure::{DataUse, Needs};
use crate::{words, workload};
use anyhow::Result;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A cluster fresh from initdb, with its first WAL.
const EMPTY_CLUSTER_BYTES: u64 = 60_000_000;
/// What a writing workload adds with the default max_wal_size, in the seconds that a round lasts.
const ROOM_FOR_WAL: u64 = 300_000_000;
/// As on the 2-core machine of docs/measurements.md.
const LOADING_PER_SCALE: Duration = Duration::from_millis(130);
const ONE_PROFILE: Duration = Duration::from_secs(10);

/// Room that is needed on one disk.
pub struct DiskNeed {
    pub folder: PathBuf,
    pub bytes: u64,
    pub clusters: usize,
}

/// For one case.
pub fn time_of(experiment: &Experiment, case: Case) -> Duration {
    let profiles = if experiment.method.profile { experiment.sides.len() as u32 } else { 0 };
    workload::runner(case.workload).forecast(experiment, case) + ONE_PROFILE * profiles
}

/// For pgbench's tables. What setup files add cannot be known.
pub fn time_to_load(experiment: &Experiment) -> Duration {
    let loads = |data_group: &itinerary::DataGroup| {
        let at = experiment.at(data_group.by_settings[0].point);
        (RESTART_AND_WARM_UP + LOADING_PER_SCALE * scale_at(&at)) * loaders(&at).len() as u32
    };
    itinerary::of(experiment).iter().map(loads).sum()
}

/// Of pgbench's tables that would be as large as the built-in data.
fn scale_at(experiment: &Experiment) -> u32 {
    let of_suite =
        experiment.suite.iter().map(|suite| DataSource::Suite(suite).bytes()[0] / data::bytes_at_scale(1));
    experiment.tables.as_ref().map_or(0, |tables| tables.scale) + of_suite.sum::<u64>() as u32
}

fn loaders(experiment: &Experiment) -> Vec<usize> {
    let sides = &experiment.sides;
    sharing::group(experiment, |a, b| sides[a].is_built_like(&sides[b])).0
}

/// The least, and the likely, for one side. What setup files add cannot be known.
pub fn database_bytes(experiment: &Experiment) -> [u64; 2] {
    let sources = experiment.sides.iter().take(1).flat_map(|side| DataSource::all_of(experiment, side));
    sources.map(DataSource::bytes).fold([0; 2], |[least, likely], more| [least + more[0], likely + more[1]])
}

/// At the largest scale: each template and the working copies, for a database of `bytes`.
pub fn room(experiment: &Experiment, bytes: u64, home: &Home) -> Result<Vec<DiskNeed>> {
    let (own, scale) = (on_own_servers(experiment), scale_at(experiment));
    let (templates, is_read_in_place) =
        (loaders(&own), !own.no_settle && (own.dump.is_some() || bytes >= LARGE_BYTES));
    let clusters = copies(&own, &templates, |_| is_read_in_place).into_iter().chain(templates);
    let mut room = on_each_disk(&own, clusters, |_| bytes, &home.scratch()?)?;
    room.iter_mut().take(1).for_each(|room| room.bytes += ROOM_FOR_WAL.min(u64::from(scale) * 30_000_000));
    // The sides that run together have the tables that a workload makes, on whichever disk.
    let growth = own.cases().flat_map(|case| own.sides.iter().map(move |side| (case, side)));
    let growth = growth.map(|(case, side)| bytes_added(&own, side, own.needs(case))).max();
    let fits = growth.unwrap_or(0) * own.sides.len() as u64 <= machine::dirty_bytes_held_back()?;
    let together = if fits || own.method.schedule.is_some() { own.most_running_together() as u64 } else { 1 };
    room.iter_mut().for_each(|room| room.bytes += growth.unwrap_or(0) * together);
    Ok(room)
}

pub fn bytes_added(experiment: &Experiment, side: &Side, needs: Needs) -> u64 {
    const MEGABYTE: f64 = 1_048_576.0;
    let chosen = experiment.settings_of(side).values.remove("max_wal_size").unwrap_or("1GB".to_owned());
    let unit = if chosen.ends_with('B') { 1.0 } else { MEGABYTE };
    let most_wal =
        crate::experiment::Setting::amount(&chosen).map_or(u64::MAX, |amount| (amount * unit) as u64);
    needs.table_bytes + needs.wal_bytes.min(most_wal)
}

/// The sides that have a working copy at the same time. Those that never take turns pass theirs on.
pub fn copies(own: &Experiment, loaders: &[usize], is_read_in_place: impl Fn(usize) -> bool) -> Vec<usize> {
    let sides =
        if own.most_running_together() == 1 { loaders.to_vec() } else { (0..own.sides.len()).collect() };
    let reads = |workload: &&Workload| own.seems_to_read(workload);
    let of_readers =
        sides.iter().copied().filter(|side| !(loaders.contains(side) && is_read_in_place(*side)));
    match own.workloads.iter().partition::<Vec<_>, _>(reads) {
        (_, writers) if writers.is_empty() => of_readers.collect(),
        // Writing queries keep their modified copies to themselves.
        (readers, writers)
            if !readers.is_empty()
                && writers.iter().any(|it| own.needs_of(it).data == DataUse::RolledBack) =>
        {
            of_readers.chain(sides.iter().copied()).collect()
        }
        _ => sides,
    }
}

/// For a cluster of each of `sides`, given the size of a side's database.
pub fn on_each_disk(
    own: &Experiment,
    sides: impl IntoIterator<Item = usize>,
    database_bytes: impl Fn(usize) -> u64,
    scratch: &Path,
) -> Result<Vec<DiskNeed>> {
    let mut disks: BTreeMap<u64, DiskNeed> = BTreeMap::new();
    for (side, database) in sides.into_iter().map(|side| (&own.sides[side], database_bytes(side))) {
        let data = side.storage.data_dir.as_deref().unwrap_or(scratch);
        let shares = match &side.storage.tablespace {
            Some(space) => vec![(data, EMPTY_CLUSTER_BYTES), (space.folder.as_path(), database)],
            None => vec![(data, EMPTY_CLUSTER_BYTES + database)],
        };
        for (folder, bytes) in shares {
            let folder = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
            let room = disks.entry(folder.metadata()?.dev()).or_insert(DiskNeed {
                folder: folder.into(),
                bytes: 0,
                clusters: 0,
            });
            room.clusters += 1;
            // There, copies share their blocks and data may shrink tenfold. One plain copy must fit.
            room.bytes = if disk::may_compress(folder)? { room.bytes.max(bytes) } else { room.bytes + bytes };
        }
    }
    Ok(disks.into_values().collect())
}

impl DiskNeed {
    pub fn require(&self, what: &str) -> Result<()> {
        disk::require_free(
            &self.folder,
            self.bytes,
            &format!("{} {what}", words::count(self.clusters, "cluster")),
        )
    }
}
