//! PostgreSQL version numbers, and everything that differs between versions.

mod statistics;

use std::fmt;
use std::str::FromStr;

/// A release, held as `server_version_num`: 90504 is 9.5.4 and 180006 is 18.6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(u32);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a PostgreSQL version")]
pub struct NotAVersion(String);

impl Version {
    const OLDEST_SUPPORTED: Version = Version(9_00_00);
    /// On conda-forge, or as an existing server.
    pub const OLDEST_READY_MADE: Version = Version(9_05_00);

    /// As a server or its program spells it. EDB adds a number of its own, as in "9.6.2.7" and "14.5.0".
    pub fn reported(text: &str) -> Result<Self, NotAVersion> {
        let parts = if text.find('.') == Some(1) { 3 } else { 2 };
        text[..text.match_indices('.').nth(parts - 1).map_or(text.len(), |(at, _)| at)].parse()
    }

    pub fn require_support(self) -> anyhow::Result<()> {
        match self < Self::OLDEST_SUPPORTED {
            true => {
                Err(crate::bad_input!("the oldest PostgreSQL that pgversus runs is 9.0, and this is {self}"))
            }
            false => Ok(()),
        }
    }

    /// The first release of this release's series.
    pub fn series(self) -> Version {
        Version(self.0 / 100 * 100)
    }

    /// "17" or "9.6".
    pub fn series_name(self) -> String {
        match self.0 / 1_00_00 {
            major @ 10.. => major.to_string(),
            major => format!("{major}.{}", self.0 / 100 % 100),
        }
    }

    pub fn distance(self, other: Version) -> u32 {
        self.0.abs_diff(other.0)
    }

    fn since(self, major: u32) -> bool {
        self.0 >= major * 1_00_00
    }

    fn since_9(self, series: u32) -> bool {
        self.0 >= 9_00_00 + series * 100
    }

    pub fn configures_icu_by_default(self) -> bool {
        self.since(16)
    }

    /// What compilers have since come to refuse, or to optimise into wrong code.
    pub fn flags_for_new_compilers<'a>(self) -> impl Iterator<Item = &'a str> {
        let flags = [
            (!self.since(18), "-std=gnu11"),
            (!self.since(10), "-Wno-error=implicit-int"),
            (!self.since(10), "-Wno-error=implicit-function-declaration"),
            (!self.since(10), "-Wno-error=incompatible-pointer-types"),
            (!self.since_9(5), "-fcommon"),
            (!self.since_9(2), "-fno-aggressive-loop-optimizations"),
        ];
        flags.into_iter().filter_map(|(needed, flag)| needed.then_some(flag))
    }

    pub fn initdb_can_skip_its_sync(self) -> bool {
        self.since_9(3)
    }

    pub fn has_copy_freeze(self) -> bool {
        self.since_9(3)
    }

    pub fn has_restart_after_crash(self) -> bool {
        self.since_9(1)
    }

    pub fn socket_folder_setting(self) -> &'static str {
        if self.since_9(3) { "unix_socket_directories" } else { "unix_socket_directory" }
    }

    /// The bytes of WAL before a position such as "1/A0". Up to 9.2, every 256th file was skipped.
    pub fn wal_bytes_at(self, position: &str) -> Option<u64> {
        let (high, low) = position.split_once('/')?;
        let stride = if self.since_9(3) { 1 << 32 } else { 0xFF00_0000 };
        Some(u64::from_str_radix(high, 16).ok()? * stride + u64::from_str_radix(low, 16).ok()?)
    }

    /// When under 2 % of a table's pages hold dead items.
    pub fn bypasses_indexes_by_itself(self) -> bool {
        self.since(14)
    }

    pub fn can_skip_index_cleanup(self) -> bool {
        self.since(12)
    }

    /// From 14, a plain VACUUM may leave dead index entries behind.
    pub fn full_vacuum_sql(self) -> &'static str {
        if self.can_skip_index_cleanup() { "VACUUM (INDEX_CLEANUP ON)" } else { "VACUUM" }
    }

    /// The same, but that it gives no empty pages back, where the version can leave them.
    pub fn vacuum_sql_that_keeps_sizes(self) -> &'static str {
        if self.can_skip_index_cleanup() { "VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF)" } else { "VACUUM" }
    }

    /// For a whole database.
    pub fn has_locale_provider(self, provider: &str) -> bool {
        self.since(if provider == "icu" { 15 } else { 17 })
    }

    pub fn has_icu_collations(self) -> bool {
        self.since(10)
    }

    pub fn has_column_compression(self) -> bool {
        self.since(14)
    }

    pub fn has_row_security(self) -> bool {
        self.since_9(5)
    }

    /// One that pg_dump wrote to a pipe has no offsets, which some releases needed to restore it in parallel.
    pub fn restores_piped_archives_in_parallel(self) -> bool {
        !(12_00_00..12_00_04).contains(&self.0)
    }

    pub fn has_scram(self) -> bool {
        self.since(10)
    }

    pub fn has_publications(self) -> bool {
        self.since(10)
    }

    pub fn has_partitioned_keys(self) -> bool {
        self.since(11)
    }

    pub fn can_force_generic_plans(self) -> bool {
        self.since(12)
    }

    pub fn has_login_triggers(self) -> bool {
        self.since(17)
    }

    pub fn has_checksums_by_default(self) -> bool {
        self.since(18)
    }

    /// For a whole database.
    pub fn records_collation_versions(self) -> bool {
        self.since(15)
    }

    pub fn pg_upgrade_takes_a_socket_folder(self) -> bool {
        self.since(12)
    }

    pub fn wal_dump_program(self) -> &'static str {
        if self.since(10) { "pg_waldump" } else { "pg_xlogdump" }
    }

    /// Of those that a workload may ask for.
    pub fn has_setting(self, name: &str) -> bool {
        match name {
            "jit" => self.has_jit(),
            "max_parallel_workers_per_gather" => self.since_9(6),
            _ => true,
        }
    }

    pub fn has_jit(self) -> bool {
        self.since(11)
    }

    pub fn pgbench_survives_conflicts(self) -> bool {
        self.since(15)
    }

    pub fn psql_mixes_files_and_commands(self) -> bool {
        self.since_9(6)
    }

    /// The WAL's folder, and the function that names a position's file.
    pub fn wal_folder_and_namer(self) -> (&'static str, &'static str) {
        if self.since(10) { ("pg_wal", "pg_walfile_name") } else { ("pg_xlog", "pg_xlogfile_name") }
    }

    /// An expression for the WAL insert position.
    pub fn wal_position_sql(self) -> &'static str {
        if self.since(10) { "pg_current_wal_insert_lsn()" } else { "pg_current_xlog_insert_location()" }
    }

    /// An expression for the position from which the last finished checkpoint would replay.
    pub fn redo_position_sql(self) -> Option<&'static str> {
        if self.since(10) {
            Some("(SELECT redo_lsn FROM pg_control_checkpoint())")
        } else if self.since_9(6) {
            Some("(SELECT redo_location FROM pg_control_checkpoint())")
        } else {
            None
        }
    }

    /// `wal_level=minimal`, and what must be off to allow it.
    pub fn settings_for_least_wal(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let settings = [
            (true, ("wal_level", "minimal")),
            (true, ("max_wal_senders", "0")),
            (self.since_9(4), ("max_replication_slots", "0")),
            (self.since(17), ("summarize_wal", "off")),
        ];
        settings.into_iter().filter_map(|(known, setting)| known.then_some(setting))
    }

    /// The settings that would end a slow or idle session of ours.
    pub fn timeout_settings(self) -> &'static [&'static str] {
        const ALL: [&str; 4] =
            ["statement_timeout", "lock_timeout", "idle_session_timeout", "transaction_timeout"];
        &ALL[..1 + usize::from(self.since_9(3)) + usize::from(self.since(14)) + usize::from(self.since(17))]
    }
}

impl FromStr for Version {
    type Err = NotAVersion;

    /// Reads "17", "16.2", "9.5.4" and the likes of "19devel" or "18beta1".
    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        let end = text.find(|c: char| c != '.' && !c.is_ascii_digit());
        let numbers: Option<Vec<u32>> = text[..end.unwrap_or(text.len())]
            .split('.')
            .map(|part| part.parse().ok().filter(|number| *number < 100))
            .collect();
        match numbers.as_deref() {
            Some(&[major]) => Ok(Version(major * 1_00_00)),
            Some(&[major @ 10..100, minor]) => Ok(Version(major * 1_00_00 + minor)),
            Some(&[major, series]) => Ok(Version(major * 1_00_00 + series * 100)),
            Some(&[major @ 0..10, series, minor]) => Ok(Version(major * 1_00_00 + series * 100 + minor)),
            _ => Err(NotAVersion(text.to_owned())),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.series_name(), self.0 % 100)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Option<u32> {
        text.parse::<Version>().ok().map(|version| version.0)
    }

    #[test]
    fn both_numbering_schemes_are_read_and_shown() {
        assert_eq!(number("9.5.4"), Some(90504));
        assert_eq!(number("9.6"), Some(90600));
        assert_eq!(number("17.10"), Some(170010));
        assert_eq!(number("19devel"), Some(190000));
        assert_eq!(Version(90504).to_string(), "9.5.4");
        assert_eq!(Version(170010).to_string(), "17.10");
    }

    #[test]
    fn a_wal_position_allows_for_the_files_that_old_versions_skipped() {
        assert_eq!(Version(90300).wal_bytes_at("1/A"), Some(4096 * 1024 * 1024 + 10));
        assert_eq!(Version(90200).wal_bytes_at("1/A"), Some(255 * 16 * 1024 * 1024 + 10));
    }

    #[test]
    fn a_vendors_own_numbers_are_left_out() {
        let texts = ["9.6.2.7", "9.5.4", "11.5.112", "16.4.1.0", "16.2 (Debian 16.2-1.pgdg120+2)", "19devel"];
        assert_eq!(
            texts.map(|text| Version::reported(text).unwrap().0),
            [90602, 90504, 110005, 160004, 160002, 190000]
        );
    }

    #[test]
    fn other_text_is_no_version() {
        for text in ["", "x", "17.", "17.1.2", "1700", "17..1"] {
            assert_eq!(number(text), None, "{text}");
        }
    }
}
