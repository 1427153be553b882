//! The figures that stand beside a ratio: their names, units and sources.

use crate::stats::Quotient;
use crate::store::{Activity, Resources, Sizes, Totals};
use crate::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    ServerCpu,
    UserCpu,
    SystemCpu,
    HelperCpu,
    ClientCpu,
    ContextSwitches,
    PageFaults,
    Buffers,
    BufferReads,
    ReadBytes,
    WriteBytes,
    WalBytes,
    TempFiles,
    TempBytes,
    Checkpoints,
    Autovacuums,
    Memory,
    MemoryGrowth,
    LatencyMean,
    LatencyP50,
    LatencyP99,
    DatabaseBytes,
    DiskBytes,
}

pub(super) enum MetricSource {
    /// Amounts and what they are divided by, each summed over the rounds.
    Total(fn(&Totals) -> Option<Quotient>),
    /// A place in `QUANTILES`.
    Quantile(usize),
    LoadedSize(fn(Sizes) -> Option<u64>),
    SoaksTrend,
}

pub(super) const QUANTILES: [f64; 2] = [0.5, 0.99];

impl Metric {
    pub const ALL: [Metric; 23] = {
        use Metric::*;
        [
            ServerCpu,
            UserCpu,
            SystemCpu,
            HelperCpu,
            ClientCpu,
            ContextSwitches,
            PageFaults,
            Buffers,
            BufferReads,
            ReadBytes,
            WriteBytes,
            WalBytes,
            TempFiles,
            TempBytes,
            Checkpoints,
            Autovacuums,
            Memory,
            MemoryGrowth,
            LatencyMean,
            LatencyP50,
            LatencyP99,
            DatabaseBytes,
            DiskBytes,
        ]
    };

    /// Scripts depend on these, so they never change.
    pub fn name(self) -> &'static str {
        self.names().0
    }

    /// For people, as the subject of a sentence.
    pub fn title(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Metric::ServerCpu => ("server_cpu_us_per_op", "Server CPU per operation"),
            Metric::UserCpu => ("server_user_cpu_us_per_op", "User CPU per operation"),
            Metric::SystemCpu => ("server_system_cpu_us_per_op", "System CPU per operation"),
            Metric::HelperCpu => {
                ("helper_cpu_us_per_op", "CPU of parallel and background workers per operation")
            }
            Metric::ClientCpu => ("client_cpu_us_per_op", "Client CPU per operation"),
            Metric::ContextSwitches => ("context_switches_per_op", "Context switches per operation"),
            Metric::PageFaults => ("page_faults_per_op", "Page faults per operation"),
            Metric::Buffers => ("buffers_per_op", "Buffers per operation"),
            Metric::BufferReads => ("buffer_reads_per_op", "Buffer misses per operation"),
            Metric::ReadBytes => ("read_bytes_per_op", "Disk reads per operation"),
            Metric::WriteBytes => ("write_bytes_per_op", "Disk writes per operation"),
            Metric::WalBytes => ("wal_bytes_per_op", "WAL per operation"),
            Metric::TempFiles => ("temp_files_per_op", "Temporary files per operation"),
            Metric::TempBytes => ("temp_bytes_per_op", "Data in temporary files per operation"),
            Metric::Checkpoints => ("checkpoints_per_round", "Checkpoints per round"),
            Metric::Autovacuums => ("autovacuums_per_round", "Autovacuums per round"),
            Metric::Memory => ("server_memory_bytes", "Private memory of the server"),
            Metric::MemoryGrowth => ("memory_growth_bytes_per_op", "Growth of memory per operation"),
            Metric::LatencyMean => ("latency_mean_us", "Mean latency"),
            Metric::LatencyP50 => ("latency_p50_us", "Median latency"),
            Metric::LatencyP99 => ("latency_p99_us", "99th percentile of latency"),
            Metric::DatabaseBytes => ("database_bytes", "Size of the database"),
            Metric::DiskBytes => ("disk_bytes", "Its size on disk"),
        }
    }

    /// With the unit that its name tells.
    pub fn show(self, value: f64) -> String {
        match self.name() {
            name if name.contains("_us") => words::micros(value),
            name if name.contains("bytes") && value.abs() >= 10.0 => words::amount(value),
            name if name.contains("bytes") => format!("{} B", words::figure(value)),
            _ => words::figure(value),
        }
    }

    /// For those that can explain a change in time: generously, the microseconds that one of its units costs.
    /// It only keeps trifles out of an explanation.
    pub(super) fn most_micros_each(self) -> Option<f64> {
        match self {
            Metric::HelperCpu | Metric::Buffers | Metric::PageFaults => Some(1.0),
            Metric::ContextSwitches => Some(5.0),
            Metric::BufferReads => Some(100.0),
            Metric::ReadBytes | Metric::WalBytes | Metric::TempBytes => Some(0.01),
            Metric::WriteBytes => Some(0.003),
            _ => None,
        }
    }

    pub(super) fn source(self) -> MetricSource {
        use MetricSource::*;
        match self {
            Metric::ServerCpu => Total(|totals| per_operation(totals, totals.server_cpu_seconds? * 1e6)),
            Metric::UserCpu => {
                Total(|totals| used(totals, |used| Some((used.cpu_seconds - used.system_seconds()) * 1e6)))
            }
            Metric::SystemCpu => Total(|totals| used(totals, |used| Some(used.system_seconds() * 1e6))),
            Metric::HelperCpu => Total(|totals| {
                per_operation(
                    totals,
                    (totals.server_cpu_seconds? - totals.evidence.backend_cpu_seconds?).max(0.0) * 1e6,
                )
            }),
            Metric::ClientCpu => Total(|totals| per_operation(totals, totals.client_cpu_seconds * 1e6)),
            Metric::ContextSwitches => {
                Total(|totals| used(totals, |used| Some(used.context_switches? as f64)))
            }
            Metric::PageFaults => Total(|totals| used(totals, |used| Some(used.page_faults as f64))),
            Metric::Buffers => Total(|totals| counted(totals, |activity| Some(activity.buffers))),
            Metric::BufferReads => Total(|totals| counted(totals, |activity| Some(activity.buffer_reads))),
            Metric::ReadBytes => Total(|totals| used(totals, |used| Some(used.read_bytes? as f64))),
            Metric::WriteBytes => Total(|totals| used(totals, |used| Some(used.write_bytes? as f64))),
            Metric::WalBytes => Total(|totals| per_operation(totals, totals.wal_bytes? as f64)),
            Metric::TempFiles => Total(|totals| counted(totals, |activity| activity.temp_files)),
            Metric::TempBytes => Total(|totals| counted(totals, |activity| activity.temp_bytes)),
            // Where it was read, the upkeep is that of the measurement alone.
            Metric::Checkpoints => Total(|totals| {
                let with_warm_up = totals.evidence.counted.map(|counted| counted.activity.checkpoints);
                per_round(totals.upkeep.as_ref().map(|upkeep| upkeep.checkpoints).or(with_warm_up))
            }),
            Metric::Autovacuums => Total(|totals| {
                let with_warm_up = totals.evidence.counted.map(|counted| counted.activity.autovacuums);
                per_round(totals.upkeep.as_ref().map(|upkeep| upkeep.autovacuums).or(with_warm_up))
            }),
            Metric::Memory => {
                Total(|totals| per_round(totals.evidence.resources.map(|used| used.memory_bytes)))
            }
            Metric::LatencyMean => Total(|totals| match &totals.step {
                // The kind that stands for a step comes first.
                Some(step) => {
                    step.kinds.values().next().map(|it| Quotient::new(it.seconds * 1e6, it.statements as f64))
                }
                None => per_operation(totals, totals.latency_seconds? * 1e6),
            }),
            Metric::MemoryGrowth => SoaksTrend,
            Metric::LatencyP50 => Quantile(0),
            Metric::LatencyP99 => Quantile(1),
            Metric::DatabaseBytes => LoadedSize(|sizes| Some(sizes.database_bytes)),
            Metric::DiskBytes => LoadedSize(|sizes| sizes.disk_bytes),
        }
    }
}

fn per_operation(totals: &Totals, amount: f64) -> Option<Quotient> {
    Some(Quotient::new(amount, totals.succeeded as f64))
}

fn per_round(amount: Option<u64>) -> Option<Quotient> {
    Some(Quotient::new(amount? as f64, 1.0))
}

fn used(totals: &Totals, amount: fn(&Resources) -> Option<f64>) -> Option<Quotient> {
    per_operation(totals, amount(totals.evidence.resources.as_ref()?)?)
}

fn counted(totals: &Totals, count: fn(&Activity) -> Option<u64>) -> Option<Quotient> {
    let counted = totals.evidence.counted?;
    Some(Quotient::new(count(&counted.activity)? as f64, counted.operations as f64))
}
