//! What a stopped cluster's own files tell.

use crate::bad_input;
use crate::host::child::output_of;
use crate::server::Build;
use anyhow::Result;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// What pg_controldata prints, and `backup_label` holds, by the names of their lines.
pub struct ControlData(BTreeMap<String, String>);

impl ControlData {
    pub fn of(data: &Path, build: &Build) -> Result<Self> {
        let printed = output_of(build.command("pg_controldata").arg(data)).map_err(|reason| {
            bad_input!("PostgreSQL {} cannot read the backup: {reason}", build.info.version)
        })?;
        let label =
            String::from_utf8_lossy(&fs::read(data.join("backup_label")).unwrap_or_default()).into_owned();
        let lines = printed.lines().chain(label.lines()).filter_map(|line| line.split_once(':'));
        Ok(ControlData(lines.map(|(name, value)| (name.to_owned(), value.trim().to_owned())).collect()))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// What recovery needs at least as much of as the server had.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let names = [
            ("max_prepared_transactions", "max_prepared_xacts setting"),
            ("max_locks_per_transaction", "max_locks_per_xact setting"),
        ];
        names.into_iter().filter_map(|(setting, name)| Some((setting, self.get(name)?)))
    }

    pub fn has_checksums(&self) -> bool {
        self.get("Data page checksum version").is_some_and(|version| version != "0")
    }

    pub fn wal_segment_megabytes(&self) -> Option<u64> {
        Some(self.get("Bytes per WAL segment")?.parse::<u64>().ok()? >> 20)
    }

    /// Refuses what recovery could not finish, or would do outside the copy.
    pub fn require_harmless_recovery(&self, data: &Path, build: &Build) -> Result<()> {
        if self.get("INCREMENTAL FROM LSN").is_some() {
            return Err(bad_input!(
                "the backup is incremental\nhint: join it with the earlier ones, with pg_combinebackup"
            ));
        }
        let labelled =
            self.get("START WAL LOCATION").and_then(|it| it.trim_end_matches(')').split_once(" (file "));
        let checkpoint =
            self.get("Latest checkpoint's REDO location").zip(self.get("Latest checkpoint's REDO WAL file"));
        let Some((position, first)) = labelled.or(checkpoint) else { return Ok(()) };
        let folder = data.join(build.version.wal_folder_and_namer().0);
        let names = fs::read_dir(&folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.file_name().to_string_lossy().into_owned());
        let own = names.filter(|name| name.len() == first.len() && name.get(..8) == first.get(..8));
        let Some(last) = own.max().filter(|_| folder.join(first).is_file()) else {
            return Err(bad_input!(
                "the backup lacks its WAL, from {first} on\nhint: take it with pg_basebackup -X stream, or copy those files from the archive into it"
            ));
        };
        // It ends with an error where the WAL does.
        let mut dump = build.command(build.version.wal_dump_program());
        let records =
            dump.args(["-r", "Tablespace", "-s", position, "-p"]).arg(&folder).args([first, &last]).output();
        match records.is_ok_and(|done| String::from_utf8_lossy(&done.stdout).contains("CREATE")) {
            true => Err(bad_input!(
                "a tablespace was made while the backup was taken, and recovery would write to its real folder\nhint: take the backup again"
            )),
            false => Ok(()),
        }
    }
}
