//! A comparison's result, and how it was measured, in plain words.

use crate::analysis::{Analysis, Code, Comparison, JudgedCase, Verdict};
use crate::experiment::{Placement, Schedule};
use crate::stats::{Confidence, Interval};
use crate::store::{Ending, Totals};
use crate::words;
use std::time::Duration;

/// One sentence for each comparison of the case at `position`.
pub fn verdicts(analysis: &Analysis, position: usize) -> Vec<String> {
    let case = &analysis.cases[position];
    if let Some(cause) = case.cause_of_invalidity() {
        return vec![format!("The case is invalid: {cause}")];
    }
    match &case.comparisons[..] {
        [] => Vec::from_iter(alone(analysis, case)),
        comparisons => {
            comparisons.iter().map(|comparison| compared(analysis, position, comparison)).collect()
        }
    }
}

fn alone(analysis: &Analysis, case: &JudgedCase) -> Option<String> {
    let estimate = case.record.estimate(0, Totals::rate)?;
    let interval = estimate.interval(case.record.confidence());
    let range = interval.map(|interval| {
        format!(" (95 % interval: {} to {})", words::figure(interval.low), words::figure(interval.high))
    });
    Some(format!(
        "{} ran {} operations a second{}. Name a second side to compare it with.",
        analysis.run.header.experiment.sides[0].name,
        words::figure(estimate.ratio()),
        range.unwrap_or_default()
    ))
}

fn compared(analysis: &Analysis, position: usize, comparison: &Comparison) -> String {
    let experiment = &analysis.run.header.experiment;
    let (baseline, side) =
        (quoted(&experiment.sides[0].name), quoted(&experiment.sides[comparison.side].name));
    let margin = experiment.method.margin;
    let Some(ratio) = comparison.ratio else {
        return format!("{side} was not measured: no round was finished.");
    };
    let Some(interval) = comparison.interval else {
        return format!(
            "Undecided: {side} measured {} than {baseline}, but it takes more rounds to say how surely.",
            difference(ratio)
        );
    };
    let range = format!("95 % interval: {}", words::change_range(interval.low, interval.high));
    let within = words::share(margin);
    match comparison.verdict {
        Verdict::Faster | Verdict::Slower => {
            let doubt = match interval.touches(margin) {
                true => format!(", though the difference may still be within the {within} margin"),
                false => String::new(),
            };
            format!("{side} is {} than {baseline} ({range}){doubt}.", difference(ratio))
        }
        Verdict::Same => {
            let horizon = match analysis.has_finding(Code::ShortHorizon, position, comparison.side) {
                true => ", over a time too short to include checkpoints and autovacuum",
                false => "",
            };
            format!("{side} is as fast as {baseline} to within {within} ({range}){horizon}.")
        }
        Verdict::Undecided | Verdict::Invalid => format!(
            "Undecided: {side} measured {} than {baseline} ({range}), {}.",
            difference(ratio),
            why_undecided(comparison, interval)
        ),
    }
}

fn why_undecided(comparison: &Comparison, interval: Interval) -> String {
    const A_DAY: Duration = Duration::from_secs(86_400);
    let doubt = match interval.contains(1.0) {
        true => "which may be noise",
        false => "which may be chance among this many comparisons",
    };
    match comparison.time_to_decide {
        Some(time) if time < A_DAY => {
            format!("{doubt}; deciding would take about {} (--budget)", words::span(time))
        }
        Some(_) => format!("{doubt}; deciding would take more than a day at this margin"),
        None => "but the driver set the pace, which hides differences".to_owned(),
    }
}

/// "2.4 % slower", "250 % faster".
fn difference(ratio: f64) -> String {
    let direction = if ratio < 1.0 { "slower" } else { "faster" };
    format!("{} % {direction}", words::change(ratio).trim_start_matches(['+', '-']))
}

/// A name of several words would run into the sentence around it.
fn quoted(name: &str) -> String {
    if name.contains(' ') { format!("'{name}'") } else { name.to_owned() }
}

/// What was done, so that the reader can judge it.
pub fn method(case: &JudgedCase) -> Option<String> {
    let plan = case.record.plan.as_ref()?;
    let schedule = match plan.schedule {
        Schedule::Sliced => {
            format!("{} a side in slices of {}", words::span(plan.measuring), words::span(plan.slice))
        }
        Schedule::Whole => format!("one server at a time for {}", words::span(plan.measuring)),
    };
    let warm_up = match plan.warm_up_cut_short {
        true => format!("{} of warm-up (too little to settle)", words::span(plan.warm_up)),
        false => format!("{} of warm-up", words::span(plan.warm_up)),
    };
    let placement = match &plan.placement {
        Placement::Unpinned => "nothing pinned".to_owned(),
        Placement::OneCore => "client and backend on one core".to_owned(),
        Placement::Pinned { servers, driver } => format!("servers on CPUs {servers}, driver on {driver}"),
    };
    let ending = match (&case.record.ending, case.record.confidence()) {
        (_, Confidence::AfterEarlyStop) => "; stopped once precise",
        (None | Some(Ending::Invalid { .. }), _) => "; cut off",
        _ => "",
    };
    Some(format!(
        "{} in {}, {schedule} after {warm_up}; {placement}{ending}.",
        words::count(case.record.rounds.len(), "round"),
        words::span(Duration::from_secs_f64(case.record.seconds))
    ))
}
