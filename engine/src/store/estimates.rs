//! A case's rounds, summed up. Rounds that share their luck count as one observation.

use super::{CaseRecord, Dropout, Ending, Round, Totals};
use crate::stats::{Confidence, Estimate, Gate, Quotient};
use std::borrow::Cow;
use std::collections::BTreeMap;

impl CaseRecord {
    pub fn sum(&self, side: usize, count: impl Fn(&Totals) -> u64) -> u64 {
        self.totals(side).map(count).sum()
    }

    /// On one kind of machine, as all absolute figures are.
    pub fn totals(&self, side: usize) -> impl Iterator<Item = &Totals> {
        self.comparable_rounds().map(move |round| &round.sides[side].totals)
    }

    fn comparable_rounds(&self) -> impl Iterator<Item = &Round> {
        self.rounds.iter().filter(|round| !round.conditions.is_elsewhere)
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
        self.between(0, side, measure)
    }

    /// Each machine has a ratio of its own, so with several, each is one observation.
    fn between(&self, from: usize, to: usize, measure: impl Fn(&Totals) -> Quotient) -> Option<Estimate> {
        let on = |rounds: &Vec<&Round>| {
            let whole =
                rounds.iter().copied().filter(|round| !round.sides.iter().any(|it| it.totals.is_a_sketch()));
            Estimate::of_totals(&pairs(&observations(whole), from, to, &measure))
        };
        match &Vec::from_iter(self.by_machine().into_values())[..] {
            [only] => on(only),
            several => Estimate::across(&Vec::from_iter(several.iter().filter_map(on).map(Estimate::ratio))),
        }
    }

    /// Two sides' `measure`, for each independent observation on one kind of machine.
    pub fn pairs(
        &self,
        from: usize,
        to: usize,
        measure: impl Fn(&Totals) -> Quotient,
    ) -> Vec<(Quotient, Quotient)> {
        let groups = match &Vec::from_iter(
            grouped(self.comparable_rounds(), |_, round| round.conditions.machine).into_values(),
        )[..]
        {
            [only] => observations(only.iter().copied()),
            several => several.to_vec(),
        };
        pairs(&groups, from, to, measure)
    }

    pub fn by_machine(&self) -> BTreeMap<usize, Vec<&Round>> {
        grouped(self.rounds.iter(), |_, round| round.conditions.machine)
    }

    /// Itself, and then each machine that its absolute figures leave out. Trouble on any of them is in the ratio.
    pub fn views(&self) -> impl Iterator<Item = Cow<'_, CaseRecord>> {
        let elsewhere = self.rounds.iter().filter(|round| round.conditions.is_elsewhere);
        let alone = |rounds: Vec<&Round>| {
            let mut rounds = Vec::from_iter(rounds.into_iter().cloned());
            rounds.iter_mut().for_each(|round| round.conditions.is_elsewhere = false);
            Cow::Owned(CaseRecord { rounds, ..CaseRecord::default() })
        };
        let machines = grouped(elsewhere, |_, round| round.conditions.machine);
        [Cow::Borrowed(self)].into_iter().chain(machines.into_values().map(alone))
    }

    /// If just one of the two timed out, the ratio as it would be had its statement ended just then.
    pub fn bound_between(&self, from: usize, to: usize) -> Option<f64> {
        let lead = |timeout: &Dropout, rival: usize| {
            Some(timeout.rivals.get(rival).copied()?? / timeout.speed).filter(|_| !timeout.failed)
        };
        let bound = match (self.dropout(from), self.dropout(to)) {
            (Some(timeout), None) => lead(timeout, to)?,
            (None, Some(timeout)) => lead(timeout, from)?.recip(),
            _ => return None,
        };
        bound.ln().is_finite().then_some(bound)
    }

    /// The speed of one side over another's. None if either dropped out.
    pub fn speed_between(&self, from: usize, to: usize) -> Option<Estimate> {
        self.between(from, to, Totals::speed).filter(|_| self.dropout(from).or(self.dropout(to)).is_none())
    }

    /// The second side's speed over the first's, or the plain speed of one that is given twice.
    pub fn judged_speed(&self, [from, to]: [usize; 2]) -> Option<Estimate> {
        if from == to { self.own_estimate(to, Totals::speed) } else { self.speed_between(from, to) }
    }

    /// A side's speed over the baseline's, in the rounds that were run to confirm it.
    pub fn fresh_speed(&self, side: usize) -> Option<Estimate> {
        let fresh = observations(self.rounds.iter().filter(|round| round.conditions.confirms));
        Estimate::of_totals(&pairs(&fresh, 0, side, Totals::speed))
    }

    /// Whether it is to get another round: to come to its end, or to confirm that it is beyond the gate.
    pub fn is_open(&self, gate: Option<Gate>) -> bool {
        // Sharpening begins a new attempt.
        let fresh = self.rounds.iter().rev().take_while(|round| round.conditions.confirms).count();
        let is_beyond = |gate: Gate| {
            let mut speeds = (1..self.rounds.first().map_or(0, |round| round.sides.len()))
                .filter_map(|side| self.speed_between(0, side));
            speeds.any(|speed| gate.suspects(speed, self.confidence()))
        };
        match (&self.ending, gate) {
            (None, _) => true,
            (Some(Ending::Invalid { .. } | Ending::DroppedOut), _) | (_, None) => false,
            (_, Some(gate)) if fresh == 0 => is_beyond(gate),
            (_, Some(gate)) => fresh < gate.fresh_rounds_after(self.rounds.len() - fresh),
        }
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
        let error = self
            .speed_between(0, side)?
            .standard_error()
            .filter(|_| self.layouts() > 1 && self.by_machine().len() == 1)?;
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
    grouped(rounds, |number, round| round.conditions.layout.unwrap_or(number)).into_values().collect()
}

fn grouped<'a>(
    rounds: impl Iterator<Item = &'a Round>,
    key: fn(usize, &Round) -> usize,
) -> BTreeMap<usize, Vec<&'a Round>> {
    let mut groups = BTreeMap::<usize, Vec<&Round>>::new();
    rounds.enumerate().for_each(|(number, round)| groups.entry(key(number, round)).or_default().push(round));
    groups
}

fn pairs(
    groups: &[Vec<&Round>],
    from: usize,
    to: usize,
    measure: impl Fn(&Totals) -> Quotient,
) -> Vec<(Quotient, Quotient)> {
    let of = |rounds: &[&Round], side: usize| {
        Quotient::total(rounds.iter().map(|round| measure(&round.sides[side].totals)))
    };
    groups.iter().map(|rounds| (of(rounds, from), of(rounds, to))).collect()
}
