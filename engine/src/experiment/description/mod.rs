//! An experiment as the user describes it, with flags or in a TOML file. Both become a `Description`,
//! and only that becomes an `Experiment`, so a file can say whatever flags can.
//!
//! The comments on the fields are also the JSON Schema's.

pub use forms::{List, SideEntry, Sweep, Written};
pub(super) use write::LEFT_OUT;
pub use write::{name_apart, pinned};

use super::protocol::Protocol;
use super::soak::MemoryLimit;
use super::values::{
    BackgroundClients, Count, Layouts, Milliseconds, Percentage, PlacementOrAuto, Rate, Rounds, Rows,
    RowsPerPage, Scale, ScheduleOrAuto, Time, Timeout,
};
use super::{Driver, InitSteps, Published, Storage};
use crate::bad_input;
use crate::experiment::insert_benchmark::{DeleteShape, IndexCleanup, Preset};
use crate::experiment::values::{Pause, WholeSeconds};
use forms::{One, Several, Values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

mod forms;
pub mod points;
mod read;
mod resolve;
mod sides;
mod write;

/// A pgversus experiment.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Experiment")]
pub struct Description {
    /// The report's heading.
    pub title: Option<String>,
    /// A paragraph on what is asked, and why.
    pub about: Option<String>,
    /// Each is a side as on the command line, or a table. The first is the baseline.
    pub sides: Option<List<SideEntry>>,

    /// Each is a case: a number, a percentage of the CPUs, or "2x" for two for each thread.
    pub clients: Several<Count>,
    /// The driver's threads: one value, or one for each of `clients`.
    pub threads: Several<Count>,
    /// Of pgbench's tables, or of a suite's. Each is a case.
    pub scale: Several<Scale>,
    /// pgbench's steps for making its tables, such as "dtgvp".
    pub init_steps: One<InitSteps>,
    /// "simple", "extended" or "prepared".
    pub protocol: One<Protocol>,
    /// A fixed number of operations a second.
    pub rate: One<Rate>,
    /// In milliseconds. Slower operations count as late.
    pub latency_limit: One<Milliseconds>,
    /// Make a new connection for each operation.
    pub connect: Option<bool>,
    /// For an operation that loses a race; 0 is no limit.
    pub max_tries: Option<u32>,
    /// Show each command's mean latency.
    pub report_per_command: Option<bool>,
    /// Cancel a statement that runs for this long; 0 never does.
    pub timeout: One<Timeout>,
    /// A script that runs on each side beside the workload, and is not measured.
    pub background: Option<String>,
    /// Its clients.
    pub background_clients: One<BackgroundClients>,
    /// Its operations a second. Without it, they run as fast as they can.
    pub background_rate: One<Rate>,
    /// Run all workloads back to back on the same data.
    pub sequence: Option<bool>,
    /// A script that runs, untimed, before each run of a job.
    pub before_each: Option<String>,
    /// Restore the data for each run of a job.
    pub fresh: Option<bool>,
    /// Restart the server and evict its files from the page cache for each run of a job.
    pub cold: Option<bool>,

    /// Watch the scripts and jobs over time, one side after the other.
    pub soak: Option<bool>,
    /// For a soaking server's private memory: an amount, a percentage of the machine's, "auto" or "off".
    pub memory_limit: One<MemoryLimit>,
    /// In a soak, being held up for this long is a stall.
    pub stall_time: One<Time>,
    /// The numbers of runs to which the cost of `ddl` is projected.
    pub times: Several<Rows>,
    /// For that projection, in place of what is measured.
    pub rows_per_page: One<RowsPerPage>,

    /// Configuration files for every side.
    pub conf: Option<List<String>>,
    /// Leave out the settings that a side's version does not know.
    pub skip_unknown_settings: Option<bool>,
    /// Extensions for every side: a folder, "git:REPO#REF", or a package of conda-forge.
    pub extension: Option<List<String>>,
    /// A dump from pg_dump or pg_dumpall, in any format, which each side restores; or a base backup, which newer
    /// sides get through pg_upgrade.
    pub restore: Option<String>,
    /// A file that psql runs on the copy of a base backup, before pg_upgrade.
    pub before_upgrade: Option<String>,
    /// What `pg_dumpall -g` wrote: the attributes, memberships and settings of the dump's roles.
    pub globals: Option<String>,
    /// The database to restore, where the dump holds several.
    pub database: Option<String>,
    /// The restored database's locale, in place of the one that the dump names.
    pub locale: Option<String>,
    /// The role that the workload runs as, so that its privileges, row security and settings apply.
    pub role: Option<String>,
    /// Load the data afresh, and do not keep it for later runs.
    pub no_keep: Option<bool>,
    /// Files that each side's psql runs before measuring.
    pub setup: Option<List<String>>,
    /// Leave the data as the setup left it.
    pub no_settle: Option<bool>,
    /// Connect over loopback TCP.
    pub tcp: Option<bool>,
    /// On existing servers, use the database's own tables. Writing to them takes --allow-writes.
    pub in_place: Option<bool>,

    /// For every side. They beat `conf`. An amount of memory may be a percentage of the machine's.
    pub settings: Option<Values>,
    /// Settings with several values, each a case. They beat every side's own.
    pub sweep: Option<Sweep>,
    /// For the scripts and the setups.
    pub variables: Option<Values>,
    pub method: Option<MethodTable>,
    pub insert_benchmark: Option<InsertBenchmarkTable>,
    /// With none, select-only runs.
    pub workloads: Option<Vec<WorkloadTable>>,
    pub published: Option<Published>,
    /// Scripts, setups and configuration files by name. These are used before any on disk.
    pub files: Option<BTreeMap<String, String>>,
    /// For each value of --size, the keys that it replaces. "quick" is the default.
    pub size: Option<BTreeMap<String, Description>>,

    /// "FILE:LINE" for each key's path, such as "sides.1.settings.work_mem".
    #[serde(skip)]
    pub places: BTreeMap<String, String>,
}

/// How to measure, and how to judge.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct MethodTable {
    /// Wall time for one case, such as "60s".
    pub budget: One<Time>,
    /// Stop once the interval is this narrow on either side, such as "1%".
    pub precision: One<Percentage>,
    /// What counts as no difference, such as "2%".
    pub margin: One<Percentage>,
    /// Exit with 1 if a case is surely slower by more than this, such as "3%", and with 3 if that cannot be told.
    pub fail_if_slower: One<Percentage>,
    /// The length of an unsliced measurement: one value, or one for each of `clients`.
    pub time: Several<Time>,
    /// Run exactly this many rounds.
    pub rounds: One<Rounds>,
    /// "sliced", "suspended", "whole" or "auto".
    pub schedule: One<ScheduleOrAuto>,
    /// "0-3", "0-2/3" for servers and driver, "all" or "auto".
    pub cpus: One<PlacementOrAuto>,
    /// What makes the load.
    pub driver: Option<Driver>,
    /// Repeat a run's random draws and orders.
    pub random_seed: One<u64>,
    /// Sample wait events and resources while measuring. It is on by default.
    pub sampling: Option<bool>,
    /// Compare plans and results after measuring. It is on by default.
    pub plans: Option<bool>,
    /// Store the parameters and rows that differ between sides, and show them in every report.
    pub keep_rows: Option<bool>,
    /// Take a profile with perf after measuring.
    pub profile: Option<bool>,
    /// Link each side in this many shuffled orders, and spread the rounds over them.
    pub layouts: One<Layouts>,
}

/// Scripts, queries or a job. Its other keys replace the experiment's, and its sweep adds to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WorkloadTable {
    /// What reports call it.
    pub name: Option<String>,
    /// "select-only", "tpcb-like" or "simple-update". Several, each with an @weight, are mixed.
    /// "insert-benchmark" stands for its ten steps. "sysbench", "tpcc-like" and "tpch-like" are suites, and
    /// "sysbench:point" is a step or a group of one.
    pub builtin: Option<List<String>>,
    /// A pgbench script. Several, each with an @weight, are mixed.
    pub file: Option<List<String>>,
    /// A folder of SQL files, or one of them. Each is a case, with its parameters in a CSV file beside it.
    pub queries: Option<String>,
    /// Run the queries together, in the shares of their calls and committing, as one case.
    pub mix: Option<bool>,
    /// A SQL file, of which one whole run is timed.
    pub job: Option<String>,
    /// A shell command, of which one whole run is timed. It needs --allow-shell.
    pub job_command: Option<String>,
    /// A SQL file, whose additions to the system catalogs are counted.
    pub ddl: Option<String>,
    pub soak: Option<bool>,
    pub before_each: Option<String>,
    pub fresh: Option<bool>,
    pub cold: Option<bool>,
    /// Neighbours that have this run back to back on the same data.
    pub sequence: Option<bool>,
    pub protocol: One<Protocol>,
    pub clients: Several<Count>,
    pub threads: Several<Count>,
    pub time: Several<Time>,
    pub scale: Several<Scale>,
    pub sweep: Option<Sweep>,
}

impl WorkloadTable {
    pub const IS_OF_ONE_KIND: &str =
        "a workload is either scripts (builtin, file), or queries, a job, a job-command or ddl";
    pub const ONLY_FOR_JOBS: &str =
        "--before-each, --fresh and --cold are for jobs\nhint: give the file with --job instead of -f";
}

impl Description {
    pub fn schema() -> serde_json::Value {
        let settings = schemars::generate::SchemaSettings::draft07();
        settings.into_generator().into_root_schema_for::<Description>().to_value()
    }

    /// The lists of clients and threads that depend on the machine, as they were written.
    pub fn shares_of_cpus(&self) -> Vec<String> {
        let own = self.workloads.iter().flatten().map(|workload| [&workload.threads, &workload.clients]);
        let lists = [[&self.threads, &self.clients]]
            .into_iter()
            .chain(own)
            .flat_map(|pair| ["threads", "clients"].into_iter().zip(pair));
        let written = |(name, list): (&str, &Several<Count>)| {
            let counts = List::items(list);
            (counts.iter().any(|count| !matches!(count.value, Count::Exactly(_)))).then(|| {
                format!(
                    "{name} {}",
                    Vec::from_iter(counts.iter().map(|count| count.text.as_str())).join(", ")
                )
            })
        };
        lists.filter_map(written).collect()
    }

    /// Puts `folder` where a side says `{folder}`. Without one, leaves out such sides and returns their names.
    pub fn fill_in_folder(&mut self, folder: Option<&str>) -> anyhow::Result<Vec<String>> {
        let (mut left_out, mut is_used) = (Vec::new(), false);
        for (index, side) in self.sides.iter_mut().flat_map(|sides| &mut sides.0).enumerate() {
            let SideEntry::Table(table) = side else { continue };
            let name = table.name.clone().unwrap_or_else(|| format!("side {}", index + 1));
            let places = [&mut table.data_dir, &mut table.tablespace].into_iter().flatten();
            let marked = Vec::from_iter(places.filter(|text| text.contains(Storage::FOLDER_MARK)));
            is_used |= !marked.is_empty();
            match folder {
                _ if marked.is_empty() => {}
                Some(folder) => {
                    marked.into_iter().for_each(|text| *text = text.replace(Storage::FOLDER_MARK, folder))
                }
                None if index == 0 => {
                    return Err(bad_input!("the baseline needs a folder\nhint: name one with --folder"));
                }
                None => {
                    left_out.push(name);
                    *side = SideEntry::LeftOut;
                }
            }
        }
        match folder.is_some() && !is_used {
            true => {
                Err(bad_input!("--folder is for sides that are tables and say {{folder}}, and there is none"))
            }
            false => Ok(left_out),
        }
    }

    /// Puts the line of the key at `path`, or of the nearest table around it, before an error.
    pub fn at<T>(&self, path: &str, outcome: anyhow::Result<T>) -> anyhow::Result<T> {
        let paths = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        match paths.into_iter().find_map(|path| self.places.get(path)) {
            Some(place) => outcome.map_err(|error| error.context(place.clone())),
            None => outcome,
        }
    }
}

/// For the workload insert-benchmark.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct InsertBenchmarkTable {
    /// The sizes that are not given. "cached" and "io-bound" go by the machine's memory.
    pub preset: Option<Preset>,
    /// Loaded in l.i0, over all tables, such as "30M".
    pub rows: One<Rows>,
    /// Inserted, and deleted, in l.i1 and l.i2 together.
    pub write_rows: One<Rows>,
    /// Of each query step, if its writes keep up.
    pub step_time: One<WholeSeconds>,
    /// The least time between l.i2 and qr100, with the VACUUM and the checkpoint.
    pub settle_time: One<Pause>,
    /// For that VACUUM. With "auto", it may skip the indexes from 14 on.
    pub index_cleanup: Option<IndexCleanup>,
    /// "range" is the study's. "subquery" is the benchmark's since April 2024.
    pub delete_shape: Option<DeleteShape>,
}

#[cfg(test)]
mod tests;
