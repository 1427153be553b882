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
    let estimate = case.record.estimate(0, Totals::speed)?;
    let interval = estimate.interval(case.record.confidence());
    let experiment = &analysis.run.header.experiment;
    let (result, range) = if experiment.driving.rate.is_some() {
        let latency = |speed: f64| words::micros(1e6 / speed);
        let range = interval.map(|interval| [interval.high, interval.low].map(latency));
        (format!("had a mean latency of {}", latency(estimate.ratio())), range)
    } else {
        let range = interval.map(|interval| [interval.low, interval.high].map(words::figure));
        (format!("ran {} operations a second", words::figure(estimate.ratio())), range)
    };
    let range = range.map(|[low, high]| format!(" (95 % interval: {low} to {high})")).unwrap_or_default();
    Some(format!("{} {result}{range}. Name a second side to compare it with.", experiment.sides[0].name))
}

fn compared(analysis: &Analysis, position: usize, comparison: &Comparison) -> String {
    let experiment = &analysis.run.header.experiment;
    let (baseline, side) =
        (quoted(&experiment.sides[0].name), quoted(&experiment.sides[comparison.side].name));
    let margin = experiment.method.margin;
    if let Some(timeout) = comparison.timed_out.and_then(|side| analysis.cases[position].record.timeout(side))
    {
        let (cause, loser) = (&timeout.cause, if timeout.side == 0 { &baseline } else { &side });
        return match (comparison.verdict, comparison.ratio) {
            (Verdict::Faster | Verdict::Slower, Some(bound)) => {
                format!(
                    "{side} is at least {} than {baseline}. Only {loser} timed out, at {cause}",
                    at_least(bound)
                )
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
    let baseline = match experiment.driving.rate {
        Some(_) => format!("{baseline} by mean latency"),
        None => baseline,
    };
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
            why_undecided(
                comparison,
                interval,
                analysis.has_finding(Code::RateMissed, position, comparison.side)
            )
        ),
    }
}

fn why_undecided(comparison: &Comparison, interval: Interval, rate_missed: bool) -> String {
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
        None if comparison.shirker.is_some() => {
            "but one of them failed or skipped more operations, which latency leaves out".to_owned()
        }
        None if rate_missed => "but the rate was not sustained, which hides differences".to_owned(),
        None => "but the driver set the pace, which hides differences".to_owned(),
    }
}

/// "2.4 % slower", "250 % faster".
fn difference(ratio: f64) -> String {
    let direction = if ratio < 1.0 { "slower" } else { "faster" };
    format!("{} % {direction}", words::change(ratio).trim_start_matches(['+', '-']))
}

/// A bound may be rounded only towards 1.
fn at_least(bound: f64) -> String {
    match bound {
        ..0.5 => format!("{:.1} times slower", (10.0 / bound).floor() / 10.0),
        ..1.0 => format!("{:.0} % slower", (100.0 - bound * 100.0).floor()),
        ..2.0 => format!("{:.0} % faster", (bound * 100.0 - 100.0).floor()),
        _ => format!("{:.1} times faster", (bound * 10.0).floor() / 10.0),
    }
}

/// A name of several words would run into the sentence around it.
fn quoted(name: &str) -> String {
    if name.contains(' ') { format!("'{name}'") } else { name.to_owned() }
}

/// What was done, so that the reader can judge it.
pub fn method(analysis: &Analysis, case: &JudgedCase) -> Option<String> {
    let plan = case.record.plan.as_ref()?;
    let basis = analysis.run.header.experiment.driving.rate.map(|_| {
        " The target rate is the same for all sides, so speed is one over the mean latency, counted from each scheduled start."
    });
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
        (None | Some(Ending::Invalid { .. } | Ending::TimedOut), _) => "; cut off",
        _ => "",
    };
    Some(format!(
        "{} in {}, {schedule} after {warm_up}; {placement}{ending}.{}",
        words::count(case.record.rounds.len(), "round"),
        words::span(Duration::from_secs_f64(case.record.seconds)),
        basis.unwrap_or_default()
    ))
}
