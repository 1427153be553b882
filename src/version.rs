//! PostgreSQL version numbers, and everything that differs between versions.

use std::fmt;
use std::str::FromStr;

/// A release, held as `server_version_num`: 90504 is 9.5.4 and 180006 is 18.6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(u32);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a PostgreSQL version")]
pub struct NotAVersion(String);

impl Version {
    pub const OLDEST_SUPPORTED: Version = Version(9_05_00);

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

    /// From 14, a plain VACUUM may leave dead index entries behind.
    pub fn full_vacuum_sql(self) -> &'static str {
        if self.since(12) { "VACUUM (INDEX_CLEANUP ON)" } else { "VACUUM" }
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

    pub fn has_jit(self) -> bool {
        self.since(11)
    }

    pub fn pgbench_survives_conflicts(self) -> bool {
        self.since(15)
    }

    pub fn psql_mixes_files_and_commands(self) -> bool {
        self.0 >= 9_06_00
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
        } else if self.0 >= 9_06_00 {
            Some("(SELECT redo_location FROM pg_control_checkpoint())")
        } else {
            None
        }
    }

    /// An expression for the number of checkpoints so far.
    pub fn checkpoints_sql(self) -> &'static str {
        if self.since(17) {
            "(SELECT num_timed + num_requested FROM pg_stat_checkpointer)"
        } else {
            "(SELECT checkpoints_timed + checkpoints_req FROM pg_stat_bgwriter)"
        }
    }

    /// `wal_level=minimal`, and what must be off to allow it.
    pub fn settings_for_least_wal(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let always = [
            ("wal_level", "minimal"),
            ("max_wal_senders", "0"),
            ("max_replication_slots", "0"),
            ("archive_mode", "off"),
        ];
        let since_17 = [("summarize_wal", "off"), ("sync_replication_slots", "off")];
        always.into_iter().chain(since_17.into_iter().filter(move |_| self.since(17)))
    }

    /// The settings that would end a slow or idle session of ours.
    pub fn timeout_settings(self) -> &'static [&'static str] {
        const ALL: [&str; 4] =
            ["statement_timeout", "lock_timeout", "idle_session_timeout", "transaction_timeout"];
        &ALL[..2 + usize::from(self.since(14)) + usize::from(self.since(17))]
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
    fn other_text_is_no_version() {
        for text in ["", "x", "17.", "17.1.2", "1700", "17..1"] {
            assert_eq!(number(text), None, "{text}");
        }
    }
}
