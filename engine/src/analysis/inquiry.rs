//! Judges what a search found, from the fresh rounds alone.

use super::Analysis;
use super::effect::Effect;
use super::tuning::JudgedTuning;
use crate::experiment::inquiry::{self, Changes, Group, Inquiry};
use crate::stats::Interval;

/// Of the whole change, on the log scale. A pair with less is not where the change happened.
const MOST_OF_IT: f64 = 0.6;

/// A pair with more than this of it has been partly undone somewhere else.
const FAR_MORE: f64 = 1.5;

pub enum Conclusion<'a> {
    Attribution(JudgedAttribution<'a>),
    Bisection(JudgedBisection<'a>),
    Tuning(JudgedTuning<'a>),
    Replanning(&'a inquiry::Replanning, Vec<JudgedReplanned<'a>>),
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

pub struct JudgedReplanned<'a> {
    pub found: &'a inquiry::Replanned,
    /// The new build over the old.
    pub change: Option<Effect>,
    /// With the setting: over the new build, and over the old.
    pub cured: Option<Effect>,
    pub against_old: Option<Effect>,
    pub outcome: ReplanOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplanOutcome {
    NotSlower,
    Restored,
    /// It is surely faster with the setting, and may still be slower than it was.
    Helped,
    NoCure,
}

impl<'a> JudgedReplanned<'a> {
    fn of(analysis: &Analysis, found: &'a inquiry::Replanned) -> Self {
        let between = |from, to| Effect::in_some(analysis, from, to, |name| name == found.workload);
        let [cured, against_old] = [1, 0].map(|from| between(from, found.side?));
        let (change, margin) = (between(0, 1), analysis.run.header.experiment.method.margin);
        let outcome = match (
            change.filter(|it| it.is_sure && it.ratio < 1.0),
            cured.filter(|it| it.is_sure && it.ratio > 1.0),
        ) {
            (None, _) => ReplanOutcome::NotSlower,
            (_, None) => ReplanOutcome::NoCure,
            _ if against_old
                .is_some_and(|it| it.ratio > 1.0 - margin || (found.has_old_plan && !it.is_sure)) =>
            {
                ReplanOutcome::Restored
            }
            _ => ReplanOutcome::Helped,
        };
        JudgedReplanned { found, change, cured, against_old, outcome }
    }
}

impl Group {
    /// Of a group that was found by its plans, only the cases that have other plans count.
    fn effect(&self, analysis: &Analysis, kept: usize) -> Option<Effect> {
        let is_changed =
            |name: &str| self.workings.is_empty() || self.workings.iter().any(|it| it.workload == name);
        Effect::in_some(analysis, self.without, kept, is_changed)
    }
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

impl<'a> Analysis<'a> {
    /// None unless the run confirms a search and has a valid case.
    pub fn conclusion(&self) -> Option<Conclusion<'a>> {
        let between = |from, to| Effect::between(self, from, to);
        Some(match self.run.header.experiment.inquiry.as_ref()? {
            Inquiry::Tuning(search) => Conclusion::Tuning(JudgedTuning::of(self, search)),
            _ if self.cases.iter().all(|case| case.cause_of_invalidity().is_some()) => return None,
            Inquiry::Replanning(search) => Conclusion::Replanning(
                search,
                search.cases.iter().map(|found| JudgedReplanned::of(self, found)).collect(),
            ),
            Inquiry::Attribution(search) => {
                let effect = |group: &Group| group.effect(self, search.kept).filter(|effect| effect.is_sure);
                let mut causes =
                    Vec::from_iter(search.groups.iter().filter_map(|group| Some((group, effect(group)?))));
                let unconfirmed =
                    Vec::from_iter(search.groups.iter().filter(|group| effect(group).is_none()));
                let mut kept = search.kept;
                // The other may do part of the same, and would make the one that is left look small.
                if let ([(_, size)], [other]) = (&mut causes[..], &unconfirmed[..])
                    && other.workings.is_empty()
                {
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
