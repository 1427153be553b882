//! A scratch schema with the workload's tables. It is dropped when this is.

use super::Existing;
use super::owner::{self, Owner};
use crate::data::{self, Layout};
use crate::experiment::{SetupFile, Tables};
use crate::host::interrupt::{self, PendingCleanup};
use crate::server::{Build, ServerEnv};
use crate::wire::{self, Connection};
use crate::{bad_input, progress};
use anyhow::{Context, Result, bail};
use postgres_protocol::escape::escape_literal;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const PREFIX: &str = "pgversus_";
const PATIENCE_FOR_DROPPING: Duration = Duration::from_secs(12);

/// What goes into a schema.
pub struct SchemaContents<'a> {
    pub tables: Option<&'a Tables>,
    pub setup: Vec<&'a SetupFile>,
    /// For the setup.
    pub variables: Vec<(String, String)>,
    /// In effect while it is loaded and settled.
    pub settings: Vec<(String, String)>,
    pub settle: bool,
    /// Has the psql that runs the setup.
    pub tools: Option<&'a Build>,
    pub env: &'a ServerEnv,
}

pub struct Schema<'a> {
    server: &'a Existing,
    /// Needs no quoting.
    pub name: String,
    contents: SchemaContents<'a>,
    /// A workload may have changed the tables.
    is_spent: AtomicBool,
    _cleanup: PendingCleanup,
}

impl<'a> Schema<'a> {
    pub fn new_name() -> String {
        format!("{PREFIX}{:016x}", rand::random::<u64>())
    }

    pub fn load(server: &'a Existing, name: String, contents: SchemaContents<'a>) -> Result<Self> {
        let cleanup = PendingCleanup::begin();
        let mut session = server.administer_with(&contents.settings)?;
        clear_abandoned(&mut session)?;
        // Not to be interrupted, or we could not know whether there is a schema to drop.
        interrupt::regardless(|| session.query(&creation(&name)?).map_err(explain_refusal))?;
        let schema = Schema { server, name, contents, is_spent: AtomicBool::new(false), _cleanup: cleanup };
        schema.fill(session)?;
        Ok(schema)
    }

    pub fn mark_spent(&self) {
        self.is_spent.store(true, Relaxed);
    }

    /// Loads the data again if it is spent.
    pub fn refresh(&self) -> Result<()> {
        if !self.is_spent.load(Relaxed) {
            return Ok(());
        }
        let mut session = self.server.administer_with(&self.contents.settings)?;
        drop_schema(&mut session, &self.name, "0")?;
        interrupt::regardless(|| anyhow::Ok(session.query(&creation(&self.name)?)?))?;
        self.fill(session).map(|()| self.is_spent.store(false, Relaxed))
    }

    /// It takes one connection at a time, which may be all that a pool has.
    fn fill(&self, mut session: Connection) -> Result<()> {
        let SchemaContents { tables, setup, variables, settings, settle, tools, env } = &self.contents;
        if let Some(tables) = tables {
            data::load_tables(
                &mut session,
                tables,
                &Layout { schema: Some(self.name.clone()), ..Layout::default() },
            )?;
        }
        drop(session);
        for file in setup {
            let tools = tools.context("there is no psql to run the setup")?;
            let mut psql = self.server.psql(tools);
            let settings = self.server.for_loading(settings);
            let ours = [("client_min_messages", "error"), ("search_path", &self.name)];
            let all = settings.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(ours);
            psql.arg("-c").arg(wire::sql_to_set(all));
            data::run_setup(psql, tools.version, env, file, variables)?;
        }
        if *settle {
            let condition = format!("relnamespace = '{}'::regnamespace", self.name);
            self.server.settle(&condition, settings)?;
        }
        Ok(())
    }

    pub fn bytes(&self, session: &mut Connection) -> Result<u64> {
        let sql = format!(
            "SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_catalog.pg_class
             WHERE relkind IN ('r', 'm') AND relnamespace = '{}'::regnamespace",
            self.name
        );
        Ok(session.query_row(&sql)?.get(0)?)
    }
}

impl Existing {
    /// Analyses and vacuums the tables in pg_class that meet `condition`.
    pub(super) fn settle(&self, condition: &str, settings: &[(String, String)]) -> Result<()> {
        let mut session = self.administer_with(settings)?;
        let tables = session.query(&format!(
            "SELECT format('%I.%I', nspname, relname)
             FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
             WHERE relkind IN ('r', 'm', 'p') AND {condition}"
        ))?;
        for table in tables {
            for statement in ["ANALYZE", self.version.full_vacuum_sql()] {
                session
                    .query(&format!("{statement} {}", table.get::<String>(0)?))
                    .context("cannot settle the data")?;
            }
        }
        Ok(())
    }
}

/// One transaction, so that there is never a schema without its comment.
fn creation(name: &str) -> Result<String> {
    Ok(format!("CREATE SCHEMA {name}; COMMENT ON SCHEMA {name} IS {}", escape_literal(&owner::comment()?)))
}

fn explain_refusal(error: wire::Error) -> anyhow::Error {
    match error {
        wire::Error::Server(error) if !error.ends_the_session() => bad_input!(
            "cannot create a scratch schema: {error}\n\
             hint: connect to a database that the role owns, or read its own tables with --in-place"
        ),
        other => other.into(),
    }
}

/// Refuses if someone has built on it, since CASCADE would take their work along. `patience` is for locks.
fn drop_schema(session: &mut Connection, name: &str, patience: &str) -> Result<()> {
    let dependents = session.query(&format!(
        "WITH ours AS (SELECT tableoid, oid, relnamespace AS namespace FROM pg_catalog.pg_class
                       UNION ALL SELECT tableoid, oid, typnamespace FROM pg_catalog.pg_type
                       UNION ALL SELECT tableoid, oid, pronamespace FROM pg_catalog.pg_proc)
         SELECT other.type || ' ' || other.identity
         FROM pg_catalog.pg_namespace n JOIN ours ON namespace = n.oid
         JOIN pg_catalog.pg_depend ON (refclassid, refobjid, deptype) = (ours.tableoid, ours.oid, 'n'),
              pg_catalog.pg_identify_object(classid, objid, 0) other
         WHERE nspname = '{name}' AND coalesce(other.schema, other.identity) !~ '{name}|pg_temp'"
    ))?;
    if let Some(dependent) = dependents.first() {
        bail!("the {} depends on the scratch schema", dependent.get::<String>(0)?);
    }
    session.query(&format!(
        "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '{patience}'; DROP SCHEMA IF EXISTS {name} CASCADE"
    ))?;
    Ok(())
}

/// Drops the schemas that a killed run on this machine left, and points out those we cannot judge.
fn clear_abandoned(session: &mut Connection) -> Result<()> {
    let ours = session.query(&format!(
        "SELECT nspname, coalesce(obj_description(oid, 'pg_namespace'), '') FROM pg_catalog.pg_namespace
         WHERE nspname ~ '^{PREFIX}[0-9a-f]{{16}}$' AND pg_get_userbyid(nspowner) = current_user"
    ))?;
    for row in ours {
        let name: String = row.get(0)?;
        let is_in_the_way = match owner::of(&row.get::<String>(1)?)? {
            // One of its statements may still be running.
            Owner::Dead => drop_schema(session, &name, "2s").is_err(),
            Owner::Unknown => true,
            Owner::Stranger | Owner::Living => false,
        };
        if is_in_the_way {
            progress::note(&format!(
                "Another run has a schema here. If that run is over, remove it: DROP SCHEMA {name} CASCADE"
            ));
        }
    }
    Ok(())
}

impl Drop for Schema<'_> {
    fn drop(&mut self) {
        let dropped = interrupt::regardless(|| {
            let mut session = self.server.target().connect_within(PATIENCE_FOR_DROPPING / 4)?;
            session.patience = Some(PATIENCE_FOR_DROPPING);
            drop_schema(&mut session, &self.name, "10s")
        });
        if let Err(error) = dropped {
            progress::note(&format!(
                "warning: the scratch schema is still on {}: {error}\n\
                 hint: the next run from this machine tries again, or you can: DROP SCHEMA {} CASCADE",
                self.server.conninfo().label(),
                self.name
            ));
        }
    }
}
