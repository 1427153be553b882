//! From a description to the Insert Benchmark's ten workloads.

use super::{Description, List, One, WorkloadTable, points};
use crate::bad_input;
use crate::experiment::insert_benchmark::{Benchmark, DeleteShape, IndexCleanup, NAME, Preset};
use crate::experiment::values::{Pause, Rows, WholeSeconds};
use crate::experiment::{Protocol, Workload};
use crate::host::machine::Machine;
use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// With fewer, the deletes could overtake the inserts and empty a table.
const FEWEST_ROWS_PER_TABLE: u64 = 1000;
/// Point queries pass ids as `int`. The rest is for the gaps that the sequence leaves.
const MOST_IDS_PER_TABLE: u64 = 2_100_000_000;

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

impl WorkloadTable {
    /// Like pgbench's scripts, it goes by any start of its name.
    pub(super) fn is_the_insert_benchmark(&self) -> bool {
        let is_named = |name: &String| {
            let name = name.split('@').next().unwrap_or_default().to_ascii_lowercase();
            !name.is_empty() && NAME.starts_with(&name)
        };
        List::items(&self.builtin).iter().any(is_named)
    }
}

impl Description {
    pub(super) fn steps(&self, table: &WorkloadTable) -> Result<Vec<Workload>> {
        if !matches!(List::items(&table.builtin), [name] if !name.contains('@'))
            || table.file.is_some()
            || table.job.is_some()
            || table.job_command.is_some()
        {
            return Err(bad_input!("{NAME} cannot be mixed with anything\nhint: leave out the @weights"));
        }
        if self.is_a_soak(table) || table.ddl.is_some() {
            return Err(bad_input!(
                "{NAME} cannot be soaked\nhint: `compare` runs it, with its rates over time"
            ));
        }
        let unheeded = [
            ("name", table.name.is_some()),
            ("before-each", table.before_each.is_some()),
            ("fresh", table.fresh.is_some()),
            ("cold", table.cold.is_some()),
            ("protocol", table.protocol.is_some()),
            ("time", table.time.is_some()),
            ("scale", table.scale.is_some()),
        ];
        if let Some((key, _)) = unheeded.iter().find(|(_, is_given)| *is_given) {
            return Err(bad_input!("{NAME} takes no `{key}`\nhint: its sizes go under [{NAME}]"));
        }
        let (benchmark, mut points) = (self.benchmark()?, points::of(table, self, false)?);
        // -T is for any scripts beside it.
        points.iter_mut().for_each(|point| point.time = None);
        points.iter().try_for_each(|point| check_sizes(benchmark, point.load.clients))?;
        let workload = |step: crate::experiment::Step| Workload {
            name: step.name(),
            scripts: Vec::new(),
            protocol: Protocol::Simple,
            points: points.clone(),
            job: None,
            in_sequence: true,
            step: Some(step),
            soak: None,
            ddl: None,
        };
        Ok(benchmark.steps().map(workload).collect())
    }

    fn benchmark(&self) -> Result<Benchmark> {
        let table = self.insert_benchmark.clone().unwrap_or_default();
        let (preset, memory) = (table.preset.unwrap_or_default(), Machine::describe()?.memory_bytes);
        let usual = preset.with_rows(table.rows.map_or(preset.rows(memory), |written| written.value.0));
        Ok(Benchmark {
            write_rows: table.write_rows.map_or(usual.write_rows, |written| written.value.0),
            step_seconds: table.step_time.map_or(usual.step_seconds, |written| written.value.0),
            settle_time: table.settle_time.map_or(usual.settle_time, |written| written.value.0),
            index_cleanup: table.index_cleanup.unwrap_or_default(),
            delete_shape: table.delete_shape.unwrap_or_default(),
            timeout: self.timeout.as_ref().and_then(|written| written.value.0),
            ..usual
        })
    }

    /// Whether the benchmark's size comes from this machine's memory.
    pub(super) fn sizes_by_memory(&self) -> bool {
        (self.insert_benchmark.as_ref())
            .is_some_and(|table| table.rows.is_none() && table.preset.unwrap_or_default() != Preset::Quick)
    }

    /// Its steps keep to themselves, and a choice that nothing heeds would mislead whoever made it.
    pub(super) fn check_beside_steps(&self, workloads: &[Workload]) -> Result<()> {
        let steps = workloads.iter().filter(|workload| workload.step.is_some()).count();
        let joins = |pair: &[Workload]| {
            pair[0].in_sequence && pair[1].in_sequence && pair[0].step.is_some() != pair[1].step.is_some()
        };
        let unheeded = [
            (
                self.method.as_ref().is_some_and(|method| method.time.is_some()),
                "-T",
                "--step-time sets a query step's length",
            ),
            (
                workloads.iter().flat_map(|it| &it.points).any(|point| point.scale.is_some()),
                "-s",
                "--rows sets its size",
            ),
            (self.protocol.is_some(), "-M", "how its statements are sent is part of it"),
            (self.rate.is_some(), "-R", "its rates are part of it"),
            (self.latency_limit.is_some(), "-L", "it reports the percentiles of each kind of statement"),
            (self.max_tries.is_some(), "--max-tries", "its clients never meet"),
            (self.report_per_command == Some(true), "-r", "it always times each kind of statement"),
            (self.connect == Some(true), "-C", "its connections are part of it"),
        ];
        match unheeded.iter().find(|(is_given, ..)| *is_given && steps == workloads.len()) {
            Some((_, flag, hint)) => Err(bad_input!("{flag} does not apply to {NAME}\nhint: {hint}")),
            None if steps == 0 && self.insert_benchmark.is_some() => Err(bad_input!(
                "--rows, --preset and their like are for the Insert Benchmark\nhint: add -b {NAME}"
            )),
            None if workloads
                .iter()
                .filter(|it| it.step.is_some_and(|step| step.follows_the_settling()))
                .count()
                > 1 =>
            {
                Err(bad_input!("{NAME} is given twice"))
            }
            None if workloads.windows(2).any(joins) => {
                Err(bad_input!("{NAME} is a sequence of its own\nhint: leave out --sequence"))
            }
            None => Ok(()),
        }
    }
}

fn check_sizes(benchmark: Benchmark, clients: usize) -> Result<()> {
    if benchmark.rows < FEWEST_ROWS_PER_TABLE * clients as u64 {
        return Err(bad_input!(
            "each client's table needs at least {FEWEST_ROWS_PER_TABLE} rows\nhint: raise --rows to {}",
            FEWEST_ROWS_PER_TABLE * clients as u64
        ));
    }
    if benchmark.rows_inserted(clients) > MOST_IDS_PER_TABLE * clients as u64 {
        return Err(bad_input!(
            "a table takes at most 2.1 billion rows over all steps, since queries pass its ids as int\n\
             hint: spread them over more tables with -c"
        ));
    }
    Ok(())
}
