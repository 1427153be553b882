//! When a case has had enough rounds. No other file matches on the rule. No I/O.

use super::budget::Budget;
use super::case::PreparedCase;
use crate::experiment::Method;
use crate::stats::{self, Confidence, Gate, MIN_ROUNDS, Standing};
use crate::store::{CaseRecord, Ending};
use std::time::Duration;

/// A few quiet rounds prove little about a stall that comes every ten seconds.
const EARLIEST_STOP: Duration = Duration::from_secs(15);

/// All but the first also stop when the budget is spent.
pub enum StopRule<'a> {
    Rounds(usize),
    Precise,
    /// Precise, and with a verdict that stands among all of its group's.
    Decided,
    /// For a step of a search, whose answer is measured afresh. It gets all records of the group.
    Settled(&'a dyn Fn(&[&CaseRecord]) -> bool),
}

impl StopRule<'_> {
    pub(super) fn ending(
        &self,
        case: &PreparedCase,
        record: &CaseRecord,
        budget: &Budget,
        group: &[&CaseRecord],
    ) -> Option<Ending> {
        let (method, done) = (&case.experiment.method, record.rounds.len());
        // With fewer, the whole of a search would have been for nothing.
        let is_stretched = method.budget.is_none() || case.experiment.inquiry.is_some();
        let usual_fewest = if is_stretched { MIN_ROUNDS } else { 1 };
        let (fewest, is_met) = match self {
            StopRule::Rounds(rounds) => return (done >= *rounds).then_some(Ending::RoundsDone),
            StopRule::Precise => (
                usual_fewest,
                budget.spent >= EARLIEST_STOP.min(budget.limit / 3) && is_precise(case, record),
            ),
            // What is proved is the speed of all together, to which a case that is decided still adds.
            StopRule::Decided if case.experiment.inquiry.is_some() => {
                (usual_fewest, done >= 2 * MIN_ROUNDS && is_precise(case, record))
            }
            StopRule::Decided => {
                (usual_fewest, is_precise(case, record) && is_decided(case, record, group.len()))
            }
            StopRule::Settled(is_settled) => (Method::FEWEST_ROUNDS_IN_A_SEARCH, is_settled(group)),
        };
        match done >= fewest && !budget.has_room_for_a_round() {
            true => Some(Ending::BudgetSpent),
            false => (done > 0 && is_met).then_some(Ending::Precise),
        }
    }
}

fn is_precise(case: &PreparedCase, record: &CaseRecord) -> bool {
    let method = &case.experiment.method;
    case.judged_pairs(record).into_iter().all(|pair @ [from, to]| {
        let Some(estimate) = record.judged_speed(pair) else { return false };
        let is_unclear = |gate: Gate| {
            case.is_one_point(pair)
                && gate.standing(estimate, Confidence::AfterEarlyStop) == Standing::Unclear
        };
        // Centred, its size does not excuse a wider interval.
        let judged = if from == to || method.is_sharpening { estimate.centred() } else { estimate };
        stats::precise_enough(judged, method.precision) && !method.gate().is_some_and(is_unclear)
    })
}

fn is_decided(case: &PreparedCase, record: &CaseRecord, cases: usize) -> bool {
    let (margin, comparisons) = (case.experiment.method.margin, (cases * (case.sides.len() - 1)) as f64);
    case.judged_pairs(record).into_iter().all(|[from, to]| {
        let Some(estimate) = record.speed_between(from, to).filter(|_| from != to) else { return true };
        estimate.interval(Confidence::AfterEarlyStop).is_some_and(|interval| interval.is_within(margin))
            || estimate.p_value(Confidence::AfterEarlyStop).is_some_and(|chance| chance * comparisons < 0.05)
    })
}
