//! Points of a sweep that share their rounds. Each has a record of its own, and a round's seed tells which belong together.

use super::{CaseRecord, Conditions, Dropout, Measurement, Plan, Round};
use std::collections::BTreeMap;

impl CaseRecord {
    /// Records are equal in this if all their rounds so far were shared.
    pub fn progress(&self) -> (bool, bool, Vec<u64>) {
        let seeds = self.rounds.iter().map(|round| round.conditions.seed);
        (self.plan.is_some(), self.ending.is_some(), seeds.collect())
    }

    /// One record with each side of the first point, then each of the next, and so on. All have the same [`Self::progress`].
    pub fn of_points(points: &[&CaseRecord]) -> CaseRecord {
        let plans = || points.iter().filter_map(|point| point.plan.as_ref());
        let counts = Option::<Vec<_>>::from_iter(plans().map(|plan| plan.operations_per_slice.clone()));
        let round = |(number, first): (usize, &Round)| Round {
            conditions: first.conditions.times(points.len() as f64),
            sides: points.iter().flat_map(|point| point.rounds[number].sides.clone()).collect(),
        };
        CaseRecord {
            plan: plans().next().map(|first| Plan {
                budget: plans().map(|plan| plan.budget).sum(),
                operations_per_slice: counts.map(|counts| counts.concat()),
                ..first.clone()
            }),
            ending: points[0].ending.clone(),
            seconds: points.iter().map(|point| point.seconds).sum(),
            rounds: points[0].rounds.iter().enumerate().map(round).collect(),
            ..CaseRecord::default()
        }
    }

    /// Takes over what `all`, a record [of points](Self::of_points), has gained for this one. The ending is left as it is.
    pub fn catch_up(&mut self, all: &CaseRecord, point: usize, points: usize) {
        let each = all.sizes.len() / points;
        let own = point * each..(point + 1) * each;
        let own_side = |side: usize| own.contains(&side).then_some(side % each);
        let round = |round: &Round| Round {
            conditions: Conditions {
                start_order: round.conditions.start_order.iter().copied().filter_map(own_side).collect(),
                ..round.conditions.times(1.0 / points as f64)
            },
            sides: round.sides[own.clone()].to_vec(),
        };
        let dropout = |it: &Dropout| {
            Some(Dropout { side: own_side(it.side)?, rivals: it.rivals[own.clone()].to_vec(), ..it.clone() })
        };
        let counts = |all: &Vec<u64>| own.clone().map(|side| all.get(side).copied().unwrap_or(0)).collect();
        self.plan = all.plan.as_ref().map(|plan| Plan {
            budget: plan.budget / points as u32,
            operations_per_slice: plan.operations_per_slice.as_ref().map(counts),
            ..plan.clone()
        });
        self.rounds.extend(all.rounds[self.rounds.len()..].iter().map(round));
        self.dropouts = all.dropouts.iter().filter_map(dropout).collect();
        (self.seconds, self.sizes) = (all.seconds / points as f64, all.sizes[own].to_vec());
    }

    /// The rounds shared with another point, as a case whose baseline is `side` here and whose other side is `side` there.
    pub fn paired_with(&self, other: &CaseRecord, side: usize) -> CaseRecord {
        let key = |round: &Round| (round.conditions.machine, round.conditions.seed);
        let theirs = BTreeMap::from_iter(other.rounds.iter().map(|round| (key(round), round)));
        let totals =
            |round: &Round| Measurement { totals: round.sides[side].totals.clone(), ..Default::default() };
        let pair = |own: &Round| {
            let sides = [own, theirs.get(&key(own))?].map(totals).into();
            Some(Round { conditions: own.conditions.clone(), sides })
        };
        CaseRecord {
            ending: self.ending.clone(),
            rounds: self.rounds.iter().filter_map(pair).collect(),
            ..CaseRecord::default()
        }
    }
}

impl Conditions {
    /// For what adds up over the points.
    fn times(&self, factor: f64) -> Conditions {
        Conditions {
            overhead_seconds: self.overhead_seconds * factor,
            cpu_capacity: self.cpu_capacity * factor,
            cpu_of_others: self.cpu_of_others * factor,
            cpu_stolen: self.cpu_stolen * factor,
            ..self.clone()
        }
    }
}
