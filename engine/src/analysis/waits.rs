//! Wait events under names that hold across versions, and the kinds that they fall into.

use crate::version::Version;

/// Those that changed by more than case, underscores and a trailing "Lock": as [`key`] first makes them, then as it returns them.
const RENAMED: [(&str, &str); 30] = [
    ("lwlock:clogcontrol", "lwlock:xactslru"),
    ("lwlock:subtranscontrol", "lwlock:subtransslru"),
    ("lwlock:multixactoffsetcontrol", "lwlock:multixactoffsetslru"),
    ("lwlock:multixactmembercontrol", "lwlock:multixactmemberslru"),
    ("lwlock:committscontrol", "lwlock:committsslru"),
    ("lwlock:asyncctl", "lwlock:notifyslru"),
    ("lwlock:OldSerXidLock", "lwlock:serialslru"),
    ("lwlock:asyncqueue", "lwlock:notifyqueue"),
    ("lwlock:clogtruncation", "lwlock:xacttruncation"),
    ("lwlock:serializablepredicatelocklist", "lwlock:serializablepredicatelist"),
    ("lwlock:clog", "lwlock:xactbuffer"),
    ("lwlock:subtrans", "lwlock:subtransbuffer"),
    ("lwlock:committimestamp", "lwlock:committsbuffer"),
    ("lwlock:multixactoffset", "lwlock:multixactoffsetbuffer"),
    ("lwlock:multixactmember", "lwlock:multixactmemberbuffer"),
    ("lwlock:oldserxid", "lwlock:serialbuffer"),
    ("lwlock:async", "lwlock:notifybuffer"),
    ("lwlock:proc", "lwlock:lockfastpath"),
    ("lwlock:tbm", "lwlock:sharedtidbitmap"),
    ("lwlock:serializablexact", "lwlock:perxactpredicatelist"),
    ("lwlock:replication_origin", "lwlock:replicationoriginstate"),
    ("lwlock:bufferio", "ipc:bufferio"),
    ("ipc:cloggroupupdate", "ipc:xactgroupupdate"),
    ("ipc:hashbuildhashinginner", "ipc:hashbuildhashinner"),
    ("ipc:hashbuildhashingouter", "ipc:hashbuildhashouter"),
    ("ipc:hashgrowbatchesallocate", "ipc:hashgrowbatchesreallocate"),
    ("ipc:hashgrowbatchesallocating", "ipc:hashgrowbatchesreallocate"),
    ("ipc:hashgrowbucketsallocate", "ipc:hashgrowbucketsreallocate"),
    ("ipc:hashgrowbucketsallocating", "ipc:hashgrowbucketsreallocate"),
    ("lock:speculativetoken", "lock:spectoken"),
];
/// Up to 12, a parallel hash join's phases ended in -ing.
const VERB_ENDINGS: [(&str, &str); 7] = [
    ("allocating", "allocate"),
    ("electing", "elect"),
    ("loading", "load"),
    ("deciding", "decide"),
    ("finishing", "finish"),
    ("repartitioning", "repartition"),
    ("reinserting", "reinsert"),
];

/// The same for one event on every version. `event` is "type:name".
pub fn key(event: &str) -> String {
    let (kind, spelt) = event.split_once(':').unwrap_or(("", event));
    let is_light = kind.starts_with("LWLock");
    let (kind, name) = match is_light {
        true => ("lwlock".to_owned(), spelt.strip_suffix("Lock").unwrap_or(spelt)),
        false => (kind.to_lowercase(), spelt),
    };
    let plain = format!("{kind}:{}", name.replace(['_', '/', ' '], "").to_lowercase());
    // Two pairs differ in nothing but their spelling, so that is tried first.
    let renamed = [format!("{kind}:{spelt}"), plain.clone()]
        .iter()
        .find_map(|old| RENAMED.iter().find(|(known, _)| known == old))
        .map(|(_, new)| (*new).to_owned());
    let reworded = || {
        let mut endings = VERB_ENDINGS.iter().filter(|_| spelt.starts_with("Hash/"));
        endings.find_map(|(old, new)| Some(format!("{}{new}", plain.strip_suffix(old)?)))
    };
    renamed.or_else(reworded).unwrap_or(plain)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitKind {
    Wal,
    DataFiles,
    TemporaryFiles,
    Locks,
    InternalLocks,
    OtherProcesses,
    Sleep,
    Sending,
    Other,
}

impl WaitKind {
    pub fn of(event: &str) -> Self {
        let key = key(event);
        match key.split_once(':').unwrap_or_default() {
            ("io" | "lwlock", name) if name.starts_with("wal") => WaitKind::Wal,
            ("io", name) if name.starts_with("buffile") => WaitKind::TemporaryFiles,
            ("io", _) | ("ipc", "bufferio") => WaitKind::DataFiles,
            ("lock", _) => WaitKind::Locks,
            ("lwlock" | "bufferpin" | "buffer", _) | ("timeout", "spindelay") => WaitKind::InternalLocks,
            ("ipc", _) => WaitKind::OtherProcesses,
            ("timeout", _) => WaitKind::Sleep,
            ("client", _) => WaitKind::Sending,
            _ => WaitKind::Other,
        }
    }

    /// Whether the version reports all the usual waits of this kind.
    pub fn is_reported_by(self, version: Version) -> bool {
        match self {
            WaitKind::Locks => true,
            WaitKind::InternalLocks => version.reports_internal_locks(),
            WaitKind::Wal => version.reports_wal_syncs(),
            _ => version.reports_other_waits(),
        }
    }

    /// For scripts, which depend on it, and for people.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            WaitKind::Wal => ("wait-wal", "waiting for WAL"),
            WaitKind::DataFiles => ("wait-data-files", "waiting for data files"),
            WaitKind::TemporaryFiles => ("wait-temporary-files", "waiting for temporary files"),
            WaitKind::Locks => ("wait-locks", "waiting for locks"),
            WaitKind::InternalLocks => ("wait-internal-locks", "waiting for internal locks"),
            WaitKind::OtherProcesses => ("wait-other-processes", "waiting for other processes"),
            WaitKind::Sleep => ("wait-sleep", "sleeping"),
            WaitKind::Sending => ("wait-sending", "waiting to send"),
            WaitKind::Other => ("wait-other", "other waits"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_event_has_one_key_on_every_version_and_namesakes_stay_apart() {
        let events: [&[&str]; 9] = [
            &["LWLockNamed:WALWriteLock", "LWLock:WALWriteLock", "LWLock:WALWrite"],
            &["IO:WALWrite", "IO:WalWrite"],
            &["LWLock:CLogControlLock", "LWLock:XactSLRU"],
            &["LWLockTranche:buffer_io", "LWLock:BufferIO", "IPC:BufferIO", "IPC:BufferIo"],
            &["LWLock:OldSerXidLock", "LWLock:SerialSLRU"],
            &["LWLock:oldserxid", "LWLock:SerialBuffer"],
            &["LWLock:lock_manager", "LWLock:LockManager"],
            &["IPC:Hash/Batch/Loading", "IPC:HashBatchLoad"],
            &["Lock:speculative token", "Lock:spectoken"],
        ];
        for names in events {
            assert!(names.iter().all(|name| key(name) == key(names[0])), "{names:?}");
        }
        assert_eq!(
            std::collections::BTreeSet::from_iter(events.map(|names| key(names[0]))).len(),
            events.len()
        );
        assert_eq!(["LWLock:wal_insert", "IO:WalSync"].map(WaitKind::of), [WaitKind::Wal; 2]);
    }
}
