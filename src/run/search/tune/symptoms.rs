//! What a short look at the best configuration so far showed. No I/O.

use crate::experiment::{Setting, Workload};
use crate::script::words_of;
use crate::store::{CaseRecord, SideRecord, Totals};
use std::collections::{BTreeMap, BTreeSet};

/// Each of these may take a `work_mem` of its own.
const NODES_WITH_MEMORY: [&str; 9] = [
    "Sort",
    "Hash",
    "MixedAggregate",
    "Materialize",
    "Memoize",
    "CTE Scan",
    "WindowAgg",
    "Bitmap Heap",
    "Function Scan",
];

#[derive(Default)]
pub struct Symptoms {
    /// As SHOW gives them.
    pub settings: BTreeMap<String, String>,
    pub clients: usize,
    pub cpus: usize,
    pub database_bytes: f64,
    /// From here on, each figure is that of the case in which it is largest.
    pub temp_bytes_per_operation: f64,
    /// Of the pages asked for.
    pub share_missed: f64,
    pub wal_bytes_per_second: f64,
    pub seconds_per_operation: f64,
    pub reads_from_a_device: bool,
    /// Of the sampled backends, by "type:name".
    pub waits: BTreeMap<String, f64>,
    pub nodes: BTreeSet<String>,
    /// In one plan.
    pub nodes_with_memory: usize,
    pub words: BTreeSet<String>,
}

impl Symptoms {
    pub fn of(side: &SideRecord, cases: &[(&Workload, &CaseRecord)], cpus: usize) -> Self {
        let mut all = Symptoms {
            settings: side.settings.iter().map(|(name, it)| (name.clone(), it.value.clone())).collect(),
            database_bytes: side.database_bytes as f64,
            cpus,
            ..Symptoms::default()
        };
        for (workload, record) in cases {
            all.clients =
                workload.points.iter().map(|point| point.load.clients).fold(all.clients, usize::max);
            let command = workload.job().and_then(|job| job.command.as_ref());
            let texts = workload.scripts.iter().map(|script| &script.text).chain(command);
            all.words.extend(texts.flat_map(|text| words_of(text)));
            record.totals(0).for_each(|totals| all.add(totals));
            for statement in record.examinations.iter().flat_map(|it| &it.statements) {
                let nodes = statement.plan.0.iter().map(|line| line.trim_start());
                let takes_memory = |node: &&str| {
                    NODES_WITH_MEMORY.iter().any(|kind| node.contains(kind)) && !node.contains("Hash Join")
                };
                all.nodes_with_memory = all.nodes_with_memory.max(nodes.clone().filter(takes_memory).count());
                all.nodes.extend(nodes.map(str::to_owned));
            }
        }
        all
    }

    fn add(&mut self, totals: &Totals) {
        let raise = |most: &mut f64, amount: f64, per: f64| {
            *most = most.max(if per > 0.0 { amount / per } else { 0.0 })
        };
        raise(&mut self.wal_bytes_per_second, totals.wal_bytes.unwrap_or(0) as f64, totals.seconds);
        let busy = totals.latency_seconds.unwrap_or(totals.seconds);
        raise(&mut self.seconds_per_operation, busy, totals.succeeded as f64);
        if let Some(counted) = &totals.evidence.counted {
            let activity = counted.activity;
            let temp_bytes = activity.temp_bytes.unwrap_or(0) as f64;
            raise(&mut self.temp_bytes_per_operation, temp_bytes, counted.operations as f64);
            raise(&mut self.share_missed, activity.buffer_reads as f64, activity.buffers as f64);
        }
        self.reads_from_a_device |= totals.evidence.resources.is_some_and(|it| it.read_bytes > Some(1 << 20));
        if let Some(waits) = &totals.evidence.waits {
            let seen = waits.running + waits.events.values().sum::<u64>();
            for (event, count) in &waits.events {
                raise(self.waits.entry(event.clone()).or_default(), *count as f64, seen as f64);
            }
        }
    }

    /// In bytes, milliseconds or ones. Zero if the version has no such setting.
    pub fn amount(&self, name: &str) -> f64 {
        self.settings.get(name).and_then(|value| Setting::amount(value)).unwrap_or(0.0)
    }

    pub fn has_node(&self, parts: &[&str]) -> bool {
        self.nodes.iter().any(|node| parts.iter().any(|part| node.contains(part)))
    }

    pub fn says(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.words.contains(*word))
    }

    pub fn maintains(&self) -> bool {
        self.says(&[
            "index",
            "reindex",
            "vacuum",
            "cluster",
            "constraint",
            "pg_restore",
            "vacuumdb",
            "reindexdb",
        ])
    }

    pub fn share_waiting_for(&self, parts: &[&str]) -> f64 {
        let plain = |event: &str| event.to_ascii_lowercase().replace('_', "");
        let found =
            self.waits.iter().filter(|(event, _)| parts.iter().any(|part| plain(event).contains(part)));
        found.map(|(_, share)| share).sum()
    }
}
