//! What `--restore` names, a dump or a base backup, once it has been looked into.

use super::backup::RecoveredBackup;
use super::restore::{OpenedDump, doubt_memberships, refusal};
use crate::experiment::dump::{DumpContents, DumpedSetting};
use crate::experiment::{DATABASE, SUPERUSER};
use crate::server::{Build, Cluster, Config, Server};
use crate::store::{DumpedSettings, Restored};
use crate::wire::Connection;
use crate::{bad_input, words};
use anyhow::Result;
use postgres_protocol::escape::{escape_identifier, escape_literal};

pub enum Restoration<'a> {
    Dump(OpenedDump<'a>),
    Backup(Box<RecoveredBackup<'a>>, DumpContents),
}

impl Restoration<'_> {
    pub fn contents(&self) -> &DumpContents {
        match self {
            Restoration::Dump(dump) => &dump.contents,
            Restoration::Backup(_, contents) => contents,
        }
    }

    /// Refuses what would make the long work useless.
    pub fn check(&self, cluster: &Cluster, build: &Build, config: &Config) -> Result<()> {
        let server = Server::start(cluster, build, config)?;
        let mut admin = server.administer("postgres")?;
        self.require_extensions(&mut admin, build)?;
        if let Restoration::Dump(dump) = self {
            dump.check(&mut admin, cluster, build)?;
        }
        drop(admin);
        server.stop()
    }

    fn require_extensions(&self, admin: &mut Connection, build: &Build) -> Result<()> {
        let mut missing = Vec::new();
        for name in &self.contents().extensions {
            let found = admin.query(&format!(
                "SELECT 1 FROM pg_available_extensions WHERE name = {}",
                escape_literal(name)
            ))?;
            missing.extend(found.is_empty().then_some(name.as_str()));
        }
        if let [first, ..] = missing[..] {
            let package = if first == "vector" { "pgvector" } else { first };
            return Err(bad_input!(
                "the {} needs {}, which PostgreSQL {} lacks\n\
                 hint: --extension {package} adds conda-forge's package if there is one; it also takes a folder or git:REPO#REF",
                if matches!(self, Restoration::Dump(_)) { "dump" } else { "backup" },
                words::list(
                    &Vec::from_iter(missing.iter().map(|name| format!("the extension {name}"))),
                    "and"
                ),
                build.info.version
            ));
        }
        Ok(())
    }

    /// Of the settings that a session of `role` had, those that this server takes.
    pub(super) fn settings(&self, server: &Server, role: Option<&str>) -> Result<DumpedSettings> {
        let mut settings = DumpedSettings::default();
        for (name, setting) in DumpedSetting::in_effect(&self.contents().roles.settings, role) {
            let refusal = match (&setting.value, name, setting.role.as_deref()) {
                (Err(reason), ..) => Some((*reason).to_owned()),
                // No configuration file can hold it.
                (Ok(value), "role", Some(role)) if role != SUPERUSER => {
                    let (role, value) = (escape_identifier(role), escape_literal(value));
                    refusal(
                        server.administer(DATABASE)?.query(&format!("ALTER ROLE {role} SET role = {value}")),
                    )?
                }
                (Ok(_), "role" | "session_authorization", _) => {
                    Some("--role says whom the workload runs as".to_owned())
                }
                (Ok(value), ..) => {
                    // A library that is missing shows only when a session starts.
                    let mut target = server.socket_target(DATABASE);
                    target.settings = vec![(name.to_owned(), value.clone())];
                    let refusal = refusal(target.connect())?;
                    settings.kept.extend(refusal.is_none().then(|| (name.to_owned(), value.clone())));
                    refusal
                }
            };
            settings.left_out.extend(refusal.map(|reason| (name.to_owned(), reason)));
        }
        Ok(settings)
    }

    /// Adds what can be told only after the setups, which may have made roles and rows.
    pub(super) fn finish(&self, server: &Server, restored: &mut Restored) -> Result<()> {
        const ANY_ROWS: &str = "SELECT 1 FROM pg_class WHERE oid >= 16384 AND relkind = 'r' AND pg_relation_size(oid) > 0 LIMIT 1";
        let mut admin = server.administer(DATABASE)?;
        if admin.query(ANY_ROWS)?.is_empty() {
            restored.problems.push("No table has any rows, as after pg_dump --schema-only".to_owned());
        }
        restored.assumptions.extend(doubt_memberships(&mut admin, self.contents(), server.role())?);
        restored.settings = self.settings(server, server.chosen_role.as_deref())?;
        Ok(())
    }
}
