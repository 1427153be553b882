//! One side against the baseline, in one case.

use super::insert_benchmark::ChangeMark;
use super::verdict::{self, Shirker};
use crate::analysis::Verdict;
use crate::analysis::guards::Guards;
use crate::analysis::validity::cause_of_invalidity;
use crate::experiment::Case;
use crate::stats::{Estimate, Interval};
use crate::store::{CaseRecord, Header, Totals};
use std::time::Duration;

pub struct Comparison {
    pub side: usize,
    /// Speed over the baseline's.
    pub ratio: Option<f64>,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
    /// For an undecided one, the budget that would probably decide it.
    pub time_to_decide: Option<Duration>,
    /// The one of the two that timed out or failed, or the side if both did. Any ratio is then only a bound.
    pub dropped_out: Option<usize>,
    /// At a fixed rate, the one that failed or skipped more of its operations.
    pub shirker: Option<Shirker>,
}

impl Comparison {
    pub(super) fn of_rounds(
        header: &Header,
        case: Case,
        record: &CaseRecord,
        side: usize,
        estimate: Option<Estimate>,
        declared: bool,
    ) -> Self {
        let guards = Guards::of(header, case, record, [0, side]);
        let interval = estimate.and_then(|estimate| estimate.interval(record.confidence()));
        let evidence = verdict::VerdictBasis {
            invalid: cause_of_invalidity(header, record).is_some(),
            ..guards.on(interval, declared)
        };
        let margin = header.experiment.method.margin;
        let verdict = evidence.verdict(margin);
        Comparison {
            side,
            ratio: estimate.map(Estimate::ratio),
            interval: evidence.interval,
            verdict,
            time_to_decide: evidence
                .time_to_decide(margin, record.seconds)
                .filter(|_| verdict == Verdict::Undecided && !guards.missed_the_rate.contains(&true)),
            dropped_out: None,
            shirker: evidence.shirker,
        }
    }

    /// None unless the side or the baseline dropped out of a valid case.
    pub(super) fn of_dropouts(header: &Header, record: &CaseRecord, side: usize) -> Option<Self> {
        let timeout = record.dropouts.iter().find(|timeout| [0, side].contains(&timeout.side))?;
        let both = record.dropout(0).is_some() && record.dropout(side).is_some();
        let ratio = record.bound_between(0, side);
        cause_of_invalidity(header, record).is_none().then(|| Comparison {
            side,
            ratio,
            interval: None,
            verdict: ratio.map_or(Verdict::Invalid, |bound| verdict::of_timeout(bound, timeout.side == 0)),
            time_to_decide: None,
            dropped_out: Some(if both { side } else { timeout.side }),
            shirker: None,
        })
    }
}

/// What an invalid case measured before its trouble is no ground for a ratio.
pub fn speed_ratio(header: &Header, record: &CaseRecord, side: usize) -> Option<Estimate> {
    let is_sound =
        cause_of_invalidity(header, record).is_none() && record.dropout(0).or(record.dropout(side)).is_none();
    record.estimate(side, Totals::speed).filter(|_| is_sound)
}

impl Comparison {
    pub fn mark(&self) -> Option<ChangeMark> {
        let ratio =
            self.ratio.filter(|ratio| ((ratio - 1.0) * 100.0).round().abs() >= MARKED_FROM * 100.0)?;
        let is_supported = matches!(self.verdict, Verdict::Faster | Verdict::Slower)
            && self.interval.is_some_and(|interval| !interval.touches(MARKED_FROM));
        Some(ChangeMark { is_gain: ratio > 1.0, is_supported })
    }
}

/// The study calls a ratio an improvement or a regression from this far on.
const MARKED_FROM: f64 = 0.05;
