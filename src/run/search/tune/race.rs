//! When a trial has gone on for long enough, what it showed, and which candidates are still due. No I/O.

use super::candidates::CandidateValue;
use crate::experiment::tuning::{Trial, TrialOutcome};
use crate::run::search::narrowing::SpeedChange;

/// After one round and after two, a candidate below these is dropped.
const POOR: [f64; 2] = [0.8, 0.93];
/// A candidate that gained nothing gets another trial once the others have changed, and a close call a third.
const MOST_TRIALS: usize = 2;

/// None while it is open.
pub fn outcome(reading: SpeedChange, rounds: usize, margin: f64) -> Option<TrialOutcome> {
    match POOR.get(rounds.max(1) - 1) {
        Some(poor) if reading.size < poor.ln() => Some(TrialOutcome::Poor),
        _ if reading.is_a_difference(margin) && reading.size < 0.0 => Some(TrialOutcome::Poor),
        // A line that is taken by luck costs more trials than this costs rounds.
        _ if reading.is_a_difference(margin) && reading.size - reading.half_width > margin => {
            Some(TrialOutcome::Taken)
        }
        _ => (reading.size + reading.half_width < 2.0 * margin).then_some(TrialOutcome::NoGain),
    }
}

/// Once its time has run out.
pub fn last_word(reading: SpeedChange, rounds: usize, margin: f64) -> TrialOutcome {
    outcome(reading, rounds, margin).unwrap_or(match reading.size > margin {
        true if reading.is_a_difference(margin) => TrialOutcome::Taken,
        true => TrialOutcome::Close,
        false => TrialOutcome::NoGain,
    })
}

/// Each with the number of trials that it has had. New ones come first, and then the close calls.
pub fn due<'a>(candidates: &'a [CandidateValue], trials: &[Trial]) -> Vec<(&'a CandidateValue, usize)> {
    let rank = |candidate: &'a CandidateValue| {
        let is_own = |it: &&Trial| it.name == candidate.name && it.value.as_ref() == Some(&candidate.value);
        let count = trials.iter().filter(is_own).count();
        let Some(last) = trials.iter().rposition(|it| is_own(&it)) else { return Some((0, candidate, 0)) };
        let taken = Vec::from_iter(trials[last..].iter().filter(|it| it.outcome == TrialOutcome::Taken));
        let has_new_company = !taken.is_empty() && taken.iter().all(|it| it.name != candidate.name);
        match trials[last].outcome {
            TrialOutcome::Close if count <= MOST_TRIALS => Some((1, candidate, count)),
            TrialOutcome::NoGain | TrialOutcome::Poor if count < MOST_TRIALS && has_new_company => {
                Some((2, candidate, count))
            }
            _ => None,
        }
    };
    let mut due = Vec::from_iter(candidates.iter().filter_map(rank));
    due.sort_by_key(|(rank, ..)| *rank);
    due.into_iter().map(|(_, candidate, count)| (candidate, count)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use TrialOutcome::*;

    #[test]
    fn a_poor_candidate_goes_early_and_a_good_one_needs_its_interval() {
        let after = |rounds, ratio: f64, half_width| {
            outcome(SpeedChange { size: ratio.ln(), half_width }, rounds, 0.02)
        };
        let unknown = f64::INFINITY;
        assert_eq!(
            [after(1, 0.7, unknown), after(1, 0.9, unknown), after(2, 0.9, unknown)],
            [Some(Poor), None, Some(Poor)]
        );
        assert_eq!(
            [after(2, 3.0, unknown), after(3, 1.3, 0.1), after(3, 1.05, 0.1)],
            [None, Some(Taken), None]
        );
        assert_eq!(after(9, 1.0, 0.03), Some(NoGain));
        assert_eq!(last_word(SpeedChange { size: 0.05, half_width: 0.1 }, 9, 0.02), Close);
    }

    #[test]
    fn time_goes_to_new_candidates_then_to_close_calls_then_to_those_with_new_company() {
        let candidates = ["a", "b", "c", "d"].map(|name| CandidateValue {
            name: name.into(),
            value: "1".into(),
            reason: "".into(),
        });
        let trial = |(name, outcome): (&str, _)| Trial {
            name: name.into(),
            value: Some("1".into()),
            outcome,
            ..Trial::default()
        };
        let due_after = |trials: Vec<_>| {
            String::from_iter(
                due(&candidates, &Vec::from_iter(trials.into_iter().map(trial))).iter().map(|it| &*it.0.name),
            )
        };
        assert_eq!(due_after(vec![("a", NoGain), ("b", Close)]), "cdb");
        assert_eq!(due_after(vec![("a", NoGain), ("b", Close), ("c", Taken)]), "dba");
        assert_eq!(due_after(vec![("a", NoGain), ("b", Taken), ("a", NoGain), ("c", Taken)]), "d");
    }
}
