//! One more, untimed stretch of the workload on each side, under perf.

use super::failure::cause_of;
use super::needs::{DataUse, Grouping};
use super::placement;
use super::runner::{CaseRun, Start};
use super::running::{self, Progress, Turn};
use super::running_side::RunningSide;
use crate::driver::{Extent, Threads};
use crate::host::clock::SideTime;
use crate::host::cpus::Cpus;
use crate::host::interrupt;
use crate::observe::perf::{self, Recording};
use crate::observe::processes;
use crate::progress;
use crate::store::Profile;
use anyhow::{Context, Result, anyhow};
use std::time::Duration;

const LENGTH: Duration = Duration::from_secs(4);
/// perf opens a file for each. With more clients, the last ones started stand for the others.
const MOST_PROCESSES: usize = 256;

/// Adds a profile to each side's examination, or the reason why there is none. Of cases that shared their rounds, only
/// the ones that seem to differ are worth the time.
pub fn add(runs: &mut [CaseRun], seed: u64) -> Result<()> {
    let is_shared = runs[0].case.needs.grouping == Grouping::SharedRounds;
    for runs in runs.chunks_mut(if is_shared { 1 } else { usize::MAX }) {
        let CaseRun { case, record, .. } = &runs[0];
        let differs = |side| {
            let interval = record.speed_between(0, side).and_then(|it| it.interval(record.confidence()));
            interval.is_some_and(|it| !it.contains(1.0) && !it.is_within(case.experiment.method.margin))
        };
        if !record.is_invalid() && (!is_shared || (1..case.sides.len()).any(differs)) {
            add_to_all(runs, seed)?;
        }
    }
    Ok(())
}

fn add_to_all(runs: &mut [CaseRun], seed: u64) -> Result<()> {
    let obstacle = perf::obstacle();
    if obstacle.is_none() {
        progress::note(&format!(
            "Profiling {}",
            Vec::from_iter(runs.iter().map(|run| &*run.case.title)).join("; ")
        ));
    }
    let on_one_server = if runs[0].case.needs.is_one_sequence { runs.len() } else { 1 };
    for side in runs[0].sides_left() {
        let profiles = match (&obstacle, runs[0].case.sides[side].managed()) {
            (Some(obstacle), _) => Err(anyhow!("{obstacle}")),
            (_, None) => Err(anyhow!("perf cannot see an existing server.")),
            _ => runs
                .chunks(on_one_server)
                .map(|steps| take_each(steps, side, seed))
                .collect::<Result<Vec<_>>>(),
        };
        interrupt::check()?;
        let profiles = profiles.map(|profiles| profiles.concat());
        for (step, run) in runs.iter_mut().enumerate() {
            let examination = &mut run.record.examinations[side];
            examination.profile = profiles.as_ref().ok().and_then(|profiles| profiles.get(step)).cloned();
            examination.no_profile = profiles.as_ref().err().map(cause_of);
        }
    }
    Ok(())
}

fn take_each(steps: &[CaseRun], side: usize, seed: u64) -> Result<Vec<Profile>> {
    let mut side = RunningSide::start(&steps[0].case, side)?;
    let profiles = steps.iter().map(|step| take(step, &mut side, seed)).collect::<Result<_>>()?;
    RunningSide::stop_all([side]).map(|()| profiles)
}

fn take<'a>(
    CaseRun { case, runner, record }: &'a CaseRun<'a>,
    side: &mut RunningSide<'a>,
    seed: u64,
) -> Result<Profile> {
    let (plan, needs) = (record.plan.as_ref().context("it was not measured")?, &case.needs);
    side.serve(case);
    let mut running = runner.start(side, Start::unmeasured(seed))?;
    let busy_cpus = case.load.clients.min(Cpus::allowed()?.count());
    let server = &side.server.as_ref().context("the server is not running")?.server;
    let (postmaster, env) = (server.pid(), server.env);
    let confinement = placement::apply(&plan.placement, [(&*side, &*running)])?;
    let threads = Threads::start(case.load.threads)?;
    if !plan.warm_up.is_zero() {
        running::run_slice(&mut *running, side, &threads, Extent::Time(plan.warm_up))?;
    }
    let all = processes::of_server(postmaster)?;
    let recording = Recording::start(&all[all.len().saturating_sub(MOST_PROCESSES)..], busy_cpus, env)?;
    // A step of a long sequence is seen at its start. Any other run is seen whole.
    let end = side.clock.now() + LENGTH;
    let pause = if needs.is_one_sequence { end } else { SideTime::NEVER };
    let turn = Turn { threads: &threads, extent: Extent::Time(LENGTH), traced_length: None, pause };
    // Quick runs are repeated for more samples, unless perf would see something else between them.
    let repeats = needs.ends_by_itself
        && needs.data == DataUse::Changes
        && case.preparations.is_empty()
        && !needs.is_one_sequence;
    let is_done = loop {
        match running.advance(side, turn)? {
            Progress::Done(_) if repeats && side.clock.now() < end => {
                running = runner.start(side, Start::unmeasured(seed))?
            }
            Progress::More(_) if side.clock.now() < pause => {}
            progress => break matches!(progress, Progress::Done(_)),
        }
    };
    drop(confinement);
    side.clock.stop();
    let profile = recording.finish();
    side.clock.resume();
    if !is_done {
        running::run_slice(&mut *running, side, &threads, turn.extent)?;
    }
    profile
}
