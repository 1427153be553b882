//! From a description to a soak.

use crate::experiment::description::{Description, WorkloadTable};
use crate::experiment::soak::Soak;
use crate::experiment::{Experiment, Files, Workload, WorkloadKind};
use crate::workload::reader::{Reader, refuse_any};
use crate::workload::{job, scripts};
use anyhow::Result;

pub const READER: Reader = Reader { read, refuse_unheeded };

/// A job becomes a script, which runs once unless it has a time.
fn read(
    description: &Description,
    table: &WorkloadTable,
    files: &mut Files,
) -> Result<Option<Vec<Workload>>> {
    if !description.is_a_soak(table) {
        return Ok(None);
    }
    let as_a_job = job::read(description, table, files)?;
    let Some(mut workload) =
        as_a_job.map_or_else(|| scripts::read(description, table, files), |job| Ok(Some(job)))?
    else {
        return Ok(None);
    };
    let job = workload.job();
    refuse_any([
        (
            job.is_some_and(|job| {
                job.command.is_some() || job.before_each.is_some() || job.fresh || job.cold
            }) || workload.in_sequence
                || description.connect == Some(true),
            "a soak keeps its server and its connections from start to end, so -C, --sequence, --job-command, \
             --before-each, --fresh and --cold do not apply\nhint: DISCARD TEMP ends a script as a logout would",
        ),
        (
            job.is_some() && workload.points.iter().any(|point| point.load.clients > 1),
            "a job runs on one connection\nhint: for several clients, give the file with -f",
        ),
    ])?;
    if job.is_none() {
        workload.points.iter_mut().for_each(|point| point.time = point.time.or(Some(Soak::DEFAULT_TIME)));
    }
    let soak = Soak {
        memory_limit: description.memory_limit.as_ref().map(|written| written.value).unwrap_or_default(),
        stall_time: description
            .stall_time
            .as_ref()
            .map_or(Soak::DEFAULT_STALL_TIME, |written| written.value.0),
        timeout: description.chosen_timeout(),
    };
    Ok(Some(vec![Workload { kind: WorkloadKind::Soak(soak), ..workload }]))
}

fn refuse_unheeded(description: &Description, Experiment { workloads, .. }: &Experiment) -> Result<()> {
    let method = description.method.clone().unwrap_or_default();
    refuse_any([
        (
            (description.memory_limit.is_some() || description.stall_time.is_some())
                && workloads.iter().all(|it| it.soak().is_none()),
            "--memory-limit and --stall-time are for soaks, and there is none",
        ),
        (
            (method.budget.is_some() || method.precision.is_some() || method.profile == Some(true))
                && workloads.iter().all(|it| it.soak().is_some() || it.ddl().is_some()),
            "--budget, --precision and --profile do not apply to a soak\nhint: -T sets its length",
        ),
    ])
}
