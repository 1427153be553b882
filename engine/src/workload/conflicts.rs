//! Choices that contradict each other, whatever the kind of workload.

use super::reader::refuse_any;
use crate::bad_input;
use crate::experiment::{Access, Case, Driver, Dump, Experiment, Setting, Side};
use crate::workload::kinds::runner;
use anyhow::Result;

pub fn check(experiment: &Experiment, case: Case) -> Result<()> {
    let Experiment { sides, method, .. } = experiment;
    let (needs, time, in_sequence) = (experiment.needs(case), case.point.time, case.workload.in_sequence);
    let asks_for_a_share = |side: &Side| {
        let mut settings =
            experiment.settings.values.iter().chain(&side.settings.values).chain(&case.point.settings);
        settings.any(|(name, value)| Setting::share_of_memory(name, value).is_some())
    };
    let existing = || sides.iter().filter(|side| side.server().is_some());
    let (in_place, by_pgbench) = (experiment.access != Access::Scratch, experiment.driver == Driver::Pgbench);
    let has_stray_setup = existing().any(|side| !side.setup.is_empty())
        || (!experiment.setup.is_empty() && existing().count() == sides.len());
    refuse_any(runner(case.workload).conflicts(experiment, case))?;
    needs.obstacles.refusal(method.schedule).map_or(Ok(()), |message| Err(bad_input!("{message}")))?;
    refuse_any([
        (
            method.fail_if_slower.is_some() && !needs.is_compared,
            "--fail-if-slower is for comparing speeds over many rounds",
        ),
        (
            experiment.dump.is_some()
                && (existing().count() == sides.len() || (existing().count() > 0 && !in_place)),
            "a dump is restored only into servers that pgversus starts\n\
             hint: name a version for it; with --in-place, an existing server runs on its own tables",
        ),
        (
            experiment.has_rewrites() && (by_pgbench || experiment.driving.per_command),
            "a side with its own --queries or --file takes neither -r nor --driver pgbench",
        ),
        (
            experiment.dump.as_ref().is_some_and(Dump::is_a_backup)
                && sides.iter().any(|side| !side.initdb.is_empty() || side.storage.tablespace.is_some()),
            "a base backup keeps its own locale, checksums and tablespaces\n\
             hint: leave out --initdb and --tablespace, or give a dump",
        ),
        (
            experiment.has_a_background() && (by_pgbench || !needs.is_compared || needs.is_one_sequence),
            "--background runs beside scripts, queries and jobs, with our own driver",
        ),
        (
            experiment.has_a_background() && experiment.has_existing_sides(),
            "--background is for servers that pgversus starts\nhint: name versions, or run `pgversus bench` beside it",
        ),
        (
            method.layouts.is_some() && !sides.iter().all(|side| side.build.is_compiled()),
            "--layouts links each side again, so all must be built from source\nhint: use src:VERSION or git:REPO#REF",
        ),
        (
            method.layouts.is_some() && !needs.is_compared,
            "--layouts is for comparing speeds over many rounds",
        ),
        (
            needs.driving.rate.zip(time).is_some_and(|(rate, time)| rate * time.as_secs_f64() < 5.0),
            "at this rate, a measurement would hold fewer than 5 operations\nhint: raise -T, or leave it out",
        ),
        (
            needs.obstacles.to_slices.is_some() && method.asks_for_slices(),
            "-T, -R, --sequence, --cold and --driver pgbench each need unsliced measurements, \
             and --schedule sliced asks for the opposite\n\
             hint: leave one out; --budget sets the time of a sliced run",
        ),
        (
            in_place && !experiment.has_existing_sides(),
            "--in-place is for existing servers, and no side is one\nhint: give one as postgres://host/database",
        ),
        (
            in_place && has_stray_setup,
            "--in-place uses the tables that are there, so no setup runs\nhint: leave one of the two out",
        ),
        (
            by_pgbench && experiment.driving.per_command,
            "-r needs our own driver\nhint: leave out --driver pgbench",
        ),
        (
            by_pgbench && time.is_some_and(|time| time.subsec_nanos() > 0),
            "pgbench runs for whole seconds\nhint: round -T",
        ),
        (
            by_pgbench && (needs.ends_by_itself || in_sequence),
            "jobs and --sequence need our own driver\nhint: leave out --driver pgbench",
        ),
        (
            in_place && case.point.scale.is_some(),
            "--in-place uses the tables that are there, so they cannot have several scales",
        ),
        (
            existing().any(asks_for_a_share),
            "a percentage is of this machine's memory, which says nothing about an existing server's\n\
             hint: give an amount, such as 64MB",
        ),
    ])
}
