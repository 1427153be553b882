//! How each version tells what it is doing: its statistics views and wait events.

use super::Version;

impl Version {
    /// An expression for the number of checkpoints so far.
    pub fn checkpoints_sql(self) -> &'static str {
        if self.since(17) {
            "(SELECT num_timed + num_requested FROM pg_stat_checkpointer)"
        } else {
            "(SELECT checkpoints_timed + checkpoints_req FROM pg_stat_bgwriter)"
        }
    }

    /// An expression over pg_stat_user_tables. 9.0 tells only whether a table has had one.
    pub fn autovacuums_sql(self) -> &'static str {
        if self.since_9(1) { "coalesce(sum(autovacuum_count), 0)" } else { "count(last_autovacuum)" }
    }

    /// Likewise, for VACUUM statements.
    pub fn vacuums_sql(self) -> &'static str {
        if self.since_9(1) { "coalesce(sum(vacuum_count), 0)" } else { "count(last_vacuum)" }
    }

    /// An expression for the vacuums of either kind that the relation `oid` has had. 9.0 does not count them.
    pub fn vacuums_of_one_sql(self) -> &'static str {
        if self.since_9(1) {
            "pg_stat_get_vacuum_count(oid) + pg_stat_get_autovacuum_count(oid)"
        } else {
            "0"
        }
    }

    /// Two expressions over the database `d`: its temporary files so far, and their bytes.
    pub fn temporary_files_sql(self) -> &'static str {
        match self.since_9(2) {
            true => "pg_stat_get_db_temp_files(d.oid), pg_stat_get_db_temp_bytes(d.oid)",
            false => "NULL, NULL",
        }
    }

    /// An expression for the pages written from the shared buffers so far.
    pub fn pages_written_sql(self) -> &'static str {
        match self.since(17) {
            true => "(SELECT coalesce(sum(writes), 0) FROM pg_stat_io WHERE object = 'relation')",
            false => "(SELECT buffers_checkpoint + buffers_clean + buffers_backend FROM pg_stat_bgwriter)",
        }
    }

    /// An expression for the moment that the statistics are of. Before 9.5, the server does not tell.
    pub fn statistics_time_sql(self) -> Option<&'static str> {
        if self.since(15) {
            Some("clock_timestamp()")
        } else {
            self.since_9(5).then_some("pg_stat_get_snapshot_timestamp()")
        }
    }

    /// Started within half a second of its last stop, it keeps the first reader of statistics waiting for 10 s.
    pub fn stalls_after_a_quick_restart(self) -> bool {
        self.since_9(3) && self < Version(9_06_04)
    }

    pub fn pid_column(self) -> &'static str {
        if self.since_9(2) { "pid" } else { "procpid" }
    }

    pub fn statement_column(self) -> &'static str {
        if self.since_9(2) { "query" } else { "current_query" }
    }

    pub fn logs_memory_contexts(self) -> bool {
        self.since(14)
    }

    /// The setting that ends a wait for a lock.
    pub fn lock_patience_setting(self) -> &'static str {
        if self.since_9(3) { "lock_timeout" } else { "statement_timeout" }
    }

    pub fn activity_source_sql(self) -> &'static str {
        if self.since_9(2) { "pg_stat_get_activity(NULL)" } else { "pg_stat_activity" }
    }

    /// Expressions for a backend's wait event as "type:name", and for whether it is in a statement.
    pub fn wait_event_sql(self) -> (&'static str, &'static str) {
        (
            match self.since_9(6) {
                true => "(wait_event_type || ':' || wait_event)",
                false => "(CASE WHEN waiting THEN 'Lock:any' END)",
            },
            if self.since_9(2) { "state = 'active'" } else { "current_query NOT LIKE '<IDLE>%'" },
        )
    }

    pub fn reports_internal_locks(self) -> bool {
        self.since_9(6)
    }

    /// Those for I/O, other processes, timers and the client.
    pub fn reports_other_waits(self) -> bool {
        self.since(10)
    }

    pub fn reports_wal_syncs(self) -> bool {
        self.since(12)
    }
}
