//! Judges what `tune` found, from the fresh rounds alone.

use super::effect::Effect;
use super::safety::Deferred;
use super::{Analysis, JudgedCase, Verdict};
use crate::experiment::tuning::{TunedLine, Tuning};

const TUNED: usize = 1;

pub struct JudgedTuning<'a> {
    pub search: &'a Tuning,
    /// The tuned side over the start.
    pub gain: Option<Effect>,
    /// Each against the same configuration without it, the largest first.
    pub lines: Vec<(&'a TunedLine, Option<Effect>)>,
    /// The cases that are surely slower on the tuned side, with their ratios, the worst first.
    pub slower: Vec<(String, f64)>,
    pub outcome: TuningOutcome,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TuningOutcome {
    Proved,
    /// The search or its proof was cut off.
    Unfinished,
    NothingFound,
    /// The search found something, and it was not `faster` in fresh rounds.
    NotProved,
    /// With what is wrong.
    Harmful(String),
}

impl<'a> JudgedTuning<'a> {
    pub(super) fn of(analysis: &Analysis<'a>, search: &'a Tuning) -> Self {
        let between = |from| Effect::between(analysis, from, TUNED);
        let gain = search.lines.first().and_then(|_| between(0));
        let mut lines = Vec::from_iter(search.lines.iter().map(|line| (line, between(line.without))));
        let size = |effect: &Option<Effect>| effect.map_or(0.0, |it| it.ratio);
        lines.sort_by(|a, b| size(&b.1).total_cmp(&size(&a.1)));

        // The sides without a line would raise the bar for this warning, so each case goes by its own interval.
        let slower = |case: &JudgedCase| {
            let comparison = case.comparison(TUNED)?;
            let margin = analysis.run.header.experiment.method.margin;
            let is_sure =
                comparison.interval.is_some_and(|it| it.high < 1.0 && comparison.ratio < Some(1.0 - margin));
            (is_sure || comparison.verdict == Verdict::Slower)
                .then_some((case.title.clone(), comparison.ratio?))
        };
        let mut slower =
            Vec::from_iter(analysis.cases.iter().filter(|_| analysis.cases.len() > 1).filter_map(slower));
        slower.sort_by(|a, b| a.1.total_cmp(&b.1));

        let outcome = match analysis.cases.iter().find_map(|case| harm(case, search)) {
            _ if search.is_searching => TuningOutcome::Unfinished,
            _ if search.lines.is_empty() => TuningOutcome::NothingFound,
            _ if !analysis.run.complete => TuningOutcome::Unfinished,
            Some(harm) => TuningOutcome::Harmful(harm),
            None if gain.is_some_and(|gain| gain.is_sure && gain.ratio > 1.0) => TuningOutcome::Proved,
            None => TuningOutcome::NotProved,
        };
        JudgedTuning { search, gain, lines, slower, outcome }
    }
}

fn harm(case: &JudgedCase, search: &Tuning) -> Option<String> {
    let (record, title) = (case.record, &case.title);
    let puts_off = |line: &&TunedLine| {
        Deferred::by(&line.name).is_some_and(|work| !work.is_met(record, 0) || !work.is_met(record, TUNED))
    };
    if search.lines.is_empty() || record.dropout(0).is_some() {
        None
    } else if case.cause_of_invalidity().is_some() || record.dropout(TUNED).is_some() {
        Some(format!("{title} failed or timed out"))
    } else if case.returns_other_rows(TUNED) {
        Some(format!("{title} returned other rows"))
    } else {
        search.lines.iter().find(puts_off).map(|line| format!("{} may only have put work off", line.name))
    }
}
