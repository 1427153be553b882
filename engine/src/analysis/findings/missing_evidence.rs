//! Evidence that a version, a setting or the machine withheld. It is reported as `not-measured`.

use super::results_differ;
use super::sides::{Found, all_sides, group_by, names};
use crate::analysis::case::JudgedCase;
use crate::store::{Ending, Header, Resources, Run};
use crate::version::Version;
use crate::words;

pub fn of_the_run(header: &Header) -> Found {
    let is = |side: usize, name: &str, test: fn(&str) -> bool| {
        let record = &header.sides[side];
        record.existing.is_none() && record.settings.get(name).is_some_and(|setting| test(&setting.value))
    };
    let unreported_waits = |side: usize| {
        let version = Version::reported(&header.sides[side].build.version).ok()?;
        let gaps = [
            (version.reports_internal_locks(), "anything but table and row locks"),
            (version.reports_other_waits(), "anything but locks"),
            (version.reports_wal_syncs(), "WAL"),
        ];
        let (_, waits) = gaps.into_iter().find(|(is_reported, _)| !is_reported)?;
        header
            .experiment
            .is_sampled(side)
            .then(|| format!("waiting for {waits} is not reported in full, so that time counts as queueing"))
    };
    let no_counts = |side| {
        is(side, "track_counts", |value| value == "off")
            .then(|| "track_counts is off, so buffers and temporary files were not counted".to_owned())
    };
    let no_log = |side| {
        let goes_elsewhere = is(side, "logging_collector", |value| value == "on")
            || is(side, "log_destination", |value| !value.contains("stderr"));
        goes_elsewhere.then(|| "the log goes to the server's own files, so its warnings and what autovacuum skipped were not read".to_owned())
    };
    [on(header, unreported_waits), on(header, no_counts), on(header, no_log)].concat()
}

pub fn unexamined(run: &Run, cases: &[JudgedCase]) -> usize {
    let is_due = |case: &&JudgedCase| {
        let is_broken =
            case.record.ending == Some(Ending::DroppedOut) && case.record.dropouts.iter().any(|it| it.failed);
        case.record.examinations.is_empty()
            && !is_broken
            && !case.record.is_invalid()
            && case.case.workload.soak().is_none()
    };
    let is_cut_off = !run.complete && run.header.experiment.method.plans && run.header.sides.len() > 1;
    if is_cut_off { cases.iter().filter(is_due).count() } else { 0 }
}

pub fn of_an_interruption(run: &Run, cases: &[JudgedCase]) -> Found {
    let message = |count| {
        format!(
            "The rows and plans of {} were never compared, since that comes after the rounds. `pgversus resume` does it.",
            words::count(count, "case")
        )
    };
    let count = Some(unexamined(run, cases)).filter(|count| *count > 0);
    Vec::from_iter(count.map(|count| (all_sides(&run.header).collect(), message(count))))
}

pub fn of_a_case(header: &Header, case: &JudgedCase) -> Found {
    let lacks = |side: usize, count: fn(&Resources) -> Option<u64>| {
        let mut rounds =
            case.record.totals(side).filter_map(|totals| totals.evidence.resources.as_ref()).peekable();
        rounds.peek().is_some() && rounds.all(|resources| count(resources).is_none())
    };
    let no_io = |side| {
        lacks(side, |used| used.read_bytes).then(|| "disk I/O was not measured: the kernel hides /proc/PID/io. A container needs --cap-add=SYS_PTRACE".to_owned())
    };
    let no_switches = |side| {
        lacks(side, |used| used.context_switches).then(|| {
            "context switches were not counted, since processes that exited did much of the work".to_owned()
        })
    };
    let examination = |side: usize| case.record.examinations.get(side);
    let gap = |side| {
        Some(format!(
            "not every plan and result was read: {}",
            examination(side)?.gap.as_ref().filter(|_| header.sides.len() > 1)?
        ))
    };
    let no_profile = group_by(header, |side| examination(side)?.no_profile.as_ref());
    let no_profile = no_profile.into_iter().map(|(reason, sides)| {
        let message = format!("No profile was taken on {}. {reason}", names(header, &sides));
        (sides, message)
    });
    [
        on(header, no_io),
        on(header, no_switches),
        on(header, gap),
        no_profile.collect(),
        results_differ::find_excused(header, case),
    ]
    .concat()
}

fn on(header: &Header, what: impl Fn(usize) -> Option<String>) -> Found {
    let describe = |(what, sides): (String, Vec<usize>)| {
        let message = format!("On {}, {what}.", names(header, &sides));
        (sides, message)
    };
    group_by(header, what).into_iter().map(describe).collect()
}
