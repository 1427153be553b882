//! One step of the Insert Benchmark on one side, with its evidence.

mod aftermath;
mod settling;

pub use aftermath::examinations;

use super::meter::{self, Mark};
use super::round::Underway;
use super::site::Site;
use super::{Trial, Venue, placement, profile, watch};
use crate::driver::insert_benchmark::{Achieved, Crew, Table};
use crate::experiment::Step;
use crate::experiment::insert_benchmark::Kind;
use crate::host::cpus::Cpus;
use crate::host::threads;
use crate::observe::perf::Profile;
use crate::observe::processes::Usage;
use crate::observe::vacuum::Leftover;
use crate::store::{Evidence, KindRecord, Measurement, StepRecord, Totals};
use anyhow::{Context, Result};
use nix::unistd::Pid;
use std::sync::mpsc;
use std::time::Duration;

/// On an existing server they are named with their schema, so that nothing rests on a search path.
fn tables(site: &Site) -> Result<Vec<Table>> {
    let schema = match &site.trial.contenders[site.side].venue {
        Venue::Own(_) => None,
        Venue::Existing { schema, .. } => Some(schema.context("there is no scratch schema")?.name.as_str()),
    };
    Ok((0..site.trial.load.clients).map(|client| Table::of_client(client, schema)).collect())
}

/// Settles first if that is due, and then puts into `leftovers` what its VACUUM left in the indexes.
fn muster(site: &mut Site, step: Step, seed: u64, leftovers: &mut Vec<Leftover>) -> Result<Crew> {
    let tables = tables(site)?;
    if step.follows_the_settling() {
        *leftovers = settling::run(site, step.benchmark, &tables).context("while settling")?;
    }
    let crew = Crew::open(&site.target()?, step, &tables, site.trial.load, seed);
    site.explained(crew)
}

/// `leftovers` goes from one step to the next.
pub fn measure(
    round: &mut Underway,
    step: Step,
    site: &mut Site,
    leftovers: &mut Vec<Leftover>,
) -> Result<()> {
    let mut crew = muster(site, step, round.seed(), leftovers)?;
    let (trial, is_ours) = (site.trial, site.tenure.is_some());
    let backends = |kind| Vec::from_iter(crew.backends(Some(kind)).into_iter().map(Pid::from_raw));
    let (leading, of_kinds) = (backends(step.leading_kind()), Kind::ALL.map(backends));
    let cpu = || of_kinds.each_ref().map(|pids| is_ours.then(|| Usage::of_processes(pids.clone()).cpu));
    // The writers' waits are no part of a query's time.
    let watched = crew.backends(step.write_rate().map(|_| Kind::Query));
    site.observe(|tenure| tenure.watch_only(&watched))?;

    let confinement =
        placement::apply_to(&round.plan.placement, site.account().map(|owner| (owner, leading)))?;
    let (upkeep, mark, cpu_before) = (site.upkeep()?, Mark::take(site, &watched)?, cpu());
    let outcome = round.meter.during(&mut round.record.conditions, || {
        let run = |turn: &watch::Turn| turn.of(0, || crew.run(trial.experiment.driving.timeout));
        watch::during(&[mark.lookout(true)], trial.load.clients, run)
    });
    let ((achieved, mut sightings), cpu_after) = (site.explained(outcome)?, cpu());
    let spent = std::array::from_fn(|kind| Some(cpu_after[kind]?.saturating_sub(cpu_before[kind]?)));
    let mut totals =
        mark.complete(site, totals(trial, step, &achieved), sightings.pop().unwrap_or_default())?;
    drop((confinement, crew));

    let (sizes, plans) = aftermath::read(site, step, &tables(site)?)?;
    totals.step = Some(StepRecord { sizes, plans, ..record(trial, step, &achieved, spent)? });
    totals.evidence.backend_cpu_seconds =
        spent.into_iter().sum::<Option<Duration>>().map(|cpu| cpu.as_secs_f64());
    site.add_aftermath(&mut totals.evidence, totals.succeeded, false)?;
    // What autovacuum skips amid constant deletes is the version's way of working, and no trap.
    totals.evidence.leftovers.clone_from(leftovers);
    totals.upkeep = meter::upkeep_since(upkeep, site)?;
    let latencies = achieved.of(step.leading_kind()).latencies.to_bytes()?;
    round.record.sides[site.side] = Measurement { totals, latencies, slices: Vec::new() };
    Ok(())
}

fn totals(trial: &Trial, step: Step, achieved: &Achieved) -> Totals {
    let (clients, whole) = (trial.load.clients, achieved.length);
    let (succeeded, time, timeline) = match step.leading_kind() {
        Kind::Query => (
            achieved.of(Kind::Query).statements,
            achieved.client_time / clients as u32,
            Some(&achieved.queries),
        ),
        Kind::Index => (step.rows_indexed(clients), whole, None),
        _ => (achieved.of(Kind::Insert).rows, whole, Some(&achieved.rows_inserted)),
    };
    Totals {
        succeeded,
        seconds: time.as_secs_f64(),
        client_cpu_seconds: achieved.driver_cpu.as_secs_f64(),
        client_wait_seconds: achieved.driver_wait.as_secs_f64(),
        timeline: timeline.filter(|timeline| !timeline.successes.is_empty()).cloned(),
        evidence: Evidence { ends: timeline.and_then(|timeline| timeline.ends()), ..Evidence::default() },
        ..Totals::default()
    }
}

/// `cpu` is that of each kind's backends.
fn record(
    trial: &Trial,
    step: Step,
    achieved: &Achieved,
    cpu: [Option<Duration>; Kind::ALL.len()],
) -> Result<StepRecord> {
    let of_kind = |(kind, cpu): (Kind, Option<Duration>)| {
        let tally = achieved.of(kind);
        let record = KindRecord {
            statements: tally.statements,
            rows: tally.rows,
            seconds: tally.time.as_secs_f64(),
            // The one insert of l.x shares its backend with the indexes.
            cpu_seconds: cpu.filter(|cpu| !cpu.is_zero()).map(|cpu| cpu.as_secs_f64()),
            latencies: tally.latencies.to_text()?,
        };
        Ok((kind, record))
    };
    let kinds = Kind::ALL.into_iter().zip(cpu).filter(|(kind, _)| achieved.of(*kind).statements > 0);
    Ok(StepRecord {
        seconds: achieved.length.as_secs_f64(),
        kinds: kinds.map(of_kind).collect::<Result<_>>()?,
        target_rate: step.write_rate().map(|rate| rate * trial.load.clients as u64),
        rows_inserted: step.write_rate().map(|_| achieved.rows_inserted.clone()),
        ..StepRecord::default()
    })
}

/// One more, untimed pass through all steps, with perf at the start of each.
pub fn profiles(steps: &[Trial], side: usize, seed: u64) -> Result<Vec<Profile>> {
    let mut site = Site::start_warm(&steps[0], &[side])?.pop().context("the server did not start")?;
    let mut profiles = Vec::new();
    for (trial, step) in steps.iter().filter_map(|trial| Some((trial, trial.workload.step?))) {
        site = site.serving(trial);
        let mut crew = muster(&mut site, step, seed, &mut Vec::new())?;
        let recording = profile::start(&site, trial.load.clients.min(Cpus::allowed()?.count()))?;
        let (running, has_ended) = mpsc::channel::<()>();
        let (outcome, profile) = std::thread::scope(|scope| {
            let finishing = scope.spawn(move || {
                let _ = has_ended.recv_timeout(profile::LENGTH);
                recording.finish()
            });
            let outcome = crew.run(trial.experiment.driving.timeout);
            drop(running);
            (outcome, threads::join(finishing))
        });
        profiles.push(site.explained(outcome.and(profile))?);
    }
    Site::stop_all([site]).map(|()| profiles)
}
