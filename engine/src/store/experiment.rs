//! How an experiment is stored. A change to one of its types does not compile until it is made here too, where it is
//! plain that old stores hold the old shape. `WorkloadKind`, and the few types that experiment files hold as well,
//! are stored by their own names.

use crate::conninfo::Conninfo;
use crate::experiment::inquiry::*;
use crate::experiment::insert_benchmark::*;
use crate::experiment::soak::*;
use crate::experiment::tuning::*;
use crate::experiment::*;
use crate::host::{cpus::Cpus, machine::Machine};
use crate::script::QueryValues;
use crate::stats::Quotient;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::{path::PathBuf, time::Duration};

/// Gives each of these types the stored shape that is written out for it.
macro_rules! stored {
    ($($(#[$attribute:meta])* $keyword:ident $name:ident { $($body:tt)* })*) => {$(
        const _: () = {
            use $name as Remote;

            #[derive(serde::Serialize, serde::Deserialize)]
            #[serde(remote = "Remote", bound = "")]
            $(#[$attribute])*
            $keyword Stored { $($body)* }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    Stored::serialize(self, to)
                }
            }

            impl<'a> serde::Deserialize<'a> for $name {
                fn deserialize<D: serde::Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
                    Stored::deserialize(from)
                }
            }
        };
    )*};
}

stored! {
    #[serde(default)]
    struct Experiment {
        title: Option<String>,
        about: Option<String>,
        sides: Vec<Side>,
        settings: Settings,
        skip_unknown_settings: bool,
        sweep_places: BTreeMap<String, String>,
        memory_bytes: u64,
        dump: Option<Dump>,
        no_keep: bool,
        setup: Vec<SetupFile>,
        tables: Option<Tables>,
        #[serde(skip_serializing_if = "Option::is_none")] suite: Option<SuiteData>,
        no_settle: bool,
        tcp: bool,
        allow_shell: bool,
        allow_network: bool,
        role: Option<String>,
        workloads: Vec<Workload>,
        variables: Vec<(String, String)>,
        driving: Driving,
        driver: Driver,
        access: Access,
        method: Method,
        published: Option<Published>,
        inquiry: Option<Inquiry>,
        shard: Option<Shard>,
        files_read: BTreeMap<PathBuf, String>,
        #[serde(skip)] files_named: Vec<PathBuf>,
        file: Option<String>,
    }

    struct Patch { path: PathBuf, sha256: String, #[serde(skip)] bytes: Vec<u8> }

    #[serde(rename_all = "kebab-case")]
    enum Extension { Folder(PathBuf), Git { repository: String, reference: String }, Package(String) }

    #[serde(rename_all = "kebab-case")]
    enum BuildSource {
        Version(String),
        Path(PathBuf),
        Server(Conninfo),
        Tarball(String),
        Git {
            repository: String,
            reference: String,
        },
        WorkTree(PathBuf),
    }

    #[serde(default)]
    struct Compilation {
        configure: Vec<String>,
        cflags: Option<String>,
        patches: Vec<Patch>,
        layouts: usize,
    }

    #[serde(default)]
    struct Driving {
        rate: Option<f64>,
        latency_limit: Option<Duration>,
        max_tries: u32,
        reconnect: bool,
        per_command: bool,
        timeout: Option<Duration>,
    }

    #[serde(rename_all = "kebab-case")]
    enum Access { Scratch, ReadInPlace, WriteInPlace }

    #[serde(rename_all = "kebab-case")]
    enum DumpFormat { Plain, Custom, Directory, Tar, DataDirectory, DataArchives }

    struct Dump {
        path: PathBuf,
        format: DumpFormat,
        bytes: u64,
        fingerprint: String,
        stamp: String,
        locale: Option<String>,
        #[serde(default)] is_compressed: bool,
        #[serde(default)] globals: Option<PathBuf>,
        #[serde(default)] database: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")] before_upgrade: Option<SetupFile>,
    }

    #[serde(rename_all = "kebab-case")]
    enum Inquiry { Attribution(Attribution), Bisection(Bisection), Tuning(Box<Tuning>), Replanning(Replanning) }

    #[serde(default)]
    struct Replanning { tried: usize, cases: Vec<Replanned> }

    #[serde(default)]
    struct Replanned { workload: String, was_searched: bool, side: Option<usize>, setting: String, has_old_plan: bool }

    #[serde(default)]
    struct ChangedWorking { workload: String, has_another_plan: bool, buffers: [Option<u64>; 2] }

    #[serde(default)]
    struct Tuning {
        wishes: TuningWishes,
        trials: Vec<Trial>,
        seconds: f64,
        is_searching: bool,
        untried: usize,
        left_alone: BTreeMap<String, String>,
        lines: Vec<TunedLine>,
        memory_needed: u64,
    }

    #[serde(default)]
    struct TuningWishes {
        budget: Duration,
        memory_bytes: u64,
        varied: BTreeMap<String, Vec<String>>,
        follows_evidence: bool,
        kept: BTreeSet<String>,
        output: PathBuf,
    }

    #[serde(default)]
    struct Trial {
        name: String,
        value: Option<String>,
        reason: String,
        ratio: Option<f64>,
        rounds: usize,
        outcome: TrialOutcome,
    }

    #[serde(rename_all = "kebab-case")]
    enum TrialOutcome { Taken, NoGain, Poor, Close, Refused(String) }

    #[serde(default)]
    struct TunedLine { name: String, value: String, reason: String, without: usize }

    #[serde(default)]
    struct Attribution { differing: usize, ground: usize, kept: usize, groups: Vec<Group> }

    #[serde(default)]
    struct Group { changes: Changes, without: usize, is_inseparable: bool, workings: Vec<ChangedWorking> }

    #[serde(default)]
    struct Bisection {
        candidates: usize,
        first: usize,
        last: usize,
        has_searched: bool,
        saw_several_steps: bool,
        skipped: Vec<String>,
        subject: Option<String>,
    }

    struct InsertBenchmark {
        rows: u64,
        write_rows: u64,
        step_seconds: u64,
        settle_time: Duration,
        index_cleanup: IndexCleanup,
        delete_shape: DeleteShape,
        timeout: Option<Duration>,
    }

    #[serde(rename_all = "kebab-case")]
    enum Phase { Load, Index, LargeWrites, SmallWrites, RangeQueries(u64), PointQueries(u64) }

    struct InsertStep { phase: Phase, benchmark: InsertBenchmark }

    #[serde(rename_all = "kebab-case")]
    enum StatementKind { Query, Index, Insert, Delete }

    #[serde(default)]
    struct Method {
        budget: Option<Duration>,
        precision: f64,
        margin: f64,
        time: Option<Duration>,
        rounds: Option<usize>,
        schedule: Option<Schedule>,
        placement: Option<Placement>,
        sampling: bool,
        plans: bool,
        #[serde(skip_serializing_if = "std::ops::Not::not")] keeps_rows: bool,
        profile: bool,
        layouts: Option<usize>,
        fail_if_slower: Option<f64>,
        is_sharpening: bool,
        #[serde(skip)] is_shared: bool,
        #[serde(skip)] for_search: bool,
        #[serde(skip)] other_points: usize,
    }

    #[serde(rename_all = "kebab-case")]
    enum Placement { Unpinned, OneCore, Pinned { servers: Cpus, driver: Cpus } }

    struct Load { clients: usize, threads: usize }

    struct Point {
        #[serde(flatten)] load: Load,
        #[serde(default)] time: Option<Duration>,
        #[serde(default)] scale: Option<Scale>,
        #[serde(default)] settings: BTreeMap<String, String>,
    }

    #[serde(rename_all = "kebab-case")]
    enum Schedule { Sliced, Suspended, Whole }

    #[serde(rename_all = "kebab-case")]
    enum ScheduleReason {
        Asked, Reads, Writes, LongSlices, Stalls, Sequence, OwnPace, OneSide, Memory, Device, Cold, Programs,
        ExistingServer, NoClock, Uncompared, Background,
    }

    #[serde(default)]
    struct Settings {
        values: BTreeMap<String, String>,
        ignored: BTreeSet<String>,
        places: BTreeMap<String, String>,
    }

    struct SetupFile {
        path: PathBuf,
        sha256: String,
        #[serde(default)] is_carried: bool,
        #[serde(skip)] stand_in: Option<String>,
        #[serde(skip)] reads_settings: bool,
        #[serde(default)] is_random: bool,
        #[serde(default)] stamp_of_inputs: Option<String>,
        #[serde(skip)] variables: BTreeSet<String>,
        #[serde(skip)] goes_elsewhere: Option<(String, String)>,
        #[serde(skip)] way_out: Option<String>,
    }

    struct Shard { index: usize, count: usize }

    struct Side {
        name: String,
        build: BuildSource,
        #[serde(default)] settings: Settings,
        #[serde(default)] initdb: Vec<String>,
        #[serde(default)] protocol: Option<Protocol>,
        #[serde(default)] setup: Vec<SetupFile>,
        #[serde(default)] storage: Storage,
        #[serde(default)] compilation: Compilation,
        #[serde(default)] extensions: Vec<Extension>,
        #[serde(default, skip_serializing_if = "Option::is_none")] background: Option<Background>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")] rewrites: Vec<ScriptSource>,
        #[serde(skip)] rewritten_queries: Option<PathBuf>,
        #[serde(skip)] rewritten_files: Vec<String>,
        #[serde(default)] sampling: Option<bool>,
        #[serde(default)] skipped: BTreeSet<String>,
        #[serde(skip)] setup_names: Vec<String>,
    }

    struct Soak { memory_limit: MemoryLimit, stall_time: Duration, timeout: Option<Duration> }

    #[serde(rename_all = "kebab-case")]
    enum MemoryLimit { Auto, Off, Bytes(u64), ShareOfMemory(f64) }

    struct Ddl { times: Vec<u64>, rows_per_page: Option<f64> }

    #[serde(default)]
    struct Storage { data_dir: Option<PathBuf>, tablespace: Option<Tablespace> }

    struct Tablespace { folder: PathBuf, options: BTreeMap<String, String> }

    #[serde(rename_all = "kebab-case")]
    enum Protocol { Simple, Extended, Prepared }

    struct Workload {
        name: String,
        kind: WorkloadKind,
        scripts: Vec<ScriptSource>,
        protocol: Protocol,
        points: Vec<Point>,
        #[serde(default)] in_sequence: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")] suite: Option<SuitePart>,
    }

    struct SuiteData { name: String, scale: Scale }

    #[serde(default)]
    struct SuitePart { suite: String, group: String, follows_settling: bool }

    struct Background { script: ScriptSource, clients: usize, rate: Option<f64> }

    #[serde(default)]
    struct Job {
        command: Option<String>,
        before_each: Option<ScriptSource>,
        fresh: bool,
        cold: bool,
        timeout: Option<Duration>,
    }

    struct ScriptSource {
        name: String,
        builtin: bool,
        text: String,
        weight: Option<u32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        query: Option<Query>,
    }

    struct Tables { scale: u32, steps: InitSteps }

    #[serde(default)]
    struct Query {
        parameters_sha256: Option<String>,
        #[serde(skip)] parameters: Option<Arc<ParameterFile>>,
        #[serde(skip_serializing_if = "QueryNotes::is_empty")] notes: QueryNotes,
        #[serde(skip_serializing_if = "std::ops::Not::not")] commits: bool,
        #[serde(skip)] replayed: Arc<OnceLock<Option<QueryValues>>>,
    }

    #[serde(default)]
    struct QueryNotes { calls: Option<f64>, rows: Option<f64>, buffers: Option<f64>, is_drawn: bool }

    struct Machine {
        cpu_model: Option<String>,
        cpus: usize,
        memory_bytes: u64,
        architecture: String,
        kernel: String,
        #[serde(default)] id: String,
    }

    struct Quotient { amount: f64, per: f64 }

    #[serde(transparent)]
    struct InitSteps { letters: String }
}
