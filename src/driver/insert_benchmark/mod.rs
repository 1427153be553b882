//! The Insert Benchmark's clients. They share the scripts' event loop, and nothing of their language.

mod client;
mod pacer;
mod shift;
mod sql;

pub use sql::{Specimen, Table};

use super::{Latencies, Timeline};
use crate::experiment::Load;
use crate::experiment::insert_benchmark::{Kind, Phase, Step};
use crate::host::threads;
use crate::script::Random;
use crate::wire::Target;
use anyhow::{Context, Result};
use client::{Client, Role};
use shift::Shift;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

const FINEST_STEP: Duration = Duration::from_millis(50);
/// Writes at a set rate come once a second.
const ONE_BURST: Duration = Duration::from_secs(1);

/// The statements of one kind.
#[derive(Clone)]
pub struct KindTally {
    pub statements: u64,
    /// As the server counted them.
    pub rows: u64,
    pub time: Duration,
    pub latencies: Latencies,
}

#[derive(Clone)]
struct Kinds(Vec<KindTally>);

impl Kinds {
    fn new() -> Result<Self> {
        let blank = KindTally { statements: 0, rows: 0, time: Duration::ZERO, latencies: Latencies::new()? };
        Ok(Kinds(vec![blank; Kind::ALL.len()]))
    }
}

/// What the clients did in one step.
#[derive(Clone)]
pub struct Achieved {
    kinds: Kinds,
    pub rows_inserted: Timeline,
    pub queries: Timeline,
    /// Until the last statement was answered.
    pub length: Duration,
    /// Until each client had finished, summed. In a query step, that is when its queries stop.
    pub client_time: Duration,
    first_finish: Duration,
    pub driver_cpu: Duration,
    pub driver_wait: Duration,
}

impl Achieved {
    fn blank(step: Step, kinds: Kinds) -> Self {
        Achieved {
            kinds,
            rows_inserted: Timeline::open_ended(step.write_rate().map_or(FINEST_STEP, |_| ONE_BURST)),
            queries: Timeline::open_ended(FINEST_STEP),
            length: Duration::ZERO,
            client_time: Duration::ZERO,
            first_finish: Duration::MAX,
            driver_cpu: Duration::ZERO,
            driver_wait: Duration::ZERO,
        }
    }

    pub fn of(&self, kind: Kind) -> &KindTally {
        &self.kinds.0[kind as usize]
    }

    fn note(&mut self, kind: Kind, rows: u64, latency: Duration, at: Duration) {
        let tally = &mut self.kinds.0[kind as usize];
        tally.statements += 1;
        tally.rows += rows;
        tally.time += latency;
        tally.latencies.record(latency);
        match kind {
            Kind::Insert => self.rows_inserted.count(at, rows),
            Kind::Query => self.queries.count(at, 1),
            Kind::Index | Kind::Delete => {}
        }
    }

    fn add(&mut self, other: &Achieved) -> Result<()> {
        for (sum, more) in self.kinds.0.iter_mut().zip(&other.kinds.0) {
            sum.statements += more.statements;
            sum.rows += more.rows;
            sum.time += more.time;
            sum.latencies.add(&more.latencies)?;
        }
        self.rows_inserted.merge(other.rows_inserted.clone());
        self.queries.merge(other.queries.clone());
        self.length = self.length.max(other.length);
        self.client_time += other.client_time;
        self.first_finish = self.first_finish.min(other.first_finish);
        self.driver_cpu += other.driver_cpu;
        self.driver_wait += other.driver_wait;
        Ok(())
    }
}

/// All clients of one step, connected and prepared. They leave when this is dropped.
pub struct Crew {
    step: Step,
    shifts: Vec<Shift>,
}

impl Crew {
    /// There is a client for each of `tables`, which the first step creates.
    pub fn open(target: &Target, step: Step, tables: &[Table], load: Load, seed: u64) -> Result<Self> {
        let each = step.connections_per_client();
        let mut connections = target.connect_many(tables.len() * each).context("a client cannot connect")?;
        for (table, own) in tables.iter().zip(connections.chunks_mut(each)) {
            let creation = table.creation().into_iter().filter(|_| step.phase == Phase::Load);
            for statement in creation.chain(table.preparations(step.phase)) {
                own[each - 1].query(&statement).with_context(|| format!("cannot set up {}", table.path))?;
            }
        }
        let mut random = Random::seeded(seed);
        let mut clients =
            tables.iter().map(|table| Client::new(table.clone(), step, tables.len(), &mut random));
        let shift = |thread: usize| {
            let share = tables.len() / load.threads + usize::from(thread < tables.len() % load.threads);
            let own = connections.drain(..share * each).collect();
            Shift::new(step, clients.by_ref().take(share).collect(), own, target)
        };
        Ok(Crew { step, shifts: (0..load.threads).map(shift).collect::<Result<_>>()? })
    }

    /// The process ids that serve one kind of statement, or all. Look-ups count with the queries that wait for them.
    pub fn backends(&self, kind: Option<Kind>) -> Vec<i32> {
        let kind_of = |role| match role {
            Role::Inserter if self.step.phase == Phase::Index => Kind::Index,
            Role::Inserter => Kind::Insert,
            Role::LookUp if self.step.write_rate().is_none() => Kind::Delete,
            Role::Deleter => Kind::Delete,
            Role::LookUp | Role::Querier => Kind::Query,
        };
        let all = self.shifts.iter().flat_map(Shift::backends);
        all.filter(|(role, _)| kind.is_none_or(|kind| kind == kind_of(*role))).map(|(_, pid)| pid).collect()
    }

    /// The calling thread is the first of the driver's. A statement that runs for `timeout` is an error.
    pub fn run(&mut self, timeout: Option<Duration>) -> Result<Achieved> {
        let (start, failed) = (Instant::now(), &AtomicBool::new(false));
        let (first, others) = self.shifts.split_first_mut().context("the step has no clients")?;
        let outcomes = std::thread::scope(|scope| {
            let threads = Vec::from_iter(
                others.iter_mut().map(|shift| scope.spawn(move || shift.run(start, timeout, failed))),
            );
            let own = first.run(start, timeout, failed);
            Vec::from_iter([own].into_iter().chain(threads.into_iter().map(threads::join)))
        });
        let mut total = Achieved::blank(self.step, Kinds::new()?);
        for outcome in outcomes {
            outcome?.map_or(Ok(()), |achieved| total.add(achieved))?;
        }
        // After that, fewer clients were at work, which would look like decay.
        total.rows_inserted.end_at(total.first_finish);
        total.queries.end_at(total.first_finish);
        Ok(total)
    }
}
