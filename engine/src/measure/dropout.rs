//! What becomes of a case after trouble.
//!
//! A failure might happen on any side, and the others might just not have drawn it yet. So each of
//! them runs the same draws. Or a cold cache or someone else's lock was to blame, so it must also
//! happen again afterwards. Only then is it held against anyone.

use super::failure::{SideFailure, cause_of};
use super::runner::{CaseRun, Start};
use super::running_side::RunningSide;
use super::{placement, running};
use crate::driver::{Extent, Threads};
use crate::experiment::Experiment;
use crate::host::interrupt;
use crate::progress::{self, Status};
use crate::store::{Dropout, Ending};
use anyhow::{Result, bail};

/// Takes the sides that drop out from the case. Any other trouble makes it invalid.
pub fn settle(run: &mut CaseRun, trouble: anyhow::Error, status: &mut Status) -> Result<()> {
    interrupt::check()?;
    if let Err(trouble) = settle_failure(run, trouble, status) {
        interrupt::check()?;
        run.record.ending = Some(Ending::Invalid { cause: cause_of(&trouble) });
    }
    Ok(())
}

fn settle_failure(run: &mut CaseRun, trouble: anyhow::Error, status: &mut Status) -> Result<()> {
    let cause = cause_of(&trouble);
    let failure = trouble.downcast::<SideFailure>()?;
    if failure.would_write && run.case.is_read_only() && run.case.sides[failure.side].managed().is_some() {
        run.case.known_writing_share = 1.0;
        run.record.plan.iter_mut().for_each(|plan| plan.writes = true);
        return Ok(());
    }
    let what = what_befell(failure.failed);
    status.clear();
    progress::note(&format!(
        "{} {what} {}",
        run.case.workload.name,
        cause.lines().next().unwrap_or_default()
    ));
    let dropouts = try_on_others(run, failure)?;
    run.record.dropouts.extend(dropouts);
    run.record.ending = match run.case.experiment.method.points() {
        1 => ending_after(&run.record.dropouts, run.case.experiment),
        // Each point of the sweep has its own ending then.
        _ => Some(Ending::DroppedOut),
    };
    Ok(())
}

/// None if the sides that are left can go on.
pub fn ending_after(dropouts: &[Dropout], experiment: &Experiment) -> Option<Ending> {
    let (first, sides) = (dropouts.first()?, 0..experiment.sides.len());
    let cause = format!("{}: {}", experiment.on(first.side), first.cause);
    match Vec::from_iter(sides.filter(|side| dropouts.iter().all(|it| it.side != *side)))[..] {
        [] if experiment.sides.len() == 1 => Some(Ending::Invalid { cause }),
        [] => Some(Ending::Invalid {
            cause: format!("every side {}, first {cause}", what_befell(first.failed)),
        }),
        [0, _, ..] => None,
        _ => Some(Ending::DroppedOut),
    }
}

fn what_befell(failed: bool) -> &'static str {
    if failed { "failed" } else { "timed out" }
}

/// Returns its side, and those that fare no better.
fn try_on_others(run: &CaseRun, first: SideFailure) -> Result<Vec<Dropout>> {
    let (seed, operations, mut rivals) =
        (first.seed, first.operations.max(1), vec![None; run.case.sides.len()]);
    let others = Vec::from_iter(run.sides_left().into_iter().filter(|side| *side != first.side));
    let mut failures = vec![first];
    for side in others {
        match replay(run, side, seed, operations) {
            Ok(speed) => rivals[side] = Some(speed),
            Err(error) => failures.push(error.downcast()?),
        }
    }
    for failure in failures.iter_mut().filter(|_| rivals.iter().any(Option::is_some)) {
        match replay(run, failure.side, seed, operations) {
            Ok(_) => bail!(
                "{}: {failure}\nIt did not recur with the same draws, so it says nothing about that side.",
                run.case.experiment.on(failure.side)
            ),
            Err(error) => failure.speed = failure.speed.max(error.downcast::<SideFailure>()?.speed),
        }
    }
    let dropout = |SideFailure { side, cause, speed, failed, .. }| Dropout {
        side,
        failed,
        cause,
        speed,
        rivals: rivals.clone(),
    };
    Ok(failures.into_iter().map(dropout).collect())
}

/// Returns the side's speed.
fn replay(CaseRun { case, runner, .. }: &CaseRun, side: usize, seed: u64, operations: u64) -> Result<f64> {
    let mut side = RunningSide::start(case, side)?;
    let mut running = runner.start(&mut side, Start::unmeasured(seed))?;
    let confinement = placement::apply(&case.experiment.method.placement_for(false), [(&side, &*running)])?;
    let threads = Threads::start(case.load.threads)?;
    let tally = running::run_slice(&mut *running, &mut side, &threads, Extent::Operations(operations))?;
    drop((confinement, running));
    RunningSide::stop_all([side])?;
    Ok(case.totals_of(&tally).speed().value().unwrap_or_default())
}
