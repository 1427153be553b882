//! A comparison's result, and how it was measured, in plain words.

use super::{figures, undecided};
use crate::analysis::{Analysis, Code, Comparison, JudgedCase, Verdict};
use crate::experiment::{Access, Placement, ScheduleReason};
use crate::stats::{Confidence, Interval};
use crate::store::{Ending, Plan, Totals};
use crate::words::{self, quoted};
use std::time::Duration;

/// One sentence for each comparison of the case at `position`.
pub fn verdicts(analysis: &Analysis, position: usize) -> Vec<String> {
    let case = &analysis.cases[position];
    let trouble = case.cause_of_invalidity().map(|cause| format!("The case is invalid: {cause}"));
    if trouble.is_some() || case.record.is_a_soak() {
        // One round says little about speed, and that is in the table.
        let judged = case.comparisons.iter().filter(|comparison| comparison.interval.is_some());
        let speeds = judged.map(|comparison| compared(analysis, position, comparison));
        return trouble.into_iter().chain(speeds).chain(super::soak::sentences(analysis, case)).collect();
    }
    let with_caution =
        |side: usize, verdict: String| match super::doubts::caution(analysis, case, side..=side) {
            Some(caution) => format!("{verdict} {caution}"),
            None => verdict,
        };
    match &case.comparisons[..] {
        [] => Vec::from_iter(alone(analysis, case).map(|verdict| with_caution(0, verdict))),
        comparisons => {
            comparisons.iter().map(|it| with_caution(it.side, compared(analysis, position, it))).collect()
        }
    }
}

fn alone(analysis: &Analysis, case: &JudgedCase) -> Option<String> {
    let estimate = case.record.estimate(0, Totals::speed)?;
    let interval = estimate.interval(case.record.confidence());
    let experiment = &analysis.run.header.experiment;
    let (result, range) = if case.is_judged_by_time() {
        let latency = |speed: f64| words::micros(1e6 / speed);
        let range = interval.map(|interval| [interval.high, interval.low].map(latency));
        let verb = if case.case.workload.job().is_some() { "took" } else { "had a mean latency of" };
        (format!("{verb} {}", latency(estimate.ratio())), range)
    } else {
        let range = interval.map(|interval| [interval.low, interval.high].map(words::figure));
        (format!("ran {} operations a second", words::figure(estimate.ratio())), range)
    };
    let range = range.map(|[low, high]| format!(" (95 % interval: {low} to {high})")).unwrap_or_default();
    let advice = if experiment.inquiry.is_none() { " Name a second side to compare it with." } else { "" };
    Some(format!("{} {result}{range}.{advice}", experiment.sides[0].name))
}

fn compared(analysis: &Analysis, position: usize, comparison: &Comparison) -> String {
    let experiment = &analysis.run.header.experiment;
    let (baseline, side) =
        (quoted(&experiment.sides[0].name), quoted(&experiment.sides[comparison.side].name));
    let margin = experiment.method.margin;
    if let Some(timeout) =
        comparison.dropped_out.and_then(|side| analysis.cases[position].record.dropout(side))
    {
        let (cause, loser) = (&timeout.cause, if timeout.side == 0 { &baseline } else { &side });
        return match (comparison.verdict, comparison.ratio) {
            _ if timeout.failed && timeout.rivals[0].or(timeout.rivals[comparison.side]).is_some() => {
                format!("It fails on {loser} alone, at {cause}")
            }
            _ if timeout.failed => format!("It fails on {loser}, at {cause}"),
            (Verdict::Faster | Verdict::Slower, Some(bound)) => {
                let than = words::than(bound);
                format!("{side} {} {than} {baseline}. Only {loser} timed out, at {cause}", at_least(bound))
            }
            (Verdict::Undecided, _) => format!(
                "Undecided: only {loser} timed out, but until then it was not clearly slower; \
                 a longer --timeout would tell. It was at {cause}"
            ),
            _ => {
                format!("The comparison is invalid: {baseline} and {side} both timed out, {side} at {cause}")
            }
        };
    }
    let baseline = match analysis.cases[position].driving.rate {
        Some(_) => format!("{baseline} by mean latency"),
        None => baseline,
    };
    let Some(ratio) = comparison.ratio else {
        return format!("{side} was not measured: no round was finished.");
    };
    let measured = format!(
        "Undecided: {side} measured {} {} {baseline}",
        words::speed_difference(ratio),
        words::than(ratio)
    );
    let Some(interval) = comparison.interval else {
        return format!("{measured}, but it takes more rounds to say how surely.");
    };
    let range = format!("95 % interval: {}", figures::range(ratio, interval));
    let within = words::share(margin);
    match comparison.verdict {
        Verdict::Faster | Verdict::Slower => {
            let doubt = match interval.touches(margin) {
                true => format!(", though the difference may still be within the {within} margin"),
                false => String::new(),
            };
            format!("{side} {} ({range}){doubt}.", words::speed_against(ratio, &baseline))
        }
        Verdict::Same => {
            let horizon = match analysis.has_finding(Code::ShortHorizon, position, comparison.side) {
                true => ", over a time too short to include checkpoints and autovacuum",
                false => "",
            };
            format!("{side} is as fast as {baseline} to within {within} ({range}){horizon}.")
        }
        Verdict::Undecided | Verdict::Invalid => format!(
            "{measured} ({range}), {}.{}",
            why_undecided(analysis, position, comparison, interval),
            undecided::ruled_out(analysis, &[position], comparison.side)
                .map(|it| format!(" The rounds so far rule out {it}."))
                .unwrap_or_default()
        ),
    }
}

fn why_undecided(
    analysis: &Analysis,
    position: usize,
    comparison: &Comparison,
    interval: Interval,
) -> String {
    const A_DAY: Duration = Duration::from_secs(86_400);
    let case = &analysis.cases[position];
    let rate_missed = analysis.has_finding(Code::RateMissed, position, comparison.side);
    let doubt = match interval.contains(1.0) {
        true => "which may be noise",
        false => "which may be chance among this many comparisons",
    };
    let (machines, layouts) = (case.record.by_machine().len(), case.record.layouts());
    match comparison.time_to_decide {
        Some(_) if machines > 1 => {
            format!("{doubt}; that is the spread of {machines} machines, which more of them would narrow")
        }
        Some(_) if layouts > 1 && case.record.rounds.len() >= 3 * layouts => {
            format!("{doubt}; that is the spread of {layouts} layouts, which more --layouts would narrow")
        }
        Some(time) if time < A_DAY => {
            format!(
                "{doubt}; deciding would take about {} ({})",
                words::span(time),
                undecided::flag_for_more(analysis, case)
            )
        }
        Some(_) => format!("{doubt}; deciding would take more than a day at this margin"),
        None if comparison.shirker.is_some() && !rate_missed => {
            "but one of them failed or skipped more operations, which latency leaves out".to_owned()
        }
        None if rate_missed => "but the rate was not sustained, which hides differences".to_owned(),
        None => "but the driver set the pace, which hides differences".to_owned(),
    }
}

/// A bound may be rounded only towards 1.
fn at_least(bound: f64) -> String {
    match (words::is_a_factor(bound), bound < 1.0) {
        (true, true) => format!("takes at least {:.1} times as long", (10.0 / bound).floor() / 10.0),
        (true, false) => format!("is at least {:.1} times as fast", (bound * 10.0).floor() / 10.0),
        (false, true) => format!("is at least {:.0} % slower", (100.0 - bound * 100.0).floor()),
        (false, false) => format!("is at least {:.0} % faster", (bound * 100.0 - 100.0).floor()),
    }
}

/// What was done, so that the reader can judge it.
pub fn method(case: &JudgedCase) -> Option<String> {
    // The Insert Benchmark's summary says it once for all steps.
    let plan = case.record.plan.as_ref().filter(|_| case.case.workload.step().is_none())?;
    let basis = case.driving.rate.map(|_| {
        " The target rate is the same for all sides, so speed is one over the mean latency, counted from each scheduled start."
    });
    let (measuring, warm_up) = (words::span(plan.measuring), words::span(plan.warm_up));
    let warm_up = if plan.warm_up_cut_short {
        format!("{warm_up} of warm-up (too little to settle)")
    } else {
        format!("{warm_up} of warm-up")
    };
    let runs = words::count(plan.runs() as usize, "run");
    let schedule = match (plan.schedule.is_unbroken(), case.case.workload.job()) {
        (_, job) if plan.schedule.suspends() => match job {
            Some(_) => format!("{runs} a side in each, {}", turns(plan)),
            None if case.case.workload.in_sequence => {
                format!("{measuring} a side with no warm-up, {}", turns(plan))
            }
            None => format!("{measuring} a side after {warm_up}, {}", turns(plan)),
        },
        (false, Some(_)) => format!("{runs} a side in each, taking turns"),
        (true, Some(_)) => format!("one server at a time for {runs}"),
        (false, None) => {
            format!("{measuring} a side in slices of {} after {warm_up}", words::span(plan.slice))
        }
        _ if case.case.workload.soak().is_some() => {
            "one server at a time, on connections that stayed open".to_owned()
        }
        (true, None) if case.case.workload.in_sequence => {
            format!("one server at a time for {measuring} with no warm-up")
        }
        (true, None) => format!("one server at a time for {measuring} after {warm_up}"),
    };
    let placement = match &plan.placement {
        Placement::Unpinned => "nothing pinned".to_owned(),
        Placement::OneCore => "client and backend on one core".to_owned(),
        Placement::Pinned { servers, driver } => format!("servers on CPUs {servers}, driver on {driver}"),
    };
    let ending = match (&case.record.ending, case.record.confidence()) {
        (_, Confidence::AfterEarlyStop) => "; stopped once precise",
        (None | Some(Ending::Invalid { .. } | Ending::DroppedOut), _) => "; cut off",
        _ => "",
    };
    let layouts = match (case.record.layouts(), case.comparisons.first()) {
        _ if case.record.by_machine().len() > 1 => format!(" on {} machines", case.record.by_machine().len()),
        (2.., Some(first)) => {
            let spread = case
                .record
                .spread_of_layouts(first.side)
                .map(|it| format!(", which differ by {:.1} %,", it * 100.0));
            format!(" over {} layouts{}", case.record.layouts(), spread.unwrap_or_default())
        }
        _ => String::new(),
    };
    Some(format!(
        "{}{layouts} in {}, {schedule}; {placement}{ending}.{}{}",
        words::count(case.record.rounds.len(), "round"),
        words::span(Duration::from_secs_f64(case.record.seconds)),
        reason_for_the_schedule(plan),
        basis.unwrap_or_default()
    ))
}

pub fn turns(plan: &Plan) -> String {
    match plan.schedule.suspends() {
        true => format!("each server suspended between turns of {} or more", words::span(plan.slice)),
        false => "one server at a time".to_owned(),
    }
}

/// A sentence to follow another, unless there was no choice.
pub fn reason_for_the_schedule(plan: &Plan) -> String {
    use ScheduleReason::{Asked, OneSide, Uncompared};
    let reason = plan.schedule_reason.filter(|reason| !matches!(reason, Asked | OneSide | Uncompared));
    let sentence = |reason: ScheduleReason| {
        format!(" The schedule is {}, since {}.", plan.schedule.name(), reason.clause())
    };
    reason.map(sentence).unwrap_or_default()
}

/// "scale 10, prepared protocol": what the case's title leaves out.
pub fn conditions(analysis: &Analysis, case: &JudgedCase) -> String {
    let (experiment, workload, load) =
        (&analysis.run.header.experiment, case.case.workload, case.case.point.load);
    if let Some(step) = workload.step() {
        let parts = [
            Some(format!("an operation is {}", step.operation())),
            step.write_rate().map(|rate| format!("beside {rate} inserts and deletes a second")),
            experiment.tcp.then(|| "TCP".to_owned()),
            (case.record.plan.as_ref().filter(|plan| plan.placement == Placement::OneCore))
                .map(|_| "on the client's core".to_owned()),
        ];
        return Vec::from_iter(parts.into_iter().flatten()).join(", ");
    }
    let is_titled = |name: &str| case.params.iter().any(|param| param.name == name);
    let protocols = std::collections::BTreeSet::from_iter(
        experiment.sides.iter().map(|side| workload.protocol_on(side).to_string()),
    );
    let (job, driving) = (workload.job(), case.driving);
    let before =
        experiment.workloads.windows(2).find(|pair| pair[1].name == workload.name && pair[0].in_sequence);
    let parts = [
        experiment.scale_of(workload).filter(|_| !is_titled("scale")).map(|scale| format!("scale {scale}")),
        experiment
            .has_a_background()
            .then(|| "beside a background load, whose cost is in the server's figures".to_owned()),
        Some(job.map_or(format!("{} protocol", words::list(&Vec::from_iter(protocols), "and")), |_| {
            "a job".to_owned()
        })),
        (job.is_none() && load.clients > 1 && !is_titled("threads"))
            .then(|| words::count(load.threads, "thread")),
        job.filter(|job| job.cold).map(|_| "cold".to_owned()),
        job.filter(|job| job.fresh).map(|_| "on fresh data".to_owned()),
        job.and_then(|job| job.before_each.as_ref())
            .map(|script| format!("each run after {}", script.file_name())),
        before.filter(|_| workload.in_sequence).map(|pair| format!("right after {}", pair[0].name)),
        experiment.tcp.then(|| "TCP".to_owned()),
        driving.rate.map(|rate| format!("fixed at {rate} a second")),
        driving
            .latency_limit
            .map(|limit| format!("latency limit {}", words::micros(limit.as_secs_f64() * 1e6))),
        driving.reconnect.then(|| "a connection for each operation".to_owned()),
        (experiment.access != Access::Scratch).then(|| "in place".to_owned()),
        analysis.run.header.pgbench_version.as_ref().map(|version| format!("driven by pgbench {version}")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
