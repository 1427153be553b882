//! The Insert Benchmark's steps and sizes. docs/insert-benchmark.md describes the benchmark.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What l.x inserts into each table before it builds the indexes.
pub const ROWS_BEFORE_INDEXING: u64 = 100;
/// A query step keeps its promise with this share of its writes.
pub const SLA: f64 = 0.95;

/// With the four indexes, after the writes have loosened them.
const BYTES_PER_ROW: u64 = 260;
const WAL_PER_ROW: u64 = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    #[default]
    Quick,
    Cached,
    IoBound,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum IndexCleanup {
    #[default]
    On,
    Auto,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DeleteShape {
    #[default]
    Range,
    Subquery,
}

/// The counts of rows are for all tables together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InsertBenchmark {
    pub rows: u64,
    pub write_rows: u64,
    pub step_seconds: u64,
    pub settle_time: Duration,
    pub index_cleanup: IndexCleanup,
    pub delete_shape: DeleteShape,
    /// For a statement. There is none unless the user asks, since an index may take hours.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Load,
    Index,
    LargeWrites,
    SmallWrites,
    /// Each with the rows a second that a client inserts, and deletes, meanwhile.
    RangeQueries(u64),
    PointQueries(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InsertStep {
    pub phase: Phase,
    pub benchmark: InsertBenchmark,
}

/// Of a statement. Of those that a step has, the first is the one that stands for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatementKind {
    Query,
    Index,
    Insert,
    Delete,
}

impl StatementKind {
    pub const ALL: [StatementKind; 4] =
        [StatementKind::Query, StatementKind::Index, StatementKind::Insert, StatementKind::Delete];

    pub fn name(self) -> &'static str {
        match self {
            StatementKind::Query => "query",
            StatementKind::Index => "index",
            StatementKind::Insert => "insert",
            StatementKind::Delete => "delete",
        }
    }
}

impl Preset {
    /// The study loaded 30 million rows into 16 GiB to have them cached, and 800 million into 32 GiB not to.
    pub fn rows(self, memory_bytes: u64) -> u64 {
        let gibibytes = memory_bytes as f64 / f64::from(1 << 30);
        let in_millions = |each: f64| (gibibytes * each).round().max(1.0) as u64 * 1_000_000;
        match self {
            Preset::Quick => 200_000,
            Preset::Cached => in_millions(30.0 / 16.0),
            Preset::IoBound => in_millions(800.0 / 32.0),
        }
    }

    /// Its other sizes, which follow from the rows that are loaded.
    pub fn with_rows(self, rows: u64) -> InsertBenchmark {
        let as_in_the_study = (1800, (60 + (rows + 500_000) / 1_000_000).min(1200));
        let (write_rows, (step_seconds, settle_seconds)) = match self {
            Preset::Quick => (rows / 5, (1, 0)),
            Preset::Cached => (rows * 5 / 3, as_in_the_study),
            Preset::IoBound => (rows / 160, as_in_the_study),
        };
        InsertBenchmark {
            rows,
            write_rows,
            step_seconds,
            settle_time: Duration::from_secs(settle_seconds),
            index_cleanup: IndexCleanup::default(),
            delete_shape: DeleteShape::default(),
            timeout: None,
        }
    }
}

impl InsertBenchmark {
    pub const NAME: &str = "insert-benchmark";

    pub fn steps(self) -> impl Iterator<Item = InsertStep> {
        let queries = [100, 500, 1000].map(|rate| [Phase::RangeQueries(rate), Phase::PointQueries(rate)]);
        [Phase::Load, Phase::Index, Phase::LargeWrites, Phase::SmallWrites]
            .into_iter()
            .chain(queries.into_iter().flatten())
            .map(move |phase| InsertStep { phase, benchmark: self })
    }

    /// Over all steps, into all tables.
    pub fn rows_inserted(self, clients: usize) -> u64 {
        self.steps().map(|step| step.rounds(clients) * step.rows_per_statement() * clients as u64).sum()
    }

    /// For one side in one round, at best.
    pub fn usual_time(self) -> Duration {
        self.steps().map(InsertStep::usual_time).sum()
    }

    /// Roughly, at their largest. Deleted rows stay until a VACUUM comes by.
    pub fn table_bytes(self) -> u64 {
        (self.rows + self.write_rows.min(self.rows)) * BYTES_PER_ROW
    }

    /// Roughly, all that is written. The server keeps about max_wal_size of it.
    pub fn wal_bytes(self) -> u64 {
        (self.rows + 2 * self.write_rows) * WAL_PER_ROW
    }
}

impl InsertStep {
    pub fn name(self) -> String {
        match self.phase {
            Phase::Load => "l.i0".to_owned(),
            Phase::Index => "l.x".to_owned(),
            Phase::LargeWrites => "l.i1".to_owned(),
            Phase::SmallWrites => "l.i2".to_owned(),
            Phase::RangeQueries(rate) => format!("qr{rate}"),
            Phase::PointQueries(rate) => format!("qp{rate}"),
        }
    }

    pub fn rows_per_statement(self) -> u64 {
        match self.phase {
            Phase::Load | Phase::Index => 100,
            Phase::SmallWrites => 5,
            _ => 50,
        }
    }

    /// For one client. A round is an insert, and a delete if the step has them.
    pub fn rounds(self, clients: usize) -> u64 {
        let InsertBenchmark { rows, write_rows, step_seconds, .. } = self.benchmark;
        let own_rows = match self.phase {
            Phase::Load => rows.div_ceil(clients as u64),
            Phase::Index => ROWS_BEFORE_INDEXING,
            Phase::LargeWrites => (write_rows * 4).div_ceil(5 * clients as u64),
            Phase::SmallWrites => write_rows.div_ceil(5 * clients as u64),
            Phase::RangeQueries(rate) | Phase::PointQueries(rate) => rate * step_seconds,
        };
        own_rows.div_ceil(self.rows_per_statement()).max(1)
    }

    /// With cached data and commits that do not wait, as on the machine of docs/measurements.md.
    pub fn usual_time(self) -> Duration {
        let InsertBenchmark { rows, write_rows, step_seconds, settle_time, .. } = self.benchmark;
        let at = |rows: u64, per_second: f64| Duration::from_secs_f64(rows as f64 / per_second);
        let between_steps = Duration::from_millis(100);
        between_steps
            + match self.phase {
                Phase::Load => at(rows, 200e3),
                Phase::Index => at(rows, 500e3),
                Phase::LargeWrites => at(write_rows * 4 / 5, 40e3),
                Phase::SmallWrites => at(write_rows / 5, 15e3) + settle_time,
                Phase::RangeQueries(_) | Phase::PointQueries(_) => Duration::from_secs(step_seconds),
            }
    }

    /// In all tables, when their indexes are built.
    pub fn rows_indexed(self, clients: usize) -> u64 {
        let load = InsertStep { phase: Phase::Load, ..self };
        (load.rounds(clients) * load.rows_per_statement() + ROWS_BEFORE_INDEXING) * clients as u64
    }

    /// Rows a second for each client. Only the query steps have one.
    pub fn write_rate(self) -> Option<u64> {
        match self.phase {
            Phase::RangeQueries(rate) | Phase::PointQueries(rate) => Some(rate),
            _ => None,
        }
    }

    pub fn has_deletes(self) -> bool {
        !matches!(self.phase, Phase::Load | Phase::Index)
    }

    pub fn follows_the_settling(self) -> bool {
        self.phase == Phase::RangeQueries(100)
    }

    /// The statements whose latency stands for the step.
    pub fn leading_kind(self) -> StatementKind {
        match self.phase {
            Phase::Index => StatementKind::Index,
            Phase::RangeQueries(_) | Phase::PointQueries(_) => StatementKind::Query,
            _ => StatementKind::Insert,
        }
    }

    /// What its rate counts, with an article.
    pub fn operation(self) -> &'static str {
        match self.leading_kind() {
            StatementKind::Query => "a query",
            StatementKind::Index => "an indexed row",
            _ if self.has_deletes() => "a row inserted and one deleted",
            _ => "an inserted row",
        }
    }

    /// One each for inserts, deletes, look-ups and queries, as far as it has them.
    pub fn connections_per_client(self) -> usize {
        1 + 2 * usize::from(self.has_deletes()) + usize::from(self.write_rate().is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_presets_give_the_published_sizes_on_the_published_machines() {
        let sizes = |preset: Preset, gibibytes: u64| {
            let benchmark = preset.with_rows(preset.rows(gibibytes << 30));
            (benchmark.rows, benchmark.write_rows, benchmark.step_seconds, benchmark.settle_time.as_secs())
        };
        assert_eq!(sizes(Preset::Cached, 16), (30_000_000, 50_000_000, 1800, 90));
        assert_eq!(sizes(Preset::IoBound, 32), (800_000_000, 5_000_000, 1800, 860));
    }

    #[test]
    fn loads_are_shared_among_the_clients_and_target_rates_are_not() {
        let benchmark =
            InsertBenchmark { write_rows: 10_000, step_seconds: 3, ..Preset::Quick.with_rows(100_000) };
        let steps =
            Vec::from_iter(benchmark.steps().map(|step| format!("{}:{}", step.name(), step.rounds(2))));
        assert_eq!(
            steps.join(" "),
            "l.i0:500 l.x:1 l.i1:80 l.i2:200 qr100:6 qp100:6 qr500:30 qp500:30 qr1000:60 qp1000:60"
        );
    }
}
