//! Fills a new cluster with the workload's data, and settles it.

use super::source::DataSource;
use super::{Restoration, setup, suite, tables};
use crate::bad_input;
use crate::experiment::DATABASE;
use crate::host::disk;
use crate::server::{Build, Cluster, Config, READ_ONLY, Server, prewarm};
use crate::store::{Restored, SetupCost, Sizes};
use crate::wire::Connection;
use anyhow::{Context, Result};
use postgres_protocol::escape::escape_literal;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::Path;
use std::time::Instant;

/// What goes into a template.
#[derive(Default)]
pub struct Recipe<'a> {
    pub sources: Vec<DataSource<'a>>,
    /// Of the dump among them.
    pub restoration: Option<&'a Restoration<'a>>,
    /// For the setup.
    pub variables: Vec<(String, String)>,
    pub settle: bool,
    pub config: Config,
}

/// `cluster` is fresh from initdb.
pub(super) fn load(cluster: &Cluster, build: &Build, recipe: &Recipe) -> Result<Loaded> {
    let loading = recipe.config.clone().with([
        ("fsync", "off"),
        // Otherwise the data would depend on when a worker happened to come by.
        ("autovacuum", "off"),
        (READ_ONLY, "off"),
    ]);
    let loading = loading.with(build.version.timeout_settings().iter().map(|name| (name, "0")));

    let free_before = disk::free_if_sizes_mislead(&cluster.databases())?;

    // Our own tables and a dump need no WAL, which would only make every copy larger.
    let least_wal = loading.clone().with(build.version.settings_for_least_wal());
    let mut restored = match recipe.restoration {
        Some(Restoration::Backup(backup, _)) => Some(backup.fill(cluster, build, &least_wal)?),
        _ => None,
    };
    let (mut server, is_a_backup) = (Server::start(cluster, build, &least_wal)?, restored.is_some());
    match recipe.restoration {
        Some(Restoration::Backup(..)) => {}
        Some(Restoration::Dump(dump)) => {
            create_database(
                &mut server.administer("postgres")?,
                cluster,
                &dump.database_options(cluster, build.version)?,
            )?;
        }
        None => create_database(&mut server.administer("postgres")?, cluster, "")?,
    }
    let (mut loading, mut setups) = (loading, Vec::new());
    for needs_wal in [false, true] {
        if needs_wal {
            server.stop()?;
            server = Server::start(cluster, build, &loading)?;
        }
        for source in recipe.sources.iter().filter(|source| source.needs_wal() == needs_wal) {
            match source {
                DataSource::Pgbench(tables) => {
                    let layout = tables::Layout {
                        never_freeze: !build.version.has_copy_freeze(),
                        ..Default::default()
                    };
                    tables::load(&mut server.administer(DATABASE)?, tables, &layout)?;
                }
                DataSource::Suite(data) => {
                    let (definition, target) =
                        (data.definition().context("the suite is unknown")?, server.administering(DATABASE));
                    suite::load(definition, data.scale.value(), build.version.has_copy_freeze(), &|| {
                        Ok(target.connect()?)
                    })?;
                }
                DataSource::Dump(_) | DataSource::Backup(_) => {
                    let restoration = recipe.restoration.context("the dump has not been looked into")?;
                    if let Restoration::Dump(dump) = restoration {
                        // The likes of the time zone decide what a materialised view holds.
                        let settings = restoration.settings(&server, None)?.kept;
                        if !settings.is_empty() {
                            server.stop()?;
                            server = Server::start(cluster, build, &least_wal.clone().over(&settings))?;
                        }
                        restored = Some(dump.run(&server, cluster)?);
                    }
                    // Some name an object that is there only now.
                    loading = loading.over(&restoration.settings(&server, None)?.kept);
                }
                DataSource::Setup(file) => {
                    let (before, began) = (database_bytes(&server)?, Instant::now());
                    setup::run(&server, file, &recipe.variables)?;
                    let seconds = began.elapsed().as_secs_f64();
                    setups.push(SetupCost {
                        sha256: file.sha256.clone(),
                        seconds,
                        bytes: database_bytes(&server)? - before,
                    });
                }
            }
        }
    }
    let mut session = server.administer(DATABASE)?;
    setup::restore_isolation(&server, cluster, &mut session)?;
    recipe
        .restoration
        .zip(restored.as_mut())
        .map_or(Ok(()), |(dump, restored)| dump.finish(&server, restored))?;
    let can_prewarm = prewarm::install(&mut session, recipe.config.role.is_some())?;
    if recipe.settle {
        // In this order, the VACUUM also tidies the statistics that ANALYZE replaced.
        let began = Instant::now();
        session.query("ANALYZE").context("cannot settle the data")?;
        if let Some(upgraded) = restored.as_mut().and_then(|restored| restored.upgraded.as_mut()) {
            upgraded.analyze_seconds = Some(began.elapsed().as_secs_f64());
        }
        let vacuum = if is_a_backup {
            build.version.vacuum_sql_that_keeps_sizes()
        } else {
            build.version.full_vacuum_sql()
        };
        session.query(vacuum).context("cannot settle the data")?;
    }
    let database = session
        .query_row("SELECT pg_database_size(oid), oid FROM pg_database WHERE datname = current_database()")?;
    let has_unlogged_tables = !session.query("SELECT 1 FROM pg_class WHERE relpersistence = 'u'")?.is_empty();
    // Before 11, it takes a second checkpoint to turn the load's WAL into spare files.
    session.query("CHECKPOINT")?;
    let (wal_folder, namer) = build.version.wal_folder_and_namer();
    let last_wal_file: String =
        session.query_row(&format!("SELECT {namer}({})", build.version.wal_position_sql()))?.get(0)?;
    drop(session);
    // A clean shutdown ends with a checkpoint.
    server.stop()?;

    let is_the_setups = |target: &&std::path::PathBuf| Some(*target) != cluster.folders.tablespace.as_ref();
    if let Some(target) = disk::links(cluster.folder())?.iter().find(is_the_setups) {
        return Err(bad_input!(
            "the setup made a tablespace in {}, which the copies of the data would share\n\
                 hint: leave tablespaces out of the setup; the side option --tablespace makes one",
            target.display()
        ));
    }
    remove_spare_wal(&cluster.folder().join(wal_folder), &last_wal_file)?;
    let own_folder =
        cluster.folders.tablespace.clone().unwrap_or(cluster.databases().join(database.get::<String>(1)?));
    // A backup's database may lie in any of its tablespaces.
    let own_folder = if is_a_backup { cluster.folder().to_owned() } else { own_folder };
    let disk_bytes = match free_before.zip(disk::free_if_sizes_mislead(&own_folder)?) {
        _ if is_a_backup => None,
        // If others freed space meanwhile, there is no telling.
        Some((before, after)) => before.checked_sub(after).filter(|taken| *taken > 0),
        None => Some(disk::allocated(&own_folder)?),
    };
    let sizes = Sizes { database_bytes: database.get(0)?, disk_bytes };
    Ok(Loaded { can_prewarm, sizes, restored, has_unlogged_tables, setups })
}

fn database_bytes(server: &Server) -> Result<i64> {
    let sql = format!("SELECT pg_catalog.pg_database_size('{DATABASE}')");
    server.administer("postgres")?.query_row(&sql)?.get(0).map_err(Into::into)
}

fn create_database(session: &mut Connection, cluster: &Cluster, options: &str) -> Result<()> {
    if let Some((folder, space)) =
        cluster.folders.tablespace.as_ref().zip(cluster.folders.storage.tablespace.as_ref())
    {
        let options = Vec::from_iter(
            space.options.iter().map(|(name, value)| format!("{name} = {}", escape_literal(value))),
        );
        let with = if options.is_empty() { String::new() } else { format!("WITH ({})", options.join(", ")) };
        let location = escape_literal(&folder.to_string_lossy());
        session
            .query(&format!("CREATE TABLESPACE {DATABASE} LOCATION {location} {with}"))
            .map_err(|error| bad_input!("cannot make the tablespace: {error}"))?;
    }
    let place = if cluster.folders.tablespace.is_some() { DATABASE } else { "DEFAULT" };
    session.query(&format!("CREATE DATABASE {DATABASE} {options} TABLESPACE {place}"))?;
    Ok(())
}

/// A side whose load left WAL files ready for reuse would be spared creating them in every round.
fn remove_spare_wal(folder: &Path, last_used: &str) -> Result<()> {
    let mut spare = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        spare.extend((name.len() == last_used.len() && name.as_str() > last_used).then_some(name));
    }
    spare.sort();
    // The shutdown's checkpoint may have reached into the first of them.
    spare.iter().skip(1).try_for_each(|name| Ok(fs::remove_file(folder.join(name))?))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loaded {
    pub can_prewarm: bool,
    pub sizes: Sizes,
    pub restored: Option<Restored>,
    /// A server that is ended at once comes back with them empty.
    pub has_unlogged_tables: bool,
    #[serde(default)]
    pub setups: Vec<SetupCost>,
}
