//! One start of the servers, on which several queries each get a pilot or a round.

use super::priming;
use crate::driver::{Extent, Threads};
use crate::experiment::Schedule;
use crate::host::interrupt;
use crate::lab::round::{self, Underway};
use crate::lab::session::Session;
use crate::lab::site::Site;
use crate::lab::tenure::Tenure;
use crate::lab::{Trial, placement, plan};
use crate::store::{CaseRecord, Plan, Round};
use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use std::time::{Duration, Instant};

const PILOT: Duration = Duration::from_millis(20);
/// After a first run this slow, a second would tell no more.
const SLOW: Duration = Duration::from_secs(1);
const ROUNDS_WITH_COUNTS: usize = 3;
const TURNS_BETWEEN_TRIMS: usize = 20;

pub enum Outcome {
    /// A server died before its turn.
    Missed,
    Planned(Plan),
    Measured(Round),
    Troubled(anyhow::Error),
}

/// One query's part in the heat.
struct Entry<'a> {
    trial: &'a Trial<'a>,
    record: &'a CaseRecord,
    /// None in a pilot.
    round: Option<Underway<'a, 'a>>,
    slowest: Duration,
    /// For one that writes, on the side that took longest. None if it did not settle.
    warm_after: Option<Duration>,
    /// The sides that are still to come.
    sides: Vec<usize>,
    trouble: Option<anyhow::Error>,
    time: Duration,
}

/// Returns each one's outcome, and the time that it took with its share of the restart.
pub fn run<'a>(
    entrants: &'a [(Trial<'a>, &'a CaseRecord)],
    schedule: Schedule,
    random: &mut StdRng,
    show: &mut impl FnMut(&str),
) -> Result<Vec<(Outcome, Duration)>> {
    let (began, host, seed) = (Instant::now(), &entrants[0].0, random.random());
    let order = round::shuffled(&Vec::from_iter(0..host.contenders.len()), random);
    let mut entries = Vec::new();
    for (trial, record) in entrants {
        let sides = Vec::from_iter(order.iter().copied().filter(|side| record.dropout(*side).is_none()));
        let round = record
            .plan
            .as_ref()
            .map(|plan| Underway::begin(trial, &sides, plan, plan.measuring, false, random));
        let (slowest, time) = Default::default();
        let (round, warm_after) = (round.transpose()?, Some(Duration::ZERO));
        entries.push(Entry { trial, record, round, slowest, warm_after, sides, trouble: None, time });
    }
    for together in order.chunks(if schedule == Schedule::Sliced { order.len() } else { 1 }) {
        let mut sites = Site::start_warm(host, together)?;
        for (turn, entry) in (1..).zip(entries.iter_mut().filter(|entry| entry.trouble.is_none())) {
            if turn % TURNS_BETWEEN_TRIMS == 0 {
                trim_the_heap();
            }
            show(&entry.trial.workload.name);
            let began = Instant::now();
            entry.trouble = entry.take_turn(&mut sites, seed).err();
            entry.time += began.elapsed();
            interrupt::check()?;
            let is_lost = |site: &mut Site| match entry.trouble {
                Some(_) => site.observe(Tenure::writes).is_err(),
                None => site.explained(Ok(())).is_err(),
            };
            if sites.len() < together.len() || sites.iter_mut().any(is_lost) {
                sites.clear();
                break;
            }
        }
        Site::stop_all(sites)?;
    }
    let restart =
        began.elapsed().saturating_sub(entries.iter().map(|entry| entry.time).sum()) / entries.len() as u32;
    let outcome = |entry: Entry| match (entry.trouble, entry.round) {
        (Some(trouble), _) => Outcome::Troubled(trouble),
        _ if !entry.sides.is_empty() => Outcome::Missed,
        (None, Some(round)) => Outcome::Measured(round.so_far()),
        (None, None) => {
            Outcome::Planned(plan::for_query(entry.trial, entry.slowest, entry.warm_after, schedule))
        }
    };
    Ok(entries
        .into_iter()
        .map(|entry| (entry.time + restart, entry))
        .map(|(time, entry)| (outcome(entry), time))
        .collect())
}

impl<'a> Entry<'a> {
    /// A site that cannot be connected to is lost.
    fn take_turn(&mut self, sites: &mut Vec<Site<'a>>, pilots_seed: u64) -> Result<()> {
        let (seed, is_counted) =
            (self.round.as_ref().map_or(pilots_seed, Underway::seed), self.needs_explaining());
        let (mut sessions, writes) = (Vec::new(), !self.trial.only_reads());
        for site in sites.extract_if(.., |site| self.sides.contains(&site.side)) {
            let mut site = site.serving(self.trial);
            site.observe(|tenure| tenure.count_activity(is_counted && !writes))?;
            sessions.push(Session::open(site, seed)?);
        }
        let outcome = match &mut self.round {
            _ if sessions.is_empty() => Ok(()),
            Some(round) => (sessions.iter_mut().filter(|_| writes))
                .try_for_each(|session| priming::run(session, plan::priming(round.plan), is_counted))
                .and_then(|()| round.measure_scripts(&mut sessions)),
            None => sessions.iter_mut().try_for_each(|session| {
                let latency = latency(session)?;
                self.slowest = self.slowest.max(latency);
                if writes && latency < SLOW {
                    let own = priming::time_to_settle(session, latency)?;
                    self.warm_after = self.warm_after.zip(own).map(|(others, own)| others.max(own));
                }
                Ok(())
            }),
        };
        self.sides.retain(|side| sessions.iter().all(|session| session.site.side != *side));
        sites.extend(sessions.into_iter().map(Session::close));
        outcome
    }

    /// Whether it looks different enough to be worth reading the statistics for.
    fn needs_explaining(&self) -> bool {
        let differs = |side| {
            let estimate = self.record.speed_between(0, side);
            estimate.is_some_and(|it| (it.ratio() - 1.0).abs() > self.trial.experiment.method.margin)
        };
        self.record.rounds.len() >= 2
            && (1..self.trial.contenders.len()).any(differs)
            && self.record.totals(0).filter(|totals| totals.evidence.counted.is_some()).count()
                < ROUNDS_WITH_COUNTS
    }
}

/// Each query's small record lands among its large buffers, whose pages glibc would then keep.
fn trim_the_heap() {
    // SAFETY: it takes no pointer, and gives only free memory back to the kernel.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

fn latency(session: &mut Session) -> Result<Duration> {
    let trial = session.site.trial;
    let placement = &trial.experiment.method.placement_for(trial.can_pin_backends());
    let (_confinement, threads) =
        (placement::apply(placement, std::slice::from_mut(session))?, Threads::start(1)?);
    let mut tally = session.run(&threads, Extent::Operations(1))?;
    if tally.client_time < SLOW {
        tally = session.run(&threads, Extent::Time(PILOT))?;
    }
    Ok(tally.client_time / tally.attempted().max(1) as u32)
}
