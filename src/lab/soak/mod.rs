//! A soak: each side in turn runs the workload for a long time on the same connections, and is watched.

mod informant;
mod probes;
mod sampler;
mod surveyor;

use super::meter::Mark;
use super::round::{self, Underway};
use super::session::Session;
use super::site::Site;
use super::{Trial, placement, plan, watch};
use crate::driver::{Tally, Vigil};
use crate::experiment::soak::Soak;
use crate::host::{interrupt, threads};
use crate::observe::contexts;
use crate::progress::{self, Status};
use crate::store::{CaseRecord, Ending, Evidence, Measurement, Plan, Round, SoakRecord, Totals};
use crate::words;
use anyhow::{Context, Result, anyhow};
use probes::{Journal, Posts, Probes};
use rand::rngs::StdRng;
use sampler::Sampler;
use std::time::{Duration, Instant};

/// A kill loses no more than this.
const BETWEEN_SAVES: Duration = Duration::from_secs(60);

/// Hands the record to `save` every minute, with the round in progress as far as it has come.
pub fn measure(
    trial: &Trial,
    soak: Soak,
    mut record: CaseRecord,
    random: &mut StdRng,
    mut save: impl FnMut(&CaseRecord) -> Result<()>,
) -> Result<CaseRecord> {
    let (start, method, sides) =
        (super::began(record.seconds), &trial.experiment.method, trial.contenders.len());
    let (rounds, time) = (method.rounds.unwrap_or(1), method.time.unwrap_or_default());
    let plan = Plan { measuring: time, writes: trial.known_writing_share > 0.0, ..plan::for_one_run(method) };
    let length =
        method.time.map_or("until the job ends".to_owned(), |time| format!("for {}", words::span(time)));
    let again = if rounds > 1 { format!(", {rounds} times") } else { String::new() };
    progress::note(&format!("Soaking {}: {length} on each side{again}", trial.title));

    record.plan = Some(plan.clone());
    // A round that was cut off is done again. Until a side has finished, its totals are only a sketch.
    record.rounds.pop_if(|round| round.sides.iter().any(|side| side.totals.latency_seconds.is_none()));
    record.ending = (record.rounds.len() >= rounds).then_some(Ending::RoundsDone);
    while record.ending.is_none() {
        let order = round::shuffled(&Vec::from_iter(0..sides), random);
        let (mut round, number) =
            (Underway::begin(trial, &order, &plan, time, false, random)?, record.rounds.len());
        let mut store = |round: Round, record: &mut CaseRecord| {
            record.rounds.truncate(number);
            record.rounds.push(round);
            record.seconds = start.elapsed().as_secs_f64();
            save(record)
        };
        let outcome = order.iter().try_for_each(|side| {
            on_side(&mut round, soak, *side, &mut |so_far| store(so_far, &mut record))?;
            store(round.so_far(), &mut record)
        });
        record.ending = match (outcome, interrupt::check()) {
            (Err(trouble), Ok(())) => Some(Ending::Invalid { cause: super::cause_of(&trouble) }),
            (Ok(()), _) if number + 1 == rounds => Some(Ending::RoundsDone),
            _ => None,
        };
        store(round.so_far(), &mut record)?;
        interrupt::check()?;
    }
    save(&record).map(|()| record)
}

/// What little is known while the clients are still running, or once the server is gone.
fn sketch(soak: SoakRecord) -> Totals {
    let (seconds, sample) = soak.samples.points.last().copied().unwrap_or_default();
    Totals { succeeded: sample.operations, seconds, soak: Some(soak), ..Totals::default() }
}

/// Whatever happens, what was seen until then goes into the round.
fn on_side(
    round: &mut Underway,
    soak: Soak,
    side: usize,
    save: &mut dyn FnMut(Round) -> Result<()>,
) -> Result<()> {
    let (trial, load) = (round.trial, round.trial.load);
    let site = Site::start_warm(trial, &[side])?.pop().context("the server did not start")?;
    let Session { mut clients, mut site, .. } = Session::open(site, round.seed())?;
    let backends = clients.backend_pids();
    let confinement = placement::apply_to(&round.plan.placement, [])?;
    let mut sampler = Sampler::new(&site, soak, &backends)?;
    let mut record = sampler.blank_record();
    let posts = Posts::take(&site, &backends, &mut record)?;
    let mark = Mark::take(&mut site, &backends)?;
    let (journal, vigil) =
        Journal::begin(record, Vigil::begin(load.clients, trial.experiment.method.time.is_none()));
    let probes = Probes::start(posts, soak, &journal)?;

    let (mut so_far, mut status, mut saved) = (round.so_far(), Status::start(), Instant::now());
    let mut report = |line: &str| {
        let share = journal.seconds() / round.plan.measuring.as_secs_f64().max(1e-9);
        status.show(share, &format!("{}: {line}", trial.contenders[side].name));
        if saved.elapsed() < BETWEEN_SAVES {
            return Ok(());
        }
        (so_far.sides[side].totals, saved) = (sketch(journal.lock().for_the_store()), Instant::now());
        save(so_far.clone())
    };
    let (of_server, (tally, mut timeline, abort)) = std::thread::scope(|scope| {
        let driver = scope.spawn(|| vigil.keep(&mut clients, load.threads));
        let sampled = round.meter.during(&mut round.record.conditions, || {
            watch::during(&[mark.lookout(true)], load.clients, |turn| {
                turn.of(0, || sampler.run(&site, &journal, || driver.is_finished(), &mut report))
            })
        });
        // Before the clients are cut off, which takes their backends' counts along.
        let of_server = sampled.and_then(|(time, mut sightings)| {
            Ok((time, mark.complete(&mut site, Totals::default(), sightings.pop().unwrap_or_default())?))
        });
        vigil.end();
        (of_server, threads::join(driver))
    });
    let (latencies, commands) = (clients.take_latencies()?.to_bytes()?, clients.take_commands());
    drop((confinement, clients, sampler));
    probes.finish();

    let measurement = &mut round.record.sides[side];
    *measurement =
        Measurement { totals: sketch(journal.lock().for_the_store()), latencies, slices: Vec::new() };
    let (time, of_server) = site.explained(abort.map_or(of_server, |abort| Err(anyhow!(abort))))?;
    timeline.end_at(time);
    if let Some(soak) =
        measurement.totals.soak.as_mut().filter(|it| it.contexts.len() < 2 && site.tenure.is_some())
    {
        let bytes = contexts::temp_buffers_bytes(&mut site.target()?.connect()?)?;
        let sets_its_own =
            trial.workload.scripts.iter().any(|it| it.text.to_lowercase().contains("temp_buffers"));
        soak.temp_buffers_bytes = if bytes > 0 && sets_its_own { u64::MAX } else { bytes };
    }
    let tally = Tally { client_time: time * load.clients as u32, ..tally };
    measurement.totals = Totals {
        server_cpu_seconds: of_server.server_cpu_seconds,
        local_backends_cpu_seconds: of_server.local_backends_cpu_seconds,
        wal_bytes: of_server.wal_bytes,
        commands,
        evidence: Evidence { ends: timeline.ends(), ..of_server.evidence },
        timeline: Some(timeline).filter(|_| tally.succeeded > 1),
        soak: measurement.totals.soak.take(),
        ..Totals::of(&tally, load.clients, trial.experiment.driving.rate.is_some())
    };
    site.add_aftermath(&mut measurement.totals.evidence, tally.succeeded, false)?;
    Site::stop_all([site])
}
