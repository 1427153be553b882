//! What a setting gives up for its speed.

use crate::store::CaseRecord;

fn is_off(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    // The server takes any unique beginning of a word.
    ["0", "of", "off"].contains(&value.as_str())
        || (!value.is_empty() && ["false", "no"].iter().any(|word| word.starts_with(&value)))
}

/// What is given up with a setting, if it is durability.
pub fn risk_of(name: &str, value: &str) -> Option<&'static str> {
    match name {
        "fsync" | "full_page_writes" if is_off(value) => Some("a power failure can corrupt the database"),
        "synchronous_commit" if is_off(value) => Some("a crash loses the last commits"),
        "wal_level" if value.eq_ignore_ascii_case("minimal") => {
            Some("there can be no replica and no point-in-time recovery")
        }
        _ => None,
    }
}

/// Why `tune` never proposes it.
pub fn harm_of(name: &str, value: &str) -> Option<&'static str> {
    const HIDE_DAMAGE: [&str; 4] =
        ["data_sync_retry", "zero_damaged_pages", "ignore_checksum_failure", "ignore_invalid_pages"];
    let waits_for_less = ["local", "remote_write"].iter().any(|level| value.eq_ignore_ascii_case(level));
    risk_of(name, value).or(match name {
        "synchronous_commit" if waits_for_less => Some("a failover can lose the last commits"),
        "wal_sync_method" => Some("whether it is durable depends on the hardware"),
        "autovacuum" | "track_counts" if is_off(value) => Some("tables are no longer vacuumed"),
        "row_security" if is_off(value) => Some("queries under row security fail"),
        _ if name.starts_with("enable_") && is_off(value) => {
            Some("other queries may need that planner method")
        }
        _ if HIDE_DAMAGE.contains(&name) && !is_off(value) => Some("damaged data goes unnoticed"),
        _ => None,
    })
}

/// Work that a setting can put off until after a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deferred {
    Checkpoints,
    Vacuum,
}

impl Deferred {
    pub fn by(name: &str) -> Option<Self> {
        // Compression only pays on the full pages that follow a checkpoint.
        const WAL: [&str; 4] = ["max_wal_size", "min_wal_size", "wal_compression", "backend_flush_after"];
        let begins = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        match name {
            _ if WAL.contains(&name) || begins(&["checkpoint_", "bgwriter_"]) => Some(Deferred::Checkpoints),
            "vacuum_buffer_usage_limit" => None,
            _ => begins(&["autovacuum_", "vacuum_", "gin_pending_list_limit"]).then_some(Deferred::Vacuum),
        }
    }

    /// Whether the side did that work twice in each round, and so went through a whole cycle of it.
    pub fn is_met(self, record: &CaseRecord, side: usize) -> bool {
        record.totals(side).all(|totals| {
            totals.upkeep.as_ref().is_none_or(|upkeep| match self {
                Deferred::Checkpoints => upkeep.checkpoints >= 2,
                Deferred::Vacuum => upkeep.autovacuums >= 2,
            })
        })
    }

    /// To follow a setting's name.
    pub fn reason(self) -> &'static str {
        match self {
            Deferred::Checkpoints => "it can put work off, and needs a -T long enough for two checkpoints",
            Deferred::Vacuum => "it can put work off, and needs a -T long enough for two autovacuums",
        }
    }
}
