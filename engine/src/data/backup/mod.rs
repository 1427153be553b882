//! A base backup as the sides' data. Its own version gets a copy, and a newer one a copy that went through pg_upgrade.

mod control;
mod disarm;
mod files;
mod upgrade;

use super::setup;
use crate::experiment::dump::DumpContents;
use crate::experiment::{DATABASE, Dump, Storage};
use crate::server::{Build, Cluster, Config, Server, ServerEnv, quote};
use crate::store::Restored;
use crate::version::Version;
use crate::wire::Connection;
use crate::{bad_input, progress, words};
use anyhow::{Context, Result};
use control::ControlData;
use disarm::SharedCatalogs;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use std::fs;
use std::path::Path;

/// What initdb writes, in place of the backup's own.
const CONFIGURATION: [&str; 3] = ["postgresql.conf", "pg_hba.conf", "pg_ident.conf"];
const PRELOADED: &str = "shared_preload_libraries";

/// A copy that has been recovered and made harmless.
pub struct RecoveredBackup<'a> {
    cluster: Cluster<'a>,
    build: &'a Build,
    database: String,
    control: ControlData,
    /// What initdb needs for a cluster like it.
    locale: Vec<String>,
    problems: Vec<String>,
    prepared_transactions: usize,
}

/// The one of `builds` that can start a backup of `series`.
fn build_for<'a>(series: &str, builds: &[&'a Build]) -> Result<&'a Build> {
    let version =
        series.parse::<Version>().map_err(|error| bad_input!("in the backup's PG_VERSION, {error}"))?;
    if let Some(older) = builds.iter().find(|build| build.version.series() < version) {
        return Err(bad_input!(
            "the backup is of PostgreSQL {series}, and pg_upgrade cannot go back to {}\nhint: give a dump for that",
            older.version.series_name()
        ));
    }
    builds.iter().copied().find(|build| build.version.series() == version).ok_or_else(|| {
        bad_input!("the backup is of PostgreSQL {series}, which alone can recover it\nhint: for `compare`, add {series} as the first side. `tune`, `attribute` and `bisect` need a dump to try other versions")
    })
}

impl<'a> RecoveredBackup<'a> {
    /// `builds` are those of all sides, and `config` is that of one.
    pub fn prepare(
        backup: &Dump,
        builds: &[&'a Build],
        config: &Config,
        env: &'a ServerEnv,
    ) -> Result<(Self, DumpContents)> {
        progress::note(&format!("Copying and recovering {}", backup.path.display()));
        let cluster = Cluster::unmade(env, &Storage::default());
        files::copy(backup, cluster.folder(), env.account(), &|series| build_for(series, builds).map(drop))?;
        let build = build_for(fs::read_to_string(cluster.folder().join("PG_VERSION"))?.trim(), builds)?;
        let control = ControlData::of(cluster.folder(), build)?;
        control.require_harmless_recovery(cluster.folder(), build)?;
        take_configuration(&cluster, Cluster::create(env, build, &[], &Storage::default())?.folder())?;

        upgrade::link_tablespaces(&cluster, cluster.folder())?;
        let catalogs = SharedCatalogs::recover_and_read(&cluster, build, &control)?;
        for link in upgrade::tablespaces(&cluster)? {
            let folder = fs::read_link(&link)?;
            anyhow::ensure!(
                folder.starts_with(cluster.folder()),
                "recovery made a tablespace in {}",
                folder.display()
            );
            fs::remove_file(&link).and_then(|()| fs::rename(folder, link))?;
        }
        let database = catalogs.choose_database(backup.database.as_deref())?;
        catalogs.disarm(&cluster, build, &control)?;

        let quiet =
            Config::default().with(control.settings()).with([("autovacuum", "off"), ("fsync", "off")]);
        let server = Server::start(&cluster, build, &quiet.with(config.settings.get_key_value(PRELOADED)))?;
        let disarm = |name: &&str| {
            disarm::disarm_database(&server, name).with_context(|| format!("in the database {name}"))
        };
        let prepared_transactions = catalogs.databases().iter().map(disarm).sum::<Result<_>>()?;
        if let Some(file) = &backup.before_upgrade {
            let mut psql = server.client_command("psql");
            psql.env("PGDATABASE", &database);
            setup::run_with(psql, build.version, env, file, &[]).context("--before-upgrade")?;
        }
        let (mut admin, mut contents) = (server.administer(&database)?, catalogs.contents(&database));
        disarm::add_contents(&mut admin, &mut contents)?;
        let (locale, problems) =
            (locale_options(&mut admin)?, Vec::from_iter(other_collation(&mut admin, build.version)?));
        drop(admin);
        server.stop()?;
        Ok((
            RecoveredBackup { cluster, build, database, control, locale, problems, prepared_transactions },
            contents,
        ))
    }

    /// Puts the data in place of the `blank` cluster's, with the wanted database as ours and no other.
    pub fn fill(&self, blank: &Cluster, build: &Build, config: &Config) -> Result<Restored> {
        let (env, storage) = (blank.env, &blank.folders.storage);
        let (mut filled, mut upgraded) = (self.cluster.copy_to(storage)?, None);
        if build.version.series() != self.build.version.series() {
            progress::note(&format!("  pg_upgrade from {}", self.build.version.series_name()));
            let new = Cluster::create(env, build, &self.initdb_options(build.version), storage)?;
            // An extension may refuse to be loaded later.
            let preloaded =
                config.settings.get(PRELOADED).map(|names| format!("{PRELOADED} = {}\n", quote(names)));
            let altered = [&filled, &new].map(|cluster| cluster.folder().join("postgresql.auto.conf"));
            altered
                .iter()
                .try_for_each(|path| replace(env, path, preloaded.as_deref().unwrap_or_default()))?;
            let mut done = upgrade::run(&filled, self.build, &new, build)?;
            replace(env, &altered[1], "")?;
            done.remarks.extend((self.prepared_transactions > 0).then(|| {
                format!(
                    "It would have refused {}, which the copy rolled back.",
                    words::count(self.prepared_transactions, "prepared transaction")
                )
            }));
            (filled, upgraded) = (new, Some(done));
        }
        take_configuration(&filled, blank.folder())?;
        fs::remove_dir_all(blank.folder())?;
        fs::rename(filled.folder(), blank.folder())?;

        let server = Server::start(blank, build, config)?;
        self.keep_only_its_database(&mut server.administer("postgres")?)?;
        let mut admin = server.administer(DATABASE)?;
        let invalid = "SELECT indexrelid::regclass FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
                       WHERE amname = 'hash' AND NOT indisvalid";
        for row in admin.query(invalid)?.iter().filter(|_| upgraded.is_some()) {
            admin.query(&format!("REINDEX INDEX {}", row.get::<String>(0)?))?;
        }
        drop(admin);
        server.stop()?;
        Ok(Restored { problems: self.problems.clone(), upgraded, ..Restored::default() })
    }

    fn keep_only_its_database(&self, admin: &mut Connection) -> Result<()> {
        let own = escape_literal(&self.database);
        let others = format!(
            "SELECT datname FROM pg_database WHERE datname NOT IN ('postgres', {own}) AND NOT datistemplate"
        );
        for row in admin.query(&others)? {
            admin.query(&format!("DROP DATABASE {}", escape_identifier(&row.get::<String>(0)?)))?;
        }
        // ALTER DATABASE cannot rename the one that we are in.
        admin.query(&format!(
            "UPDATE pg_database SET datname = '{DATABASE}', datconnlimit = -1 WHERE datname = {own}"
        ))?;
        if self.database == "postgres" {
            admin.query("CREATE DATABASE postgres TEMPLATE template0")?;
        }
        Ok(())
    }

    fn initdb_options(&self, version: Version) -> Vec<String> {
        let checksums = match self.control.has_checksums() {
            true => Some("--data-checksums"),
            false => version.has_checksums_by_default().then_some("--no-data-checksums"),
        };
        let segments = self
            .control
            .wal_segment_megabytes()
            .filter(|size| *size != 16)
            .map(|size| format!("--wal-segsize={size}"));
        self.locale.iter().cloned().chain(checksums.map(String::from)).chain(segments).collect()
    }
}

fn take_configuration(cluster: &Cluster, from: &Path) -> Result<()> {
    let copy = |name: &&str| {
        replace(cluster.env, &cluster.folder().join(name), &fs::read_to_string(from.join(name))?)
    };
    CONFIGURATION.iter().try_for_each(copy)
}

fn replace(env: &ServerEnv, path: &Path, text: &str) -> Result<()> {
    path.symlink_metadata().is_ok().then(|| fs::remove_file(path)).transpose()?;
    env.scratch.write(path, text)
}

/// Up to 15, pg_upgrade demands that they match. Later it copies them.
fn locale_options(admin: &mut Connection) -> Result<Vec<String>> {
    let row = admin.query_row(
        "SELECT pg_encoding_to_char(encoding), datcollate, datctype FROM pg_catalog.pg_database WHERE datname = 'template0'",
    )?;
    let option = |(column, name)| Ok(format!("--{name}={}", row.get::<String>(column)?));
    ["encoding", "lc-collate", "lc-ctype"].into_iter().enumerate().map(option).collect()
}

fn other_collation(admin: &mut Connection, version: Version) -> Result<Option<String>> {
    let sql = "SELECT datcollversion, pg_database_collation_actual_version(oid) FROM pg_catalog.pg_database
               WHERE datname = current_database() AND datcollversion <> pg_database_collation_actual_version(oid)";
    let rows = if version.records_collation_versions() { admin.query(sql)? } else { Vec::new() };
    let Some(row) = rows.first() else { return Ok(None) };
    Ok(Some(format!(
        "Its text indexes were sorted by version {} of the collation library, and this machine has {}; \
         --before-upgrade can run REINDEX and ALTER DATABASE ... REFRESH COLLATION VERSION",
        row.get::<String>(0)?,
        row.get::<String>(1)?
    )))
}
