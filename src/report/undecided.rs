//! What a comparison that is `undecided` still tells.

use crate::analysis::{Analysis, Code, Comparison, JudgedCase, Verdict};
use crate::stats::Interval;
use crate::words;

/// None if something other than noise kept it undecided, since the interval then bounds nothing.
fn interval(analysis: &Analysis, position: usize, comparison: &Comparison) -> Option<Interval> {
    let is_masked = comparison.shirker.is_some()
        || [Code::ClientBound, Code::RateMissed]
            .iter()
            .any(|it| analysis.has_finding(*it, position, comparison.side));
    comparison.interval.filter(|_| comparison.verdict == Verdict::Undecided && !is_masked)
}

/// "over 4.1 %", "over a factor of 2.1".
fn beyond(ratio: f64) -> String {
    match words::is_a_factor(ratio) {
        true => format!("over a factor of {}", words::figure(ratio.max(ratio.recip()))),
        false => format!("over {}", words::change_size(ratio)),
    }
}

/// "a loss of over 2.0 % and a gain of over 4.1 %", for all of the side's comparisons at these positions.
pub fn ruled_out(analysis: &Analysis, positions: &[usize], side: usize) -> Option<String> {
    let each = positions.iter().map(|it| interval(analysis, *it, analysis.cases[*it].comparison(side)?));
    let widest = |a: Interval, b: Interval| Interval { low: a.low.min(b.low), high: a.high.max(b.high) };
    let Interval { low, high } = Option::<Vec<_>>::from_iter(each)?.into_iter().reduce(widest)?;
    let parts = [
        (low < 1.0).then(|| format!("a loss of {}", beyond(low))),
        (high > 1.0).then(|| format!("a gain of {}", beyond(high))),
    ];
    Some(words::list(&Vec::from_iter(parts.into_iter().flatten()), "and"))
}

/// Its interval leaves out no change, and it is undecided only because the run has many comparisons.
pub fn may_be_chance(analysis: &Analysis, position: usize, comparison: &Comparison) -> bool {
    interval(analysis, position, comparison).is_some_and(|it| shows_a_change(analysis, it))
}

fn shows_a_change(analysis: &Analysis, interval: Interval) -> bool {
    !interval.contains(1.0) && !interval.is_within(analysis.run.header.experiment.method.margin)
}

pub fn about_chance(analysis: &Analysis) -> Option<String> {
    let all = analysis.cases.iter().enumerate();
    let all = Vec::from_iter(
        all.flat_map(|(position, case)| case.comparisons.iter().map(move |it| (position, it))),
    );
    let count = all.iter().filter(|(position, it)| may_be_chance(analysis, *position, it)).count();
    chance_among(count, all.len())
}

/// The same for the values of a sweep, whose comparisons with one another are counted apart.
pub fn about_chance_in_the_sweep(analysis: &Analysis) -> Option<String> {
    let doubted = analysis.points.iter().filter(|it| it.is_undecided_for_noise).filter_map(|it| it.interval);
    chance_among(doubted.filter(|it| shows_a_change(analysis, *it)).count(), analysis.points.len())
}

fn chance_among(count: usize, comparisons: usize) -> Option<String> {
    (count > 0).then(|| {
        format!(
            "{} still undecided although {} on one side of zero: among {}, chance alone does that to some, so a verdict takes a clearer one.",
            if count == 1 { "One is".to_owned() } else { format!("{count} are") },
            if count == 1 { "its interval lies" } else { "their intervals lie" },
            words::count(comparisons, "comparison")
        )
    })
}

/// What to pass for more rounds of this case.
pub fn flag_for_more(analysis: &Analysis, case: &JudgedCase) -> &'static str {
    match analysis.run.header.experiment.method.rounds {
        _ if case.record.is_a_soak() => "--rounds",
        Some(_) => "--budget, without --rounds",
        None => "--budget",
    }
}
