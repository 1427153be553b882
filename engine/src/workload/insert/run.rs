//! One step on one side: its clients, and what they achieved.

use super::achieved::Achieved;
use super::client::{InsertClient, Role};
use super::sql::InsertTable;
use super::worker::InsertWorker;
use super::{aftermath, settling};
use crate::driver::{EventLoop, Tally};
use crate::experiment::InsertStep;
use crate::experiment::insert_benchmark::{Phase, StatementKind};
use crate::measure::{Finished, Progress, Running, RunningSide, ServerKind, Turn};
use crate::observe::processes::Usage;
use crate::script::Random;
use crate::store::StepRecord;
use anyhow::{Context, Result};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub struct InsertRun {
    step: InsertStep,
    tables: Vec<InsertTable>,
    workers: Vec<InsertWorker>,
    /// Of each kind's backends, once the step has begun.
    cpu_before: Option<[Option<Duration>; StatementKind::ALL.len()]>,
}

impl InsertRun {
    /// Settles first if that is due. There is a client for each table, which the first step creates.
    pub fn start(step: InsertStep, side: &mut RunningSide, seed: u64) -> Result<Self> {
        // On an existing server they are named with their schema, so that nothing rests on a search path.
        let schema = match &side.case.sides[side.side].server {
            ServerKind::Managed(_) => None,
            ServerKind::Existing { schema, .. } => {
                Some(schema.context("there is no scratch schema")?.name.as_str())
            }
        };
        let tables =
            Vec::from_iter((0..side.case.load.clients).map(|client| InsertTable::of_client(client, schema)));
        // What autovacuum skips amid constant deletes is the version's way of working, and no trap.
        side.reported_leftovers.get_or_insert_default();
        if step.follows_the_settling() {
            side.reported_leftovers =
                Some(settling::run(side, step.benchmark, &tables).context("while settling")?);
        }
        let workers = connect(step, side, &tables, seed);
        let run = InsertRun { step, workers: side.explained(workers)?, tables, cpu_before: None };
        side.observe(|server| server.watch_only(&run.backends())).map(|_| run)
    }

    /// Look-ups count with the statements that wait for them.
    fn backends_of(&self, kind: StatementKind) -> Vec<i32> {
        let kind_of = |role| match role {
            Role::Inserter if self.step.phase == Phase::Index => StatementKind::Index,
            Role::Inserter => StatementKind::Insert,
            Role::LookUp if self.step.write_rate().is_none() => StatementKind::Delete,
            Role::Deleter => StatementKind::Delete,
            Role::LookUp | Role::Querier => StatementKind::Query,
        };
        let all = self.workers.iter().flat_map(InsertWorker::backends);
        all.filter(|(role, _)| kind == kind_of(*role)).map(|(_, pid)| pid).collect()
    }

    fn cpu(&self, side: &RunningSide) -> [Option<Duration>; StatementKind::ALL.len()] {
        StatementKind::ALL.map(|kind| {
            side.server.as_ref().map(|_| Usage::of_processes(side.pids(self.backends_of(kind))).cpu)
        })
    }
}

fn connect(
    step: InsertStep,
    side: &RunningSide,
    tables: &[InsertTable],
    seed: u64,
) -> Result<Vec<InsertWorker>> {
    let (target, each) = (Arc::new(side.target()?), step.connections_per_client());
    let mut connections = target.connect_many(tables.len() * each).context("a client cannot connect")?;
    for (table, own) in tables.iter().zip(connections.chunks_mut(each)) {
        let creation = table.creation().into_iter().filter(|_| step.phase == Phase::Load);
        for statement in creation.chain(table.preparations(step.phase)) {
            own[each - 1].query(&statement).with_context(|| format!("cannot set up {}", table.path))?;
        }
    }
    let (mut random, has_failed) = (Random::seeded(seed), Arc::new(AtomicBool::new(false)));
    let mut clients =
        tables.iter().map(|table| InsertClient::new(table.clone(), step, tables.len(), &mut random));
    let worker = |share: usize| {
        let own = connections.drain(..share * each).map(Some).collect();
        let events = EventLoop::new(own, &target, step.benchmark.timeout, &side.clock);
        InsertWorker::new(step, clients.by_ref().take(share).collect(), events, &has_failed)
    };
    crate::driver::shares(tables.len(), side.case.load.threads).map(worker).collect()
}

impl Running for InsertRun {
    /// The writers' waits are no part of a query's time.
    fn backends(&self) -> Vec<i32> {
        match self.step.write_rate() {
            Some(_) => self.backends_of(StatementKind::Query),
            None => StatementKind::ALL.into_iter().flat_map(|kind| self.backends_of(kind)).collect(),
        }
    }

    fn busiest_backends(&self) -> Vec<i32> {
        self.backends_of(self.step.leading_kind())
    }

    fn advance(&mut self, side: &mut RunningSide, turn: Turn) -> Result<Progress> {
        if self.cpu_before.is_none() {
            self.cpu_before = Some(self.cpu(side));
            let start = side.clock.now();
            self.workers.iter_mut().for_each(|worker| worker.begin(start));
        }
        let outcome = turn.threads.advance(&mut self.workers, turn.pause).and_then(|is_done| Ok(is_done?));
        Ok(Progress::of(side.explained(outcome)?.then(Tally::default)))
    }

    fn finish(&mut self, side: &mut RunningSide) -> Result<Finished> {
        let (step, before, after) = (self.step, self.cpu_before.unwrap_or_default(), self.cpu(side));
        let cpu = std::array::from_fn(|kind| Some(after[kind]?.saturating_sub(before[kind]?)));
        let achieved = Achieved::together(step, self.workers.drain(..).map(InsertWorker::finish))?;
        let (sizes, plans) = aftermath::read(side, step, &self.tables)?;
        let mut totals = achieved.totals(step, self.tables.len());
        totals.step = Some(StepRecord { sizes, plans, ..achieved.record(step, self.tables.len(), cpu)? });
        totals.evidence.backend_cpu_seconds =
            cpu.into_iter().sum::<Option<Duration>>().map(|cpu| cpu.as_secs_f64());
        Ok(Finished {
            counted: totals.succeeded,
            latencies: achieved.of(step.leading_kind()).latencies.clone(),
            totals,
        })
    }
}
