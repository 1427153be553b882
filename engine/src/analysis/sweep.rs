//! One value of a swept setting against another, on the same side and in the rounds that they shared.

use super::case::JudgedCase;
use super::fixed_rate;
use super::guards::Guards;
use super::verdict::Verdict;
use crate::stats::{self, Confidence, Estimate, Interval};
use crate::store::Header;
use std::collections::BTreeMap;

pub struct PointComparison {
    pub setting: String,
    /// Positions among the analysed cases. The first serves as the baseline.
    pub cases: [usize; 2],
    pub side: usize,
    pub ratio: f64,
    pub interval: Option<Interval>,
    pub rounds: usize,
    pub verdict: Verdict,
    /// Not because the driver or a fixed rate set the pace.
    pub is_undecided_for_noise: bool,
}

struct Candidate<'a> {
    setting: &'a str,
    cases: [usize; 2],
    side: usize,
    estimate: Estimate,
    confidence: Confidence,
    guards: Guards,
}

/// Each value against the first and against the one before it, with all else equal.
pub fn compare(header: &Header, cases: &[JudgedCase]) -> Vec<PointComparison> {
    let on_each_side = |(setting, pair)| {
        (0..header.sides.len()).filter_map(move |side| candidate(header, cases, setting, pair, side))
    };
    let candidates = Vec::from_iter(pairs(cases).into_iter().flat_map(on_each_side));
    let p_values = Vec::from_iter(candidates.iter().map(|it| it.estimate.p_value(it.confidence)));
    let judge = |(Candidate { setting, cases, side, estimate, confidence, guards }, declared)| {
        let interval = estimate.interval(confidence);
        let verdict = guards.on(interval, declared).verdict(header.experiment.method.margin);
        PointComparison {
            setting: setting.to_owned(),
            cases,
            side,
            ratio: estimate.ratio(),
            interval,
            rounds: estimate.rounds(),
            verdict,
            is_undecided_for_noise: verdict == Verdict::Undecided && !guards.could_hide_a_difference(),
        }
    };
    candidates.into_iter().zip(stats::holm(&p_values)).map(judge).collect()
}

fn pairs<'a>(cases: &'a [JudgedCase]) -> Vec<(&'a str, [usize; 2])> {
    let (mut earlier, mut pairs) = (BTreeMap::<_, [usize; 2]>::new(), Vec::new());
    for (position, case) in cases.iter().enumerate().filter(|(_, case)| case.cause_of_invalidity().is_none())
    {
        for setting in case.case.point.settings.keys() {
            let others = case.params.iter().filter(|param| param.name != *setting).map(|param| &param.value);
            let key = (&case.case.workload.name, case.case.point.time, setting, Vec::from_iter(others));
            let [first, last] = earlier.entry(key).or_insert([position; 2]);
            let mut baselines = vec![*first, std::mem::replace(last, position)];
            baselines.dedup();
            pairs.extend(
                baselines.into_iter().filter(|it| *it != position).map(|it| (&**setting, [it, position])),
            );
        }
    }
    pairs
}

fn candidate<'a>(
    header: &Header,
    all: &[JudgedCase],
    setting: &'a str,
    cases: [usize; 2],
    side: usize,
) -> Option<Candidate<'a>> {
    let [from, to] = cases.map(|position| &all[position]);
    let paired = from.record.paired_with(to.record, side);
    let estimate = paired
        .speed_between(0, 1)
        .filter(|_| from.record.dropout(side).or(to.record.dropout(side)).is_none())?;
    let own = [from, to].map(|case| Guards::of(header, case.case, case.record, [side; 2]));
    let guards = Guards {
        missed_the_rate: own.map(|guards| guards.missed_the_rate[0]),
        is_held_back: own.map(|guards| guards.is_held_back[0]),
        shirker: fixed_rate::shirker(&paired, 0, 1),
    };
    Some(Candidate { setting, cases, side, estimate, confidence: paired.confidence(), guards })
}
