//! One more, untimed stretch of the workload on each side, under perf.

use super::session::Session;
use super::site::Site;
use super::{Trial, insert_benchmark, job, placement};
use crate::driver::{Extent, Threads};
use crate::host::cpus::Cpus;
use crate::host::interrupt;
use crate::observe::perf::{self, Profile, Recording};
use crate::observe::processes;
use crate::progress;
use crate::store::{CaseRecord, Plan};
use anyhow::{Context, Result, anyhow};
use nix::unistd::Pid;
use std::time::Duration;

pub const LENGTH: Duration = Duration::from_secs(4);
/// perf opens a file for each. With more clients, the last ones started stand for the others.
const MOST_PROCESSES: usize = 256;

/// Adds a profile to each side's examination, or the reason why there is none. `trials` are one case, the
/// steps of a sequence, or queries. Of those, only the ones that seem to differ are worth the time.
pub fn add(trials: &[Trial], records: &mut [CaseRecord], seed: u64) -> Result<()> {
    if !trials[0].workload.is_a_query() {
        return if records[0].is_invalid() { Ok(()) } else { add_to_all(trials, records, seed) };
    }
    for (trial, record) in trials.chunks(1).zip(records.chunks_mut(1)) {
        let differs = |side| {
            let interval =
                record[0].speed_between(0, side).and_then(|it| it.interval(record[0].confidence()));
            interval.is_some_and(|it| !it.contains(1.0) && !it.is_within(trial[0].experiment.method.margin))
        };
        if !record[0].is_invalid() && (1..trial[0].contenders.len()).any(differs) {
            add_to_all(trial, record, seed)?;
        }
    }
    Ok(())
}

fn add_to_all(trials: &[Trial], records: &mut [CaseRecord], seed: u64) -> Result<()> {
    let obstacle = perf::obstacle();
    if obstacle.is_none() {
        progress::note(&format!(
            "Profiling {}",
            Vec::from_iter(trials.iter().map(|it| &*it.title)).join("; ")
        ));
    }
    for side in trials[0].sides_left(&records[0]) {
        let alone = |(trial, record): (&Trial, &CaseRecord)| {
            take(trial, record.plan.as_ref().context("it was not measured")?, side, seed)
        };
        let profiles = match (&obstacle, trials[0].contenders[side].own(), trials[0].workload.step) {
            (Some(obstacle), ..) => Err(anyhow!("{obstacle}")),
            (_, None, _) => Err(anyhow!("perf cannot see an existing server.")),
            (.., Some(_)) => insert_benchmark::profiles(trials, side, seed),
            (.., None) => trials.iter().zip(&*records).map(alone).collect(),
        };
        interrupt::check()?;
        for (step, record) in records.iter_mut().enumerate() {
            let examination = &mut record.examinations[side];
            examination.profile = profiles.as_ref().ok().and_then(|profiles| profiles.get(step)).cloned();
            examination.no_profile = profiles.as_ref().err().map(super::cause_of);
        }
    }
    Ok(())
}

fn take(trial: &Trial, plan: &Plan, side: usize, seed: u64) -> Result<Profile> {
    if let Some(job) = &trial.workload.job {
        return job::profile(trial, job, side, seed);
    }
    let mut sessions = Session::start_all(trial, &[side], seed)?;
    let busy_cpus = trial.load.clients.min(Cpus::allowed()?.count());
    let confinement = placement::apply(&plan.placement, &mut sessions)?;
    let threads = Threads::start(trial.load.threads)?;
    if !plan.warm_up.is_zero() {
        sessions[0].run(&threads, Extent::Time(plan.warm_up))?;
    }
    let recording = start(&sessions[0].site, busy_cpus)?;
    sessions[0].run(&threads, Extent::Time(LENGTH))?;
    drop(confinement);
    let profile = recording.finish()?;
    Session::stop_all(sessions).map(|()| profile)
}

pub fn start<'a>(site: &Site<'a>, busy_cpus: usize) -> Result<Recording<'a>> {
    let server = &site.tenure.as_ref().context("the server is not running")?.server;
    let all: Vec<Pid> = processes::of_server(server.pid())?;
    Recording::start(&all[all.len().saturating_sub(MOST_PROCESSES)..], busy_cpus, server.yard)
}
