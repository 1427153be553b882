//! Servers that someone else runs. We restart and reconfigure nothing, keep our
//! tables in a schema of our own, and make settings for our own connections alone.

mod definitions;
mod existing_side;
mod guard;
mod owner;
mod property;
mod room;
mod schema;
mod tokens;

pub use existing_side::ExistingSide;
pub use room::{Reserve, free_connections};
pub use schema::{Schema, SchemaContents};

use crate::bad_input;
use crate::conninfo::Conninfo;
use crate::host::child::output_of;
use crate::server::Build;
use crate::version::Version;
use crate::wire::{self, Connection, Located, Pooling, Target};
use anyhow::{Context, Result};
use std::process::Command;

pub struct Existing {
    located: Located,
    pub version: Version,
    /// As the server spells it.
    pub version_name: String,
    /// The same for two ways to one running server.
    pub instance: String,
}

impl Existing {
    pub fn reach(conninfo: &Conninfo) -> Result<Self> {
        let (mut located, mut connection) = wire::locate(conninfo)?;
        located.target.pooling = match wire::probe_pooling(&located.target, &mut connection)? {
            Pooling::Statement => {
                return Err(bad_input!(
                    "the pooler is in statement mode\nhint: use a pool in session or transaction mode"
                ));
            }
            pooling => pooling,
        };
        let row = connection.query_row(
            "SELECT split_part(current_setting('server_version'), ' ', 1), extract(epoch FROM pg_postmaster_start_time())",
        )?;
        let version_name: String = row.get(0)?;
        let version = Version::reported(&version_name)?;
        if version < Version::OLDEST_READY_MADE {
            return Err(bad_input!(
                "it is PostgreSQL {version_name}; the oldest that pgversus measures is {}",
                Version::OLDEST_READY_MADE.series_name()
            ));
        }
        Ok(Existing { located, version, version_name, instance: row.get(1)? })
    }

    pub fn target(&self) -> &Target {
        &self.located.target
    }

    /// Names the server to a libpq program.
    pub fn conninfo(&self) -> &Conninfo {
        &self.located.conninfo
    }

    /// The build's psql, aimed at the server.
    fn psql(&self, build: &Build) -> Command {
        let mut psql = build.command("psql");
        psql.envs(self.conninfo().environment()).env("PGCLIENTENCODING", "UTF8");
        psql.arg("-d").arg(self.conninfo().as_keywords());
        psql
    }

    /// Whether the build's programs can connect as we do. Those that lack TLS, or do not know one of the
    /// parameters, give up before they send anything.
    pub fn admits(&self, build: &Build) -> bool {
        output_of(self.psql(build).args(["-Xw", "-c", ""])).is_ok()
    }

    /// Whether a session's state would reach other people.
    pub fn shares_sessions(&self) -> bool {
        self.target().pooling.shares_sessions()
    }

    /// A session for our own work. Its SQL must name every schema, since its search path is the
    /// user's. Where we can, the role's timeouts are lifted, which loading would exceed.
    pub fn administer(&self) -> Result<Connection> {
        self.administer_with(&[])
    }

    /// Behind a transaction pooler, `settings` cannot be made.
    fn administer_with(&self, settings: &[(String, String)]) -> Result<Connection> {
        let mut target = self.target().clone();
        if !self.shares_sessions() {
            target.settings = self.for_loading(settings);
        }
        target.connect_and_watch().context("cannot connect to the server")
    }

    /// A side's settings, without those that would stop its data from loading.
    fn for_loading(&self, settings: &[(String, String)]) -> Vec<(String, String)> {
        let timeouts =
            self.version.timeout_settings().iter().map(|name| ((*name).to_owned(), "0".to_owned()));
        settings
            .iter()
            .filter(|(name, _)| !name.ends_with("transaction_read_only"))
            .cloned()
            .chain(timeouts)
            .collect()
    }

    pub fn require_room_for_a_schema(&self) -> Result<()> {
        let mut session = self.administer()?;
        if session.query_row("SELECT pg_is_in_recovery()::text")?.get(0)? {
            return Err(bad_input!(
                "it is a standby, and so cannot have a scratch schema\nhint: read its tables with --in-place"
            ));
        }
        // A subscriber that lacks our tables would stop at their first row, and stay stopped.
        if !self.version.has_publications() {
            return Ok(());
        }
        match session.query("SELECT pubname FROM pg_catalog.pg_publication WHERE puballtables")?.first() {
            Some(row) => Err(bad_input!(
                "the publication {} sends every table of this database, so scratch tables would break its subscribers\n\
                 hint: use another database, or read this one's tables with --in-place",
                row.get::<String>(0)?
            )),
            None => Ok(()),
        }
    }
}
