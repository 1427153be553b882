//! A case's rounds, summed up. Rounds that share their luck count as one observation.

use super::{CaseRecord, Ending, Round, Totals};
use crate::stats::{Confidence, Estimate, Quotient};
use std::collections::BTreeMap;

impl CaseRecord {
    pub fn sum(&self, side: usize, count: impl Fn(&Totals) -> u64) -> u64 {
        self.totals(side).map(count).sum()
    }

    pub fn totals(&self, side: usize) -> impl Iterator<Item = &Totals> {
        self.rounds.iter().map(move |round| &round.sides[side].totals)
    }

    /// One side's value of `measure` over all rounds.
    pub fn value(&self, side: usize, measure: impl Fn(&Totals) -> Quotient) -> Option<f64> {
        Quotient::total(self.totals(side).map(measure)).value()
    }

    /// A side's `measure` over the baseline's. For the baseline itself, which is asked for when it
    /// is the only side, this is its plain value.
    pub fn estimate(&self, side: usize, measure: impl Fn(&Totals) -> Quotient) -> Option<Estimate> {
        if side == 0 {
            return self.own_estimate(0, measure);
        }
        Estimate::of_totals(&self.pairs(0, side, measure))
    }

    /// Two sides' `measure`, for each independent observation.
    pub fn pairs(
        &self,
        from: usize,
        to: usize,
        measure: impl Fn(&Totals) -> Quotient,
    ) -> Vec<(Quotient, Quotient)> {
        let of = |rounds: &[&Round], side: usize| {
            Quotient::total(rounds.iter().map(|round| measure(&round.sides[side].totals)))
        };
        observations(self.rounds.iter()).iter().map(|rounds| (of(rounds, from), of(rounds, to))).collect()
    }

    /// The speed of one side over another's. None if either dropped out.
    pub fn speed_between(&self, from: usize, to: usize) -> Option<Estimate> {
        Estimate::of_totals(&self.pairs(from, to, Totals::speed))
            .filter(|_| self.dropout(from).or(self.dropout(to)).is_none())
    }

    /// A side's plain value, whose error holds the noise that all sides shared.
    pub fn own_estimate(&self, side: usize, measure: impl Fn(&Totals) -> Quotient) -> Option<Estimate> {
        let pairs = self.pairs(side, side, measure).into_iter();
        Estimate::of_totals(&Vec::from_iter(pairs.map(|(_, own)| (Quotient::new(1.0, 1.0), own))))
    }

    /// The number that its rounds were spread over.
    pub fn layouts(&self) -> usize {
        observations(self.rounds.iter().filter(|round| round.conditions.layout.is_some())).len()
    }

    /// How far one layout's speed lies from another's, with the noise of its rounds: the standard deviation of a
    /// side's ratio, shared out between that side and the baseline.
    pub fn spread_of_layouts(&self, side: usize) -> Option<f64> {
        let error = self.speed_between(0, side)?.standard_error().filter(|_| self.layouts() > 1)?;
        Some(error * (self.layouts() as f64 / 2.0).sqrt())
    }

    pub fn confidence(&self) -> Confidence {
        match self.ending {
            Some(Ending::Precise) => Confidence::AfterEarlyStop,
            _ => Confidence::Plain,
        }
    }
}

/// Each round alone, or all those of one layout.
fn observations<'a>(rounds: impl Iterator<Item = &'a Round>) -> Vec<Vec<&'a Round>> {
    let mut groups = BTreeMap::<usize, Vec<&Round>>::new();
    for (number, round) in rounds.enumerate() {
        groups.entry(round.conditions.layout.unwrap_or(number)).or_default().push(round);
    }
    groups.into_values().collect()
}
