//! The time and disk that an experiment will take, as far as they can be known without a server.

use super::{datasets, itinerary, on_own_servers};
use crate::experiment::insert_benchmark::Benchmark;
use crate::experiment::{Case, Experiment, Method, Side, Workload};
use crate::host::disk;
use crate::host::home::Home;
use crate::server::LARGE_BYTES;
use crate::stats::MIN_ROUNDS;
use crate::{observe, server, words};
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
const RESTORING_PER_SCALE: Duration = Duration::from_millis(25);
const RESTART_AND_WARM_UP: Duration = Duration::from_secs(1);
const COUNTING_DDL: Duration = Duration::from_secs(10);
const ONE_PROFILE: Duration = Duration::from_secs(10);

/// Room that is needed on one disk.
pub struct Room {
    pub folder: PathBuf,
    pub bytes: u64,
    pub clusters: usize,
}

/// For one case.
pub fn time_of(experiment: &Experiment, case: Case) -> Duration {
    let profiles = if experiment.method.profile { experiment.sides.len() as u32 } else { 0 };
    time_to_measure(experiment, case) + ONE_PROFILE * profiles
}

fn time_to_measure(experiment: &Experiment, case: Case) -> Duration {
    let (method, time) = (&experiment.method, case.point.time.filter(|_| case.workload.job.is_none()));
    if case.workload.is_a_query() {
        return experiment.budget_of_a_query();
    }
    if let Some(step) = case.workload.step {
        let round = step.benchmark.usual_time() * experiment.sides.len() as u32;
        let affordable = method.budget.map(|budget| budget.div_duration_f64(round).max(1.0) as usize);
        let rounds = method.rounds.or(affordable).unwrap_or(MIN_ROUNDS);
        return step.usual_time() * (experiment.sides.len() * rounds) as u32;
    }
    if case.workload.ddl.is_some() || case.workload.soak.is_some() {
        let each = time.unwrap_or(COUNTING_DDL) + RESTART_AND_WARM_UP;
        return each
            * (experiment.sides.len() * method.rounds.filter(|_| case.workload.soak.is_some()).unwrap_or(1))
                as u32;
    }
    let restoring = RESTORING_PER_SCALE * scale_at(experiment, case.point.scale);
    let round = (time.unwrap_or_default() + RESTART_AND_WARM_UP + restoring) * experiment.sides.len() as u32;
    if time.is_none() {
        // Only a job is sure to have its data restored. How long it runs cannot be known.
        let rounds = if case.workload.job.is_some() { method.rounds.unwrap_or(MIN_ROUNDS) } else { 0 };
        return method.budget.unwrap_or(Method::DEFAULT_BUDGET.max(round * rounds as u32));
    }
    match (method.rounds, method.budget) {
        (Some(rounds), _) => round * rounds as u32,
        (None, Some(budget)) => budget.max(round),
        (None, None) => Method::DEFAULT_BUDGET.max(round * MIN_ROUNDS as u32),
    }
}

/// For pgbench's tables. What setup files add cannot be known.
pub fn time_to_load(experiment: &Experiment) -> Duration {
    let loads = |leg: &itinerary::Leg| {
        let at = experiment.at(leg.stops[0].point);
        (RESTART_AND_WARM_UP + LOADING_PER_SCALE * scale_at(&at, None)) * loaders(&at).len() as u32
    };
    itinerary::of(experiment).iter().map(loads).sum()
}

fn scale_at(experiment: &Experiment, scale: Option<u32>) -> u32 {
    experiment.tables.as_ref().map_or(0, |tables| scale.unwrap_or(tables.scale))
}

fn loaders(experiment: &Experiment) -> Vec<usize> {
    let sides = &experiment.sides;
    datasets::group(experiment, |a, b| sides[a].is_built_like(&sides[b])).0
}

/// The least, and the likely, for one side. What setup files add cannot be known.
pub fn database_bytes(experiment: &Experiment) -> [u64; 2] {
    let dump = experiment.dump.as_ref().map_or([0; 2], |dump| [dump.bytes / 2, dump.likely_bytes()]);
    dump.map(|bytes| bytes + server::bytes_at_scale(scale_at(experiment, None)))
}

/// At the largest scale: each template and the working copies, for a database of `bytes`.
pub fn room(experiment: &Experiment, bytes: u64, home: &Home) -> Result<Vec<Room>> {
    let (own, scale) = (on_own_servers(experiment), scale_at(experiment, None));
    let (templates, is_read_in_place) =
        (loaders(&own), !own.no_settle && (own.dump.is_some() || bytes >= LARGE_BYTES));
    let clusters = copies(&own, &templates, |_| is_read_in_place).into_iter().chain(templates);
    let mut room = on_each_disk(&own, clusters, |_| bytes, &home.scratch()?)?;
    room.iter_mut().take(1).for_each(|room| room.bytes += ROOM_FOR_WAL.min(u64::from(scale) * 30_000_000));
    // One side at a time has the benchmark's tables, on whichever disk.
    let growth = own
        .sides
        .iter()
        .filter_map(|side| Some(bytes_of_benchmark(&own, side, own.insert_benchmark()?)))
        .max();
    room.iter_mut().for_each(|room| room.bytes += growth.unwrap_or(0));
    Ok(room)
}

fn bytes_of_benchmark(experiment: &Experiment, side: &Side, benchmark: Benchmark) -> u64 {
    const MEGABYTE: f64 = 1_048_576.0;
    let chosen = experiment.settings_of(side).values.remove("max_wal_size").unwrap_or("1GB".to_owned());
    let unit = if chosen.ends_with('B') { 1.0 } else { MEGABYTE };
    let most_wal = observe::settings::amount(&chosen).map_or(u64::MAX, |amount| (amount * unit) as u64);
    benchmark.table_bytes() + benchmark.wal_bytes().min(most_wal)
}

/// The sides that have a working copy at the same time. Those that never take turns pass theirs on.
pub fn copies(own: &Experiment, loaders: &[usize], is_read_in_place: impl Fn(usize) -> bool) -> Vec<usize> {
    let sides = if own.runs_one_at_a_time() { loaders.to_vec() } else { (0..own.sides.len()).collect() };
    let reads = |workload: &&Workload| own.seems_to_read(workload);
    let of_readers =
        sides.iter().copied().filter(|side| !(loaders.contains(side) && is_read_in_place(*side)));
    match own.workloads.iter().partition::<Vec<_>, _>(reads) {
        (_, writers) if writers.is_empty() => of_readers.collect(),
        // Writing queries keep their worn copies to themselves.
        (readers, writers) if !readers.is_empty() && writers.iter().any(|it| it.is_a_query()) => {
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
) -> Result<Vec<Room>> {
    let mut disks: BTreeMap<u64, Room> = BTreeMap::new();
    for (side, database) in sides.into_iter().map(|side| (&own.sides[side], database_bytes(side))) {
        let data = side.storage.data_dir.as_deref().unwrap_or(scratch);
        let shares = match &side.storage.tablespace {
            Some(space) => vec![(data, EMPTY_CLUSTER_BYTES), (space.folder.as_path(), database)],
            None => vec![(data, EMPTY_CLUSTER_BYTES + database)],
        };
        for (folder, bytes) in shares {
            let folder = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
            let room = disks.entry(folder.metadata()?.dev()).or_insert(Room {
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

impl Room {
    pub fn require(&self, what: &str) -> Result<()> {
        disk::require_free(
            &self.folder,
            self.bytes,
            &format!("{} {what}", words::count(self.clusters, "cluster")),
        )
    }
}
