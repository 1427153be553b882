//! Judges what a search found, from the fresh rounds alone.

use super::case::JudgedCase;
use super::guards::Guards;
use super::{Analysis, Verdict, verdict};
use crate::experiment::inquiry::{self, Changes, Group, Inquiry};
use crate::stats::Interval;
use crate::store::Header;
use std::cmp::Ordering;

/// Of the whole change, on the log scale. A pair with less is not where the change happened.
const MOST_OF_IT: f64 = 0.6;

/// A pair with more than this of it has been partly undone somewhere else.
const FAR_MORE: f64 = 1.5;

/// One side's speed over another's.
#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub ratio: f64,
    /// None after one round, or a timeout.
    pub interval: Option<Interval>,
    /// After a timeout, how the true ratio compares with this one.
    pub truth: Ordering,
    pub is_sure: bool,
    pub is_same: bool,
    /// Something other than the servers set the pace, or one of them dropped operations.
    pub is_masked: bool,
}

impl Effect {
    fn between(header: &Header, case: &JudgedCase, from: usize, to: usize) -> Option<Self> {
        let (record, guards) = (case.record, Guards::of(header, case.case, case.record, [from, to]));
        let (ratio, interval, truth, verdict) = match record.bound_between(from, to) {
            Some(bound) => {
                let is_a_floor = record.dropout(from).is_some();
                let truth = if is_a_floor { Ordering::Greater } else { Ordering::Less };
                (bound, None, truth, verdict::of_timeout(bound, is_a_floor))
            }
            None => {
                let estimate = record.speed_between(from, to)?;
                let interval = estimate.interval(record.confidence());
                let verdict = guards.on(interval, true).verdict(header.experiment.method.margin);
                (estimate.ratio(), interval, Ordering::Equal, verdict)
            }
        };
        Some(Effect {
            ratio,
            interval,
            truth,
            is_sure: matches!(verdict, Verdict::Faster | Verdict::Slower),
            is_same: verdict == Verdict::Same,
            is_masked: guards.could_hide_a_difference(),
        })
    }
}

pub enum Conclusion<'a> {
    Attribution(JudgedAttribution<'a>),
    Bisection(JudgedBisection<'a>),
}

pub struct JudgedAttribution<'a> {
    pub search: &'a inquiry::Attribution,
    /// The changed side over the base.
    pub whole: Option<Effect>,
    /// Of all the differing settings together.
    pub of_the_settings: Option<Effect>,
    /// Those that held up, largest first, each against the same configuration without it.
    pub causes: Vec<(&'a Group, Effect)>,
    pub unconfirmed: Vec<&'a Group>,
    /// Of all other settings together. None if there are none.
    pub rest: Option<Effect>,
    /// Of the build and the side options. None if they are the same.
    pub of_the_build: Option<Effect>,
}

pub struct JudgedBisection<'a> {
    pub search: &'a inquiry::Bisection,
    /// The last over the first.
    pub whole: Option<Effect>,
    /// Of the pair.
    pub step: Option<Effect>,
    pub outcome: BisectOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BisectOutcome {
    /// The pair holds most of the change.
    Found,
    /// It holds far more than the whole, so what lasts may lie elsewhere.
    Undone,
    /// It holds little of it.
    Gradual,
    /// The ends differ, but the noise hid where.
    Unconfirmed,
    /// The ends do not differ surely.
    Absent,
}

impl JudgedAttribution<'_> {
    pub fn is_a_gain(&self) -> bool {
        self.of_the_settings.is_none_or(|all| all.ratio >= 1.0)
    }

    /// The changes that pull the same way as all of them together.
    pub fn smallest_configuration(&self) -> Changes {
        let along = self.causes.iter().filter(|(_, effect)| (effect.ratio > 1.0) == self.is_a_gain());
        along.flat_map(|(group, _)| group.changes.clone()).collect()
    }
}

/// What is given up with a setting, if it is durability.
pub fn risk_of(name: &str, value: &str) -> Option<&'static str> {
    let value = value.to_ascii_lowercase();
    // The server takes any unique beginning of a word.
    let is_off = ["0", "of", "off"].contains(&value.as_str())
        || (!value.is_empty() && ["false", "no"].iter().any(|word| word.starts_with(&value)));
    match name {
        "fsync" | "full_page_writes" if is_off => Some("a power failure can corrupt the database"),
        "synchronous_commit" if is_off => Some("a crash loses the last commits"),
        "wal_level" if value == "minimal" => Some("there can be no replica and no point-in-time recovery"),
        _ => None,
    }
}

impl<'a> Analysis<'a> {
    /// None unless the run confirms a search and its case is valid.
    pub fn conclusion(&self) -> Option<Conclusion<'a>> {
        let (experiment, case) = (
            &self.run.header.experiment,
            self.cases.first().filter(|case| case.cause_of_invalidity().is_none())?,
        );
        let between = |from, to| Effect::between(&self.run.header, case, from, to).filter(|_| from != to);
        Some(match experiment.inquiry.as_ref()? {
            Inquiry::Attribution(search) => {
                let effect =
                    |group: &Group| between(group.without, search.kept).filter(|effect| effect.is_sure);
                let mut causes =
                    Vec::from_iter(search.groups.iter().filter_map(|group| Some((group, effect(group)?))));
                let unconfirmed =
                    Vec::from_iter(search.groups.iter().filter(|group| effect(group).is_none()));
                let mut kept = search.kept;
                // The other may do part of the same, and would make the one that is left look small.
                if let ([(_, size)], [other]) = (&mut causes[..], &unconfirmed[..]) {
                    kept = other.without;
                    *size = between(search.ground, kept).unwrap_or(*size);
                }
                causes.sort_by(|a, b| b.1.ratio.ln().abs().total_cmp(&a.1.ratio.ln().abs()));
                let explained = if causes.is_empty() { search.ground } else { kept };
                Conclusion::Attribution(JudgedAttribution {
                    search,
                    whole: between(0, 1),
                    causes,
                    unconfirmed,
                    of_the_settings: between(search.ground, 1),
                    rest: between(explained, 1),
                    of_the_build: between(0, search.ground),
                })
            }
            Inquiry::Bisection(search) => {
                let (whole, step) = (between(search.first, search.last), between(0, 1));
                Conclusion::Bisection(JudgedBisection {
                    search,
                    whole,
                    step,
                    outcome: outcome(search, whole, step),
                })
            }
        })
    }
}

fn outcome(search: &inquiry::Bisection, whole: Option<Effect>, step: Option<Effect>) -> BisectOutcome {
    let Some(whole) = whole.filter(|whole| whole.is_sure) else { return BisectOutcome::Absent };
    let share = |ratio: f64| ratio.ln() / whole.ratio.ln();
    let Some(step) = step.filter(|_| search.has_searched || search.candidates == 2) else {
        return BisectOutcome::Unconfirmed;
    };
    let is_along = step.is_sure && share(step.ratio) > 0.0;
    // After a timeout, the ratios are only bounds.
    let Some(Interval { low, high }) = step.interval.filter(|_| whole.interval.is_some()) else {
        return if is_along { BisectOutcome::Found } else { BisectOutcome::Unconfirmed };
    };
    match share(step.ratio) {
        size if is_along && size > FAR_MORE && share(low).min(share(high)) > 1.0 => BisectOutcome::Undone,
        size if is_along && size >= MOST_OF_IT => BisectOutcome::Found,
        _ if is_along || (search.saw_several_steps && share(low).max(share(high)) < MOST_OF_IT) => {
            BisectOutcome::Gradual
        }
        _ => BisectOutcome::Unconfirmed,
    }
}
