//! One start of each side's server, on which one case or several do their work in turn.

use super::case::PreparedCase;
use super::needs::Grouping;
use super::running_side::RunningSide;
use crate::host::interrupt;
use crate::store::{Plan, Round};
use anyhow::{Result, anyhow};
use std::time::{Duration, Instant};

/// What came of a pilot or a round for one case. It is empty if a server died before the case's turn.
#[derive(Default)]
pub struct Outcome {
    pub plan: Option<Plan>,
    pub round: Option<Round>,
    pub trouble: Option<anyhow::Error>,
    /// Without the restarts.
    pub time: Duration,
    /// Those on which its work is still to be done.
    pub(super) sides_to_come: Vec<usize>,
}

impl Outcome {
    pub(super) fn on(sides: Vec<usize>) -> Self {
        Outcome { sides_to_come: sides, ..Outcome::default() }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.trouble.is_none() && self.sides_to_come.is_empty()
    }
}

/// Starts the sides of `order`, so many `together`, and does `work` for each of `cases` on those that it still has.
pub fn for_each_case<'a>(
    cases: &'a [PreparedCase<'a>],
    outcomes: &mut [Outcome],
    order: &[usize],
    together: usize,
    mut work: impl FnMut(usize, &mut [RunningSide<'a>]) -> Result<()>,
) {
    for sides in order.chunks(together.max(1)) {
        if outcomes.iter().all(|outcome| outcome.trouble.is_some()) {
            return;
        }
        let Err(trouble) = on_one_start(cases, outcomes, sides, &mut work) else { continue };
        let cause = format!("{trouble:#}");
        for outcome in &mut *outcomes {
            outcome.trouble.get_or_insert_with(|| anyhow!("{cause}"));
        }
    }
}

/// An error spoils every case.
fn on_one_start<'a>(
    cases: &'a [PreparedCase<'a>],
    outcomes: &mut [Outcome],
    sides: &[usize],
    work: &mut impl FnMut(usize, &mut [RunningSide<'a>]) -> Result<()>,
) -> Result<()> {
    let mut servers = RunningSide::start_all(&cases[0], sides)?;
    for (member, (case, outcome)) in cases.iter().zip(outcomes).enumerate() {
        servers.sort_by_key(|server| !outcome.sides_to_come.contains(&server.side));
        let count = servers.iter().filter(|server| outcome.sides_to_come.contains(&server.side)).count();
        if count == 0 || outcome.trouble.is_some() {
            continue;
        }
        let (own, began) = (&mut servers[..count], Instant::now());
        own.iter_mut().for_each(|server| server.serve(case));
        let worked = work(member, own);
        outcome.time += began.elapsed();
        outcome.sides_to_come.retain(|side| !sides.contains(side));
        match (worked, case.needs.grouping) {
            (Ok(()), Grouping::Alone | Grouping::Sequence) => continue,
            (Err(trouble), Grouping::Sequence) => {
                return Err(trouble.context(format!("in {}", case.workload.name)));
            }
            (worked, _) => outcome.trouble = worked.err(),
        }
        interrupt::check()?;
        let is_lost = |server: &mut RunningSide| match outcome.trouble {
            Some(_) => case.needs.grouping == Grouping::Alone || server.writes().is_err(),
            None => server.explained(Ok(())).is_err(),
        };
        if servers.iter_mut().any(is_lost) {
            return Ok(());
        }
    }
    RunningSide::stop_all(servers)
}
