//! One round: every side is started afresh, warmed up and measured, in a random order.

use super::session::Session;
use super::{Trial, placement};
use crate::driver::{Extent, Tally, Threads};
use crate::experiment::{Placement, Schedule};
use crate::host::cpus::Cpus;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::machine_load::Reading;
use crate::observe::processes::Usage;
use crate::store::{Conditions, Measurement, Plan, Round, SliceRecord, Totals, UpkeepRecord};
use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::time::{Duration, Instant};

/// With many clients, aligning is done less often, and takes one part in this many of the time.
const TIME_PER_ALIGNMENT: u32 = 10;

/// `measuring` is the time for each side.
pub fn run(
    trial: &Trial,
    sides: &[usize],
    plan: &Plan,
    measuring: Duration,
    random: &mut StdRng,
) -> Result<Round> {
    let mut order = sides.to_vec();
    order.shuffle(random);
    let mut round = Underway {
        trial,
        plan,
        measuring,
        // Varied, so that something periodic cannot always fall into it.
        warm_up: plan.warm_up.mul_f64(random.random_range(0.9..1.1)),
        began: Instant::now(),
        record: Round {
            conditions: Conditions {
                seed: random.random(),
                start_order: order.clone(),
                ..Conditions::default()
            },
            sides: vec![Measurement::default(); trial.contenders.len()],
        },
        random,
    };
    let together = if plan.schedule == Schedule::Sliced { order.len() } else { 1 };
    order.chunks(together).try_for_each(|sides| round.measure(sides))?;
    let overhead = round.began.elapsed().saturating_sub(measuring * order.len() as u32);
    round.record.conditions.overhead_seconds = overhead.as_secs_f64();
    Ok(round.record)
}

struct Underway<'a, 'b> {
    trial: &'b Trial<'a>,
    plan: &'b Plan,
    measuring: Duration,
    warm_up: Duration,
    random: &'b mut StdRng,
    began: Instant,
    record: Round,
}

/// A server's counters just before or after it is measured.
struct Mark {
    usage: Option<Usage>,
    writes: Option<Writes>,
    upkeep: Option<Upkeep>,
}

impl Underway<'_, '_> {
    /// Runs the servers of `sides` together.
    fn measure(&mut self, sides: &[usize]) -> Result<()> {
        let allowed = match &self.plan.placement {
            Placement::Pinned { servers, driver } => servers.and(driver),
            _ => Cpus::allowed()?,
        };
        let mut sessions = Session::start_all(self.trial, sides, self.record.conditions.seed)?;
        let confinement = placement::apply(&self.plan.placement, &mut sessions)?;
        let threads = Threads::start(self.trial.load.threads)?;
        if !self.warm_up.is_zero() {
            self.take_turns(&mut sessions, sides, &threads, self.warm_up)?;
        }

        // Our own queries come before the first reading of CPU and after the second.
        let mut before = Vec::new();
        for session in &mut sessions {
            session.clients.take_latencies()?;
            session.clients.take_commands();
            if self.trial.pgbench.is_some() {
                session.clients.leave();
            }
            let (upkeep, writes) = (self.upkeep(session)?, session.writes()?);
            before.push(Mark { usage: session.usage()?, writes, upkeep });
        }
        let machine_before = Reading::take(&allowed)?;
        let turns = match self.trial.pgbench {
            Some(pgbench) => vec![(sessions[0].run_pgbench(pgbench, self.measuring)?, Vec::new())],
            None => self.take_turns(&mut sessions, sides, &threads, self.measuring)?,
        };
        let machine = Reading::take(&allowed)?.since(&machine_before);

        let mut ours = 0.0;
        for (((session, side), before), (tally, slices)) in
            sessions.iter_mut().zip(sides).zip(before).zip(turns)
        {
            let after =
                Mark { usage: session.usage()?, writes: session.writes()?, upkeep: self.upkeep(session)? };
            let of_driver =
                Totals::of(&tally, self.trial.load.clients, self.trial.experiment.driving.rate.is_some());
            let totals = Totals {
                commands: session.clients.take_commands(),
                ..with_servers_part(of_driver, &before, &after)
            };
            ours += totals.server_cpu_seconds.unwrap_or_default() + totals.client_cpu_seconds;
            self.record.sides[*side] =
                Measurement { totals, latencies: session.clients.take_latencies()?.to_bytes()?, slices };
        }
        let conditions = &mut self.record.conditions;
        conditions.cpu_capacity += machine.capacity.as_secs_f64();
        conditions.cpu_stolen += machine.stolen.as_secs_f64();
        conditions.cpu_of_others += (machine.busy.as_secs_f64() - ours).max(0.0);

        drop(confinement);
        Session::stop_all(sessions)
    }

    fn upkeep(&self, session: &mut Session) -> Result<Option<Upkeep>> {
        if self.plan.writes { session.upkeep() } else { Ok(None) }
    }

    /// Gives each session one slice in a new random order, over and over, for about `each` apiece.
    fn take_turns(
        &mut self,
        sessions: &mut [Session],
        sides: &[usize],
        threads: &Threads,
        each: Duration,
    ) -> Result<Vec<(Tally, Vec<SliceRecord>)>> {
        let slice = if self.plan.schedule == Schedule::Whole { each } else { self.plan.slice.min(each) };
        let mut order: Vec<usize> = (0..sessions.len()).collect();
        let mut turns = vec![(Tally::default(), Vec::new()); sessions.len()];
        // Another turn is begun only if at least half of it fits.
        let last_turn = Instant::now() + (each - slice / 2) * sessions.len() as u32;
        let mut next_alignment = Instant::now();
        loop {
            if let [_, .., ran_last] = order[..]
                && self.plan.placement != Placement::OneCore
                && Instant::now() >= next_alignment
            {
                let began = Instant::now();
                placement::align(sessions, ran_last);
                next_alignment = began + began.elapsed() * TIME_PER_ALIGNMENT;
            }
            order.shuffle(self.random);
            for &index in &order {
                let start = self.began.elapsed();
                let counts = self.plan.operations_per_slice.as_ref();
                let extent =
                    counts.map_or(Extent::Time(slice), |counts| Extent::Operations(counts[sides[index]]));
                let tally = sessions[index].run(threads, extent)?;
                let length = tally.time(self.trial.load.clients);
                turns[index].0 += tally;
                turns[index].1.push(SliceRecord(
                    start.as_micros() as u64,
                    length.as_nanos() as u64,
                    tally.succeeded,
                ));
            }
            if Instant::now() >= last_turn {
                return Ok(turns);
            }
        }
    }
}

fn with_servers_part(totals: Totals, before: &Mark, after: &Mark) -> Totals {
    Totals {
        server_cpu_seconds: before
            .usage
            .zip(after.usage)
            .map(|(before, after)| after.since(before).cpu.as_secs_f64()),
        wal_bytes: before.writes.zip(after.writes).map(|(before, after)| after.since(before).wal_bytes),
        upkeep: before.upkeep.zip(after.upkeep).map(|(before, after)| UpkeepRecord {
            checkpoints: after.checkpoints.saturating_sub(before.checkpoints),
            autovacuums: after.autovacuums.saturating_sub(before.autovacuums),
            dead_rows_left: after.dead_rows,
            wal_bytes_left: after.wal_since_checkpoint,
        }),
        ..totals
    }
}
