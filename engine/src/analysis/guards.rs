//! What keeps an interval from speaking for the servers. Verdicts, searches and the gate all heed it.

use super::verdict::{Shirker, VerdictBasis};
use super::{fixed_rate, pace};
use crate::experiment::Case;
use crate::stats::Interval;
use crate::store::{CaseRecord, Header};

/// For a pair of sides, the one that serves as the baseline first.
#[derive(Clone, Copy)]
pub(super) struct Guards {
    pub missed_the_rate: [bool; 2],
    /// Something other than that server set the pace.
    pub is_held_back: [bool; 2],
    pub shirker: Option<Shirker>,
}

impl Guards {
    pub fn of(header: &Header, case: Case, record: &CaseRecord, pair: [usize; 2]) -> Self {
        let missed_the_rate = pair.map(|side| fixed_rate::missed_the_rate(record, side));
        Guards {
            missed_the_rate,
            is_held_back: [0, 1].map(|which| {
                missed_the_rate[which] || pace::is_client_bound(header, case, record, pair[which])
            }),
            shirker: fixed_rate::shirker(record, pair[0], pair[1]),
        }
    }

    pub fn could_hide_a_difference(self) -> bool {
        self.is_held_back.contains(&true) || self.shirker.is_some()
    }

    /// For a valid case. `declared` is as in the evidence.
    pub fn on(self, interval: Option<Interval>, declared: bool) -> VerdictBasis {
        VerdictBasis {
            interval,
            // With two growing queues, the ratio tells how long we measured.
            declared: declared && self.missed_the_rate.contains(&false),
            invalid: false,
            hides_differences: self.is_held_back.contains(&true),
            shirker: self.shirker,
        }
    }
}
