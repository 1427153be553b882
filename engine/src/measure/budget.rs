//! The time that a group of cases has, and has used. No I/O.

use super::case::PreparedCase;
use super::needs::Grouping;
use super::planning;
use crate::stats::MIN_ROUNDS;
use crate::store::CaseRecord;
use crate::words;
use std::time::Duration;

pub struct Budget {
    pub limit: Duration,
    pub spent: Duration,
    /// A guess at the group's next round.
    pub next_round: Duration,
}

impl Budget {
    /// `case` is any of the group's.
    pub(super) fn of(case: &PreparedCase, records: &[&CaseRecord], last_round: Duration) -> Self {
        // Those that pool their time are not charged for one another's timeouts.
        let is_pooled = case.needs.grouping == Grouping::SharedRounds;
        let charged = records.iter().filter(|it| !is_pooled || (it.plan.is_some() && it.dropouts.is_empty()));
        let limits = charged.clone().filter_map(|record| Some(record.plan.as_ref()?.budget));
        let times = charged.map(|record| Duration::from_secs_f64(record.seconds));
        let (limit, spent) = match case.needs.is_one_sequence {
            true => (limits.max().unwrap_or_default(), times.max().unwrap_or_default()),
            false => (limits.sum(), times.sum()),
        };
        let next_round = match records {
            [record] => {
                overhead(record).unwrap_or_default()
                    + next_measuring(case, record) * case.sides_left(record).len() as u32
            }
            _ => last_round,
        };
        Budget { limit, spent, next_round }
    }

    pub fn left(&self) -> Duration {
        self.limit.saturating_sub(self.spent)
    }

    /// "6 rounds", or "at most 3 min".
    pub fn limit_in_words(&self, case: &PreparedCase) -> String {
        let rounds = case.experiment.method.rounds.map(|rounds| words::count(rounds, "round"));
        rounds.unwrap_or(at_most(case, self.left()))
    }

    pub(super) fn has_room_for_a_round(&self) -> bool {
        self.spent + self.next_round <= self.limit
    }
}

/// The rounds that test a search's answer are run even if they outlast the budget.
pub(super) fn at_most(case: &PreparedCase, time: Duration) -> String {
    match case.experiment.inquiry {
        Some(_) => format!("{MIN_ROUNDS} rounds, or more if they fit into {}", words::span(time)),
        None => format!("at most {}", words::span(time)),
    }
}

/// For each side. It is shortened if the rounds that must still come would not fit the user's budget.
pub(super) fn next_measuring(case: &PreparedCase, record: &CaseRecord) -> Duration {
    let (method, planned) = (&case.experiment.method, record.plan.as_ref().map(|plan| plan.measuring));
    let (planned, missing) = (
        planned.unwrap_or_default(),
        (planning::fewest_rounds(method) as usize).saturating_sub(record.rounds.len()),
    );
    let can_shrink =
        case.needs.grouping == Grouping::Alone && !case.needs.ends_by_itself && method.time.is_none();
    match method.budget.zip(overhead(record)) {
        Some((budget, overhead)) if missing > 0 && can_shrink => {
            let round =
                budget.saturating_sub(Duration::from_secs_f64(record.seconds)).div_f64(missing as f64 + 0.1);
            (round.saturating_sub(overhead) / case.sides_left(record).len().max(1) as u32)
                .clamp(planned / 2, planned)
        }
        _ => planned,
    }
}

/// What a round has cost beyond the measuring that was asked of it, at worst but for a fluke.
fn overhead(record: &CaseRecord) -> Option<Duration> {
    let mut overheads = Vec::from_iter(record.rounds.iter().map(|round| round.conditions.overhead_seconds));
    overheads.sort_by(f64::total_cmp);
    overheads.get(overheads.len() * 3 / 4).map(|seconds| Duration::from_secs_f64(*seconds))
}
