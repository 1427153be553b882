//! From a description to the Insert Benchmark's ten workloads.

use crate::bad_input;
use crate::experiment::description::{Description, List, WorkloadTable, points};
use crate::experiment::insert_benchmark::{InsertBenchmark, Preset};
use crate::experiment::{Experiment, Files, InsertStep, Protocol, Workload, WorkloadKind};
use crate::host::machine::Machine;
use crate::workload::reader::Reader;
use anyhow::Result;

const NAME: &str = InsertBenchmark::NAME;
/// With fewer, the deletes could overtake the inserts and empty a table.
const FEWEST_ROWS_PER_TABLE: u64 = 1000;
/// Point queries pass ids as `int`. The rest is for the gaps that the sequence leaves.
const MOST_IDS_PER_TABLE: u64 = 2_100_000_000;

pub const READER: Reader = Reader { read, refuse_unheeded };

/// Like pgbench's scripts, it goes by any start of its name.
fn is_named_in(table: &WorkloadTable) -> bool {
    let is_named = |name: &String| {
        let name = name.split('@').next().unwrap_or_default().to_ascii_lowercase();
        !name.is_empty() && NAME.starts_with(&name)
    };
    List::items(&table.builtin).iter().any(is_named)
}

fn read(description: &Description, table: &WorkloadTable, _: &mut Files) -> Result<Option<Vec<Workload>>> {
    if !is_named_in(table) {
        return Ok(None);
    }
    if !matches!(List::items(&table.builtin), [name] if !name.contains('@'))
        || table.file.is_some()
        || table.job.is_some()
        || table.job_command.is_some()
    {
        return Err(bad_input!("{NAME} cannot be mixed with anything\nhint: leave out the @weights"));
    }
    if description.is_a_soak(table) || table.ddl.is_some() {
        return Err(bad_input!("{NAME} cannot be soaked\nhint: `compare` runs it, with its rates over time"));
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
    let (benchmark, mut points) = (benchmark(description)?, points::of(table, description, false)?);
    // -T is for any scripts beside it.
    points.iter_mut().for_each(|point| point.time = None);
    points.iter().try_for_each(|point| check_sizes(benchmark, point.load.clients))?;
    let workload = |step: InsertStep| Workload {
        name: step.name(),
        scripts: Vec::new(),
        protocol: Protocol::Simple,
        points: points.clone(),
        in_sequence: true,
        suite: None,
        kind: WorkloadKind::InsertStep(step),
    };
    Ok(Some(benchmark.steps().map(workload).collect()))
}

fn benchmark(description: &Description) -> Result<InsertBenchmark> {
    let table = description.insert_benchmark.clone().unwrap_or_default();
    let (preset, memory) = (table.preset.unwrap_or_default(), Machine::describe()?.memory_bytes);
    let usual = preset.with_rows(table.rows.map_or(preset.rows(memory), |written| written.value.0));
    Ok(InsertBenchmark {
        write_rows: table.write_rows.map_or(usual.write_rows, |written| written.value.0),
        step_seconds: table.step_time.map_or(usual.step_seconds, |written| written.value.0),
        settle_time: table.settle_time.map_or(usual.settle_time, |written| written.value.0),
        index_cleanup: table.index_cleanup.unwrap_or_default(),
        delete_shape: table.delete_shape.unwrap_or_default(),
        timeout: description.chosen_timeout(),
        ..usual
    })
}

/// Its steps keep to themselves, and a choice that nothing heeds would mislead whoever made it.
fn refuse_unheeded(
    description: &Description,
    experiment @ Experiment { workloads, .. }: &Experiment,
) -> Result<()> {
    let steps = workloads.iter().filter(|workload| workload.step().is_some()).count();
    let joins = |pair: &[Workload]| {
        pair[0].in_sequence && pair[1].in_sequence && pair[0].step().is_some() != pair[1].step().is_some()
    };
    let table = description.insert_benchmark.as_ref();
    let goes_by_memory =
        table.is_some_and(|it| it.rows.is_none() && it.preset.unwrap_or_default() != Preset::Quick);
    let unheeded = [
        (
            description.method.as_ref().is_some_and(|method| method.time.is_some()),
            "-T",
            "--step-time sets a query step's length",
        ),
        (
            description.scale.is_some() || (experiment.tables.is_some() && description.init_steps.is_none()),
            "-s",
            "--rows sets its size",
        ),
        (description.protocol.is_some(), "-M", "how its statements are sent is part of it"),
        (description.rate.is_some(), "-R", "its rates are part of it"),
        (description.latency_limit.is_some(), "-L", "it reports the percentiles of each kind of statement"),
        (description.max_tries.is_some(), "--max-tries", "its clients never meet"),
        (description.report_per_command == Some(true), "-r", "it always times each kind of statement"),
        (description.connect == Some(true), "-C", "its connections are part of it"),
    ];
    match unheeded.iter().find(|(is_given, ..)| *is_given && steps == workloads.len()) {
        Some((_, flag, hint)) => Err(bad_input!("{flag} does not apply to {NAME}\nhint: {hint}")),
        None if steps == 0 && description.insert_benchmark.is_some() => Err(bad_input!(
            "--rows, --preset and their like are for the Insert Benchmark\nhint: add -b {NAME}"
        )),
        None if workloads
            .iter()
            .filter(|it| it.step().is_some_and(|step| step.follows_the_settling()))
            .count()
            > 1 =>
        {
            Err(bad_input!("{NAME} is given twice"))
        }
        None if workloads.windows(2).any(joins) => {
            Err(bad_input!("{NAME} is a sequence of its own\nhint: leave out --sequence"))
        }
        None if goes_by_memory && experiment.has_existing_sides() => Err(bad_input!(
            "the preset goes by this machine's memory, which says nothing about an existing server's\nhint: add --rows"
        )),
        None => Ok(()),
    }
}

fn check_sizes(benchmark: InsertBenchmark, clients: usize) -> Result<()> {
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
