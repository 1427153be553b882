//! What the clients did in one step.

use crate::experiment::InsertStep;
use crate::experiment::insert_benchmark::StatementKind;
use crate::host::threads::ThreadTime;
use crate::store::{KindRecord, Latencies, StepRecord, Timeline, Totals};
use anyhow::Result;
use std::time::Duration;

const FINEST_STEP: Duration = Duration::from_millis(50);
/// Writes at a set rate come once a second.
const ONE_BURST: Duration = Duration::from_secs(1);

/// The statements of one kind.
#[derive(Clone)]
pub struct KindTally {
    statements: u64,
    /// As the server counted them.
    rows: u64,
    time: Duration,
    pub latencies: Latencies,
}

pub struct Achieved {
    kinds: Vec<KindTally>,
    rows_inserted: Timeline,
    queries: Timeline,
    /// Until the last statement was answered.
    length: Duration,
    /// Until each client had finished. In a query step, that is when its queries stop.
    pub finishes: Vec<Duration>,
    pub driver: ThreadTime,
}

impl Achieved {
    pub fn blank(step: InsertStep) -> Result<Self> {
        let blank = KindTally { statements: 0, rows: 0, time: Duration::ZERO, latencies: Latencies::new()? };
        Ok(Achieved {
            kinds: vec![blank; StatementKind::ALL.len()],
            rows_inserted: Timeline::open_ended(step.write_rate().map_or(FINEST_STEP, |_| ONE_BURST)),
            queries: Timeline::open_ended(FINEST_STEP),
            length: Duration::ZERO,
            finishes: Vec::new(),
            driver: ThreadTime::default(),
        })
    }

    pub fn of(&self, kind: StatementKind) -> &KindTally {
        &self.kinds[kind as usize]
    }

    pub fn note(&mut self, kind: StatementKind, rows: u64, latency: Duration, at: Duration) {
        let tally = &mut self.kinds[kind as usize];
        tally.statements += 1;
        tally.rows += rows;
        tally.time += latency;
        tally.latencies.record(latency);
        self.length = at;
        match kind {
            StatementKind::Insert => self.rows_inserted.count(at, rows),
            StatementKind::Query => self.queries.count(at, 1),
            StatementKind::Index | StatementKind::Delete => {}
        }
    }

    /// Of all threads.
    pub fn together(step: InsertStep, each: impl Iterator<Item = Achieved>) -> Result<Self> {
        let mut all = Achieved::blank(step)?;
        for one in each {
            for (sum, more) in all.kinds.iter_mut().zip(&one.kinds) {
                sum.statements += more.statements;
                sum.rows += more.rows;
                sum.time += more.time;
                sum.latencies.add(&more.latencies)?;
            }
            all.rows_inserted = all.rows_inserted.merged(one.rows_inserted);
            all.queries = all.queries.merged(one.queries);
            all.length = all.length.max(one.length);
            all.finishes.extend(one.finishes);
            all.driver += one.driver;
        }
        // After that, fewer clients were at work, which would look like decay.
        let first_finish = all.finishes.iter().copied().min().unwrap_or_default();
        all.rows_inserted.end_at(first_finish);
        all.queries.end_at(first_finish);
        Ok(all)
    }

    pub fn totals(&self, step: InsertStep, clients: usize) -> Totals {
        let (succeeded, time, timeline) = match step.leading_kind() {
            kind @ StatementKind::Query => (
                self.of(kind).statements,
                self.finishes.iter().sum::<Duration>() / clients as u32,
                Some(&self.queries),
            ),
            StatementKind::Index => (step.rows_indexed(clients), self.length, None),
            _ => (self.of(StatementKind::Insert).rows, self.length, Some(&self.rows_inserted)),
        };
        let totals = Totals {
            succeeded,
            seconds: time.as_secs_f64(),
            client_cpu_seconds: self.driver.cpu.as_secs_f64(),
            client_wait_seconds: self.driver.waited.as_secs_f64(),
            ..Totals::default()
        };
        totals.with_timeline(timeline.filter(|timeline| !timeline.successes.is_empty()).cloned())
    }

    /// `cpu` is that of each kind's backends.
    pub fn record(
        &self,
        step: InsertStep,
        clients: usize,
        cpu: [Option<Duration>; StatementKind::ALL.len()],
    ) -> Result<StepRecord> {
        let of_kind = |(kind, cpu): (StatementKind, Option<Duration>)| {
            let tally = self.of(kind);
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
        let kinds = StatementKind::ALL.into_iter().zip(cpu).filter(|(kind, _)| self.of(*kind).statements > 0);
        Ok(StepRecord {
            seconds: self.length.as_secs_f64(),
            kinds: kinds.map(of_kind).collect::<Result<_>>()?,
            target_rate: step.write_rate().map(|rate| rate * clients as u64),
            rows_inserted: step.write_rate().map(|_| self.rows_inserted.clone()),
            ..StepRecord::default()
        })
    }
}
