//! Rounds of a job: each side runs it equally often, and only the runs themselves are timed.

use super::meter::Mark;
use super::mishap::Mishap;
use super::round::{self, Underway};
use super::site::Site;
use super::tenure::Tenure;
use super::{Trial, placement, plan, profile, watch};
use crate::driver::{Abort, Clients, CommandTally, Extent, Latencies, Program, Tally, Threads};
use crate::experiment::{Job, Load, Schedule};
use crate::observe::perf::Profile;
use crate::observe::resources::Resources;
use crate::server;
use crate::store::{Measurement, Plan, Round, SliceRecord, Totals};
use anyhow::{Context, Result};
use rand::rngs::StdRng;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Less than this is housekeeping, such as the pruning of a catalog.
const LITTLE_WAL: u64 = 100_000;

/// Runs the job once on each side, and plans from that. A job may take hours, so if the plan is for
/// rounds just like this one, it is returned to count as the first.
pub fn pilot(
    trial: &Trial,
    job: &Job,
    sides: &[usize],
    random: &mut StdRng,
) -> Result<(Plan, Option<Round>)> {
    // Ready beforehand and again afterwards, so that the time holds a restore exactly when every round will.
    trial.prepare_data(sides)?;
    let (began, method) = (Instant::now(), &trial.experiment.method);
    let (mut first, running) = timed_round(trial, job, sides, &plan::for_one_run(method), true, random)?;
    trial.prepare_data(sides)?;
    let totals = || sides.iter().map(|side| &first.sides[*side].totals);
    let seen = plan::JobPilot {
        sides: sides.len() as u32,
        timed: Duration::from_secs_f64(totals().map(|totals| totals.seconds).sum()),
        running,
        spent: began.elapsed(),
        writes: trial.known_writing_share > 0.0 || totals().any(|totals| totals.wal_bytes > Some(LITTLE_WAL)),
        can_take_turns: trial.can_take_turns(sides)?,
    };
    let plan = plan::for_job(method, job, &seen);
    let is_alike = plan.runs() == 1 && plan.schedule == Schedule::Whole;
    first.conditions.overhead_seconds = seen.spent.saturating_sub(seen.timed).as_secs_f64();
    Ok((plan, is_alike.then_some(first)))
}

pub fn run_round(
    trial: &Trial,
    job: &Job,
    sides: &[usize],
    plan: &Plan,
    is_first: bool,
    random: &mut StdRng,
) -> Result<Round> {
    timed_round(trial, job, sides, plan, is_first, random).map(|(round, _)| round)
}

/// Also returns the time of the runs with what comes before each.
fn timed_round(
    trial: &Trial,
    job: &Job,
    sides: &[usize],
    plan: &Plan,
    is_first: bool,
    random: &mut StdRng,
) -> Result<(Round, Duration)> {
    let mut round =
        Underway::begin(trial, &round::shuffled(sides, random), plan, plan.measuring, is_first, random)?;
    let mut running = Duration::ZERO;
    for sides in round.groups() {
        let mut sites = start_all(trial, job, &sides)?;
        running += measure(&mut round, job, &mut sites)?;
        round.dismiss(sites)?;
    }
    Ok((round.so_far(), running))
}

fn start_all<'a>(trial: &'a Trial<'a>, job: &Job, sides: &[usize]) -> Result<Vec<Site<'a>>> {
    if job.cold { Site::start_all(trial, sides, Ok) } else { Site::start_warm(trial, sides) }
}

/// The sites take turns, run by run. Returns how long that took, without the waits for statistics.
pub fn measure(round: &mut Underway, job: &Job, sites: &mut [Site]) -> Result<Duration> {
    let _confinement = placement::apply(&round.plan.placement, &mut [])?;
    let (places, runs, mut running) = (Vec::from_iter(0..sites.len()), round.plan.runs(), Duration::ZERO);
    // The statistics would hold the preparations too, or end with a restart. They are then for the last run.
    let counts_one_run = job.before_each.is_some() || job.cold;
    for number in 0..runs {
        let seed = round.seed().wrapping_add(number);
        for index in round::shuffled(&places, &mut round.random) {
            let (site, began) = (&mut sites[index], Instant::now());
            prepare(site, seed)?;
            running += began.elapsed();
            if job.before_each.is_some() && !job.cold && number + 1 == runs {
                site.observe(Tenure::take_activity)?;
            }
            let began = Instant::now();
            let (run, start) = (Run::ready(site, job, seed)?, round.began.elapsed());
            let totals = run.measure(round, site, job, seed, number == 0).map_err(|error| {
                match number > 0 && !error.is::<Mishap>() {
                    true => anyhow::anyhow!("{error:#}\n{}", Job::CURE_FOR_A_SECOND_RUN),
                    false => error,
                }
            })?;
            add(&mut round.record.sides[site.side], totals, start);
            running += began.elapsed();
        }
    }
    let flushes = round.flushes() && job.before_each.is_none();
    for site in sites {
        let (measurement, mut latencies) = (&mut round.record.sides[site.side], Latencies::new()?);
        site.add_aftermath(&mut measurement.totals.evidence, if counts_one_run { 1 } else { runs }, flushes)?;
        measurement
            .totals
            .run_seconds
            .iter()
            .for_each(|seconds| latencies.record(Duration::from_secs_f64(*seconds)));
        measurement.latencies = latencies.to_bytes()?;
    }
    Ok(running)
}

/// One run with the given draws, after a timeout elsewhere. Returns its speed.
pub fn replay(trial: &Trial, job: &Job, side: usize, seed: u64) -> Result<f64> {
    let mut sites = start_all(trial, job, &[side])?;
    prepare(&mut sites[0], seed)?;
    let totals = Run::ready(&mut sites[0], job, seed)?.time(&mut sites[0], job, seed)?;
    Site::stop_all(sites)?;
    Ok(totals.rate().value().unwrap_or_default())
}

/// Quick runs are repeated for more samples, unless perf would see something else between them.
pub fn profile(trial: &Trial, job: &Job, side: usize, seed: u64) -> Result<Profile> {
    let mut sites = start_all(trial, job, &[side])?;
    let (site, repeats) = (&mut sites[0], job.before_each.is_none() && !job.cold && !job.fresh);
    prepare(site, seed)?;
    let mut run = Run::ready(site, job, seed)?;
    let (recording, began) = (profile::start(site, 1)?, Instant::now());
    run.time(site, job, seed)?;
    while repeats && began.elapsed() < profile::LENGTH {
        Run::ready(site, job, seed)?.time(site, job, seed)?;
    }
    let profile = recording.finish()?;
    drop(run);
    Site::stop_all(sites).map(|()| profile)
}

/// Runs the job's `--before-each`, if it has one.
pub fn prepare(site: &mut Site, seed: u64) -> Result<()> {
    if let Some(program) = site.trial.preparations.get(site.side) {
        let outcome = connect(site, program, seed).and_then(|mut client| once(&mut client));
        site.explained(outcome.context("before the job"))?;
        site.observe(|tenure| tenure.require_settings("after --before-each"))?;
    }
    Ok(())
}

/// A run with everything done that is not to be timed.
struct Run {
    /// None for a command.
    client: Option<Clients>,
    share_on_device: Option<f64>,
}

impl Run {
    /// It comes after [`prepare`].
    fn ready(site: &mut Site, job: &Job, seed: u64) -> Result<Self> {
        let share_on_device = if job.cold { site.chill()? } else { None };
        let client =
            site.trial.programs.get(site.side).map(|program| connect(site, program, seed)).transpose();
        Ok(Run { client: site.explained(client)?, share_on_device })
    }

    /// Resources are followed over the time of a round's first run alone.
    fn measure(
        mut self,
        round: &mut Underway,
        site: &mut Site,
        job: &Job,
        seed: u64,
        is_first: bool,
    ) -> Result<Totals> {
        let mark = Mark::take(site, &self.client.as_ref().map(Clients::backend_pids).unwrap_or_default())?;
        let (totals, mut sightings) = round.meter.during(&mut round.record.conditions, || {
            watch::during(&[mark.lookout(is_first)], 1, |turn| turn.of(0, || self.time(site, job, seed)))
        })?;
        mark.complete(site, totals, sightings.pop().unwrap_or_default())
    }

    fn time(&mut self, site: &mut Site, job: &Job, seed: u64) -> Result<Totals> {
        let (trial, side) = (site.trial, site.side);
        let outcome = match &mut self.client {
            Some(client) => once(client).map_err(|error| match error.downcast_ref::<Abort>() {
                Some(abort) if abort.is_a_timeout() => {
                    Mishap::new(trial, side, seed, Tally::default(), abort).into()
                }
                _ => error,
            }),
            None => run_command(site, job, seed),
        };
        Ok(Totals {
            commands: self.client.as_mut().map(Clients::take_commands).unwrap_or_default(),
            share_on_device: self.share_on_device,
            ..Totals::of(&site.explained(outcome)?, 1, false)
        })
    }
}

fn connect(site: &Site, program: &Arc<Program>, seed: u64) -> Result<Clients> {
    Clients::open(&site.target()?, program, Load::ONE, seed).context("cannot connect")
}

fn once(client: &mut Clients) -> Result<Tally> {
    Threads::start(1)?.run(client, Extent::Operations(1))
}

fn run_command(site: &Site, job: &Job, seed: u64) -> Result<Tally> {
    let (tenure, text) =
        site.tenure.as_ref().zip(job.command.as_ref()).context("the job has nothing to run")?;
    let run = server::run_command(&tenure.server, text, job.timeout)?;
    let time =
        run.time.ok_or_else(|| Mishap::of_command(site.side, seed, text, job.timeout.unwrap_or_default()))?;
    Ok(Tally { succeeded: 1, latency: time, client_time: time, driver_cpu: run.cpu, ..Tally::default() })
}

fn add(measurement: &mut Measurement, run: Totals, start: Duration) {
    fn sum<T: std::ops::Add<Output = T> + Default>(so_far: Option<T>, more: Option<T>) -> Option<T> {
        more.map(|more| so_far.unwrap_or_default() + more)
    }
    measurement.slices.push(SliceRecord(start.as_micros() as u64, (run.seconds * 1e9) as u64, run.succeeded));
    let totals = &mut measurement.totals;
    totals.succeeded += run.succeeded;
    totals.failed += run.failed;
    totals.seconds += run.seconds;
    totals.client_cpu_seconds += run.client_cpu_seconds;
    totals.server_cpu_seconds = sum(totals.server_cpu_seconds, run.server_cpu_seconds);
    totals.wal_bytes = sum(totals.wal_bytes, run.wal_bytes);
    totals.latency_seconds = sum(totals.latency_seconds, run.latency_seconds);
    totals.share_on_device = totals.share_on_device.into_iter().chain(run.share_on_device).reduce(f64::min);
    totals.run_seconds.push(run.seconds);
    CommandTally::add_each(&mut totals.commands, &run.commands);

    let (evidence, more) = (&mut totals.evidence, run.evidence);
    evidence.resources = evidence.resources.into_iter().chain(more.resources).reduce(Resources::followed_by);
    evidence.backend_cpu_seconds = sum(evidence.backend_cpu_seconds, more.backend_cpu_seconds);
    evidence.transactions = sum(evidence.transactions, more.transactions);
    evidence.course.extend(more.course);
    more.waits.into_iter().for_each(|waits| evidence.waits.get_or_insert_default().add(waits));
}
