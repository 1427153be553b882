//! `--fail-if-slower`: whether the run may pass.

use super::case::JudgedCase;
use super::comparison::Comparison;
use super::guards::Guards;
use super::{Analysis, Doubt, Shirker, Verdict};
use crate::stats::{Gate, Standing};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Pass,
    Fail,
    Undecided,
}

/// Why a comparison does not pass. The first three make the gate fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Objection {
    OtherRows,
    TimedOut,
    Slower,
    Invalid,
    Doubt(Doubt),
    /// It seems slower, and fresh rounds did not confirm that or were not run.
    Unconfirmed,
    /// Something other than the servers set the pace.
    Hidden,
    Imprecise,
}

pub struct Ruling<'a> {
    pub gate: Gate,
    pub decision: Decision,
    /// The gravest first.
    pub objections: Vec<(Objection, &'a JudgedCase<'a>, &'a Comparison)>,
}

impl Objection {
    pub fn fails(self) -> bool {
        self <= Objection::Slower
    }
}

impl Analysis<'_> {
    /// None without a gate, and for a shard, which sees too little to rule.
    pub fn ruling(&self) -> Option<Ruling<'_>> {
        let experiment = &self.run.header.experiment;
        let gate =
            experiment.method.gate().filter(|_| experiment.shard.is_none_or(|shard| shard.count == 1))?;
        let count = experiment.cases().count() * (experiment.sides.len() - 1);
        let all = Vec::from_iter(
            self.cases.iter().flat_map(|case| case.comparisons.iter().map(move |it| (case, it))),
        );
        let objection =
            |(case, comparison)| Some((self.objection(gate, case, comparison, count)?, case, comparison));
        let mut objections = Vec::from_iter(all.iter().copied().filter_map(objection));
        for &(case, comparison) in &all {
            let doubts = case.doubts(&self.run.header, comparison.side);
            objections.extend(doubts.into_iter().map(|doubt| (Objection::Doubt(doubt), case, comparison)));
        }
        objections.sort_by_key(|(objection, ..)| *objection);
        let decision = match objections.first() {
            Some((objection, ..)) if objection.fails() => Decision::Fail,
            None if self.run.complete && !all.is_empty() && !self.has_invalid_case() => Decision::Pass,
            _ => Decision::Undecided,
        };
        Some(Ruling { gate, decision, objections })
    }

    fn objection(
        &self,
        gate: Gate,
        case: &JudgedCase,
        comparison: &Comparison,
        count: usize,
    ) -> Option<Objection> {
        let (side, record) = (comparison.side, case.record);
        let guards = Guards::of(&self.run.header, case.case, record, [0, side]);
        let favours_the_baseline = guards.is_held_back[0] || guards.shirker == Some(Shirker::Baseline);
        Some(match (comparison.verdict, comparison.dropped_out, record.speed_between(0, side)) {
            _ if case.returns_other_rows(side) => Objection::OtherRows,
            (Verdict::Invalid, ..) => Objection::Invalid,
            (Verdict::Faster, Some(_), _) => return None,
            // A timeout has recurred before it counts.
            (Verdict::Slower, Some(_), _) if comparison.ratio < Some(gate.floor()) => Objection::TimedOut,
            (.., None) => Objection::Imprecise,
            (verdict, _, Some(speed)) => {
                let is_confirmed =
                    record.fresh_speed(side).is_some_and(|fresh| gate.trips(speed, fresh, count));
                match gate.standing(speed, record.confidence()) {
                    Standing::Beyond
                        if is_confirmed && (verdict == Verdict::Slower || !favours_the_baseline) =>
                    {
                        Objection::Slower
                    }
                    Standing::Beyond => Objection::Unconfirmed,
                    Standing::Unclear => Objection::Imprecise,
                    Standing::Within if verdict != Verdict::Faster && guards.could_hide_a_difference() => {
                        Objection::Hidden
                    }
                    Standing::Within => return None,
                }
            }
        })
    }
}
