//! One side's footing on an existing server: its settings, and how they reach its connections.

use super::guard::Guard;
use super::property::Property;
use super::{Existing, definitions, tokens};
use crate::experiment::{Access, Includes, Protocol, ScriptSource, Settings, SetupFile, Workload};
use crate::observe::settings::{self, InEffect};
use crate::script::{Action, Builtin, Names};
use crate::wire::{self, Connection, Pooling, Target};
use crate::{bad_input, words};
use anyhow::{Context, Result};
use postgres_protocol::escape::escape_literal;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub struct ExistingSide<'a> {
    pub server: &'a Existing,
    access: Access,
    /// The scratch schema's name, unless the scripts run in place.
    pub schema: Option<String>,
    /// The user's.
    pub chosen: BTreeMap<String, String>,
    property: Property,
}

impl<'a> ExistingSide<'a> {
    /// Checks that `chosen` can be set for one connection.
    pub fn new(
        server: &'a Existing,
        access: Access,
        schema: Option<String>,
        Settings { values: chosen, places, .. }: Settings,
    ) -> Result<Self> {
        let mut session = server.administer()?;
        let known = settings::read(&mut session)?;
        for name in chosen.keys() {
            check_setting(name, &known, access, server).map_err(|error| match places.get(name) {
                Some(place) => error.context(place.clone()),
                None => error,
            })?;
        }
        let existing_side =
            ExistingSide { server, access, schema, chosen, property: Property::read(&mut session)? };
        // Inside one transaction, so that it is safe behind any pooler.
        match session.query(&format!("{}SELECT 1", existing_side.local_settings().concat())) {
            Err(wire::Error::Server(error)) if !error.ends_the_session() => Err(bad_input!("{error}")),
            tried => tried.map(|_| existing_side).map_err(Into::into),
        }
    }

    /// The user's, and those that keep the scripts to what they may touch.
    fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        let confinement = match self.access {
            Access::ReadInPlace => Some(("default_transaction_read_only", "on")),
            _ => self.schema.as_deref().map(|schema| ("search_path", schema)),
        };
        self.chosen.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(confinement)
    }

    /// Built-in scripts need no confining: see [`Self::scripts`] and [`Self::check_workload`]. Behind
    /// a pooler, where settings cost statements, they therefore go without.
    pub fn goes_without_settings(&self, workload: &Workload) -> bool {
        let is_built_in = workload.is_built_in();
        let is_pooled = self.server.target().pooling != Pooling::None;
        self.settings().next().is_none() || (is_pooled && is_built_in && self.chosen.is_empty())
    }

    /// Where the workload's clients connect. Behind a transaction pooler, they need [`Self::preamble`] too.
    pub fn target_for(&self, workload: &Workload) -> Target {
        if self.goes_without_settings(workload) { self.server.target().clone() } else { self.target() }
    }

    fn target(&self) -> Target {
        let mut target = self.server.target().clone();
        if !self.server.shares_sessions() {
            target.settings =
                self.settings().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        }
        target
    }

    /// What gives pgbench the same connections. There must be no pooler. With no driver of
    /// ours to cancel a statement, the server is to do so after `timeout`.
    pub fn environment(&self, timeout: Option<Duration>) -> Vec<(&'static str, String)> {
        let conninfo = self.server.conninfo();
        let timeout = timeout.map(|timeout| timeout.as_millis().min(i32::MAX as u128).to_string());
        let settings =
            timeout.iter().map(|timeout| ("statement_timeout", timeout.as_str())).chain(self.settings());
        let escaped =
            |value: &str| {
                String::from_iter(value.chars().flat_map(|c| {
                    (c == '\\' || c.is_ascii_whitespace()).then_some('\\').into_iter().chain([c])
                }))
            };
        let options =
            String::from_iter(settings.map(|(name, value)| format!(" -c {name}={}", escaped(value))));
        let given = conninfo.environment().map(|(variable, value)| (variable, value.to_owned()));
        given
            .chain([("PGOPTIONS", format!("{}{options}", conninfo.get("options").unwrap_or_default()))])
            // It reads a connection string there.
            .chain([("PGDATABASE", conninfo.as_keywords())])
            .collect()
    }

    /// Statements that make the settings for the current transaction alone.
    fn local_settings(&self) -> Vec<String> {
        let statement = |(name, value): (&str, &str)| {
            // A default would count from the next transaction only.
            let name =
                name.strip_prefix("default_").filter(|name| name.starts_with("transaction_")).unwrap_or(name);
            let values = match name {
                "search_path" | "temp_tablespaces" => {
                    value.split(',').map(|item| item.trim().trim_matches('"')).collect()
                }
                _ => vec![value],
            };
            format!(
                "SET LOCAL {name} = {}; ",
                Vec::from_iter(values.into_iter().map(escape_literal)).join(", ")
            )
        };
        self.settings().map(statement).collect()
    }

    /// What must open each of the workload's transactions, if settings cannot be made for a session.
    pub fn preamble(&self, workload: &Workload) -> Vec<String> {
        if self.server.shares_sessions() && !self.goes_without_settings(workload) {
            self.local_settings()
        } else {
            Vec::new()
        }
    }

    /// Behind a pooler, the built-in ones name their tables' schema.
    pub fn scripts(&self, workload: &Workload) -> Vec<ScriptSource> {
        let mut scripts = workload.scripts.clone();
        if let Some(schema) = self.schema.as_ref().filter(|_| self.server.target().pooling != Pooling::None) {
            for script in scripts.iter_mut().filter(|script| script.builtin) {
                script.text = script.text.replace("pgbench_", &format!("{schema}.pgbench_"));
            }
        }
        scripts
    }

    /// A session with the settings in effect. It is inside a transaction, which the caller ends.
    pub fn sample_session(&self) -> Result<Connection> {
        let mut session = self.target().connect_and_watch()?;
        let local =
            if self.server.shares_sessions() { self.local_settings().concat() } else { String::new() };
        session.query(&format!("BEGIN; {local}"))?;
        // Something in between may have dropped them, and the user's tables would be unprotected.
        let row = session
            .query_row("SELECT current_setting('search_path'), current_setting('transaction_read_only')")?;
        let has_path =
            self.schema.as_ref().is_none_or(|schema| row.get::<String>(0).is_ok_and(|path| path == *schema));
        if !has_path || (self.access == Access::ReadInPlace && row.get::<String>(1)? != "on") {
            return Err(bad_input!(
                "a proxy drops the settings of our connections\nhint: connect to the server itself"
            ));
        }
        Ok(session)
    }

    pub fn check_workload(
        &self,
        workload: &Workload,
        protocol: Protocol,
        variables: &[(String, String)],
    ) -> Result<()> {
        if self.access == Access::ReadInPlace && has_writing_builtin(workload) {
            return Err(bad_input!(
                "{} writes, and --in-place only reads\nhint: add --allow-writes if that is what you want",
                workload.name
            ));
        }
        let has_preamble = !self.preamble(workload).is_empty();
        if has_preamble
            && (protocol != Protocol::Simple
                || workload.scripts.iter().any(|script| script.text.contains("\\;")))
        {
            return Err(bad_input!(
                "behind a pooler in transaction mode, settings and the search path have to travel with each transaction, \
                 which takes the simple protocol and scripts without \\;\n\
                 hint: pass -M simple, or connect to the server itself or to a pool in session mode"
            ));
        }
        if protocol == Protocol::Prepared {
            self.server.target().pooling.require_prepared_statements()?;
        }
        let mut all = Vec::from_iter(variables.iter().map(|(_, value)| value.clone()));
        for source in &workload.scripts {
            for (line, sql) in statements(source) {
                self.check_text(&sql).with_context(|| format!("{}:{line}", source.name))?;
                all.push(sql);
            }
        }
        // From a scratch schema they cannot be named.
        if self.access == Access::ReadInPlace {
            self.check_definitions(&all).with_context(|| workload.name.clone())?;
        }
        variables.iter().try_for_each(|(name, value)| {
            // It may be pasted in as code, or as the name of a setting.
            self.check_text(&format!(
                "SELECT {value}; SELECT set_config('{}', '', true)",
                value.replace('\'', "")
            ))
            .with_context(|| format!("-D {name}"))
        })
    }

    fn guard(&self) -> Guard<'_> {
        Guard::new(self.access, self.server.shares_sessions(), &self.property)
    }

    fn check_text(&self, sql: &str) -> Result<()> {
        let mut guard = self.guard();
        sql.lines().try_for_each(|line| guard.line(line))?;
        guard.end_statement()
    }

    fn check_definitions(&self, statements: &[String]) -> Result<()> {
        let names = statements.iter().flat_map(|sql| tokens::names(sql)).collect();
        for definition in definitions::reached_by(names, &mut self.server.administer()?)? {
            let what = words::printable(&definition.what);
            if let Some(language) = definition.untrusted_language {
                return Err(bad_input!(
                    "it reaches {what}, which is volatile and in the language {language}, so that a read-only \
                     transaction would not hold it\nhint: add --allow-writes if it may do whatever it does"
                ));
            }
            self.check_text(&format!("$pgversus$ {}\n$pgversus$", definition.text))
                .with_context(|| format!("it reaches {what}"))?;
        }
        Ok(())
    }

    pub fn check_setup(&self, file: &SetupFile) -> Result<()> {
        if self.server.shares_sessions() {
            return Err(bad_input!(
                "a setup needs a session of its own, and the pooler is in transaction mode\n\
                 hint: connect to the server itself or to a pool in session mode"
            ));
        }
        let mut guard = self.guard();
        file.each_line(Includes::MustBeFound, &mut |line| guard.line(line))?;
        guard.end_statement().with_context(|| file.path.display().to_string())
    }

    /// The share of the workload's weight that is in scripts which may write. The server's counters
    /// cannot tell, since other people move them too.
    pub fn writing_share(&self, workload: &Workload) -> Result<f64> {
        if self.access == Access::ReadInPlace {
            return Ok(0.0);
        }
        let functions = self.server.administer()?.query(
            "SELECT proname FROM pg_catalog.pg_proc WHERE provolatile = 'v' AND pronamespace <> 'pg_catalog'::regnamespace",
        )?;
        let functions: BTreeSet<String> = functions.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?;
        let may_write = |script: &ScriptSource| {
            names_in(script)
                .iter()
                .any(|name| tokens::WRITING_WORDS.contains(&name.as_str()) || functions.contains(name))
        };
        let weight = |script: &ScriptSource| f64::from(script.share());
        let writing: f64 = workload.scripts.iter().filter(|script| may_write(script)).map(weight).sum();
        Ok(writing / workload.scripts.iter().map(weight).sum::<f64>().max(1.0))
    }

    /// Those of the user's tables that the scripts name, each with its id and size.
    pub fn named_tables(&self, workloads: &[Workload]) -> Result<Vec<(String, u32, u64)>> {
        let scripts = workloads.iter().flat_map(|workload| &workload.scripts);
        let names: BTreeSet<String> = scripts.flat_map(names_in).collect();
        let names = Vec::from_iter(names.iter().map(|name| escape_literal(name))).join(", ");
        let mut session = self.sample_session()?;
        let tables = session.query(&format!(
            "SELECT c.oid::regclass::text, c.oid, pg_relation_size(c.oid)
                      + (SELECT coalesce(sum(pg_relation_size(inhrelid)), 0) FROM pg_catalog.pg_inherits WHERE inhparent = c.oid)
             FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
             WHERE relname = ANY (ARRAY[{names}]::name[]) AND relkind IN ('r', 'm', 'p') AND nspname !~ '^pg_'
               AND (pg_table_is_visible(c.oid) OR nspname = ANY (ARRAY[{names}]::name[]))"
        ))?;
        session.query("ROLLBACK")?;
        tables.iter().map(|row| Ok((row.get(0)?, row.get(1)?, row.get(2)?))).collect()
    }

    pub fn settle_in_place(&self, workloads: &[Workload]) -> Result<()> {
        let ids = Vec::from_iter(self.named_tables(workloads)?.into_iter().map(|(_, id, _)| id));
        self.server.settle(&format!("pg_class.oid = ANY (ARRAY{ids:?}::oid[])"), &[])
    }
}

fn has_writing_builtin(workload: &Workload) -> bool {
    workload
        .scripts
        .iter()
        .any(|script| script.builtin && Builtin::find(&script.name).is_ok_and(Builtin::writes))
}

/// The SQL commands with their lines. A script that does not load is refused elsewhere.
fn statements(source: &ScriptSource) -> Vec<(usize, String)> {
    let commands = source.parse(&mut Names::new()).map_or(Vec::new(), |script| script.commands);
    let sql = |command: crate::script::Command| match command.action {
        Action::Sql(sql) => Some((command.line, sql.text().to_owned())),
        _ => None,
    };
    commands.into_iter().filter_map(sql).collect()
}

fn names_in(source: &ScriptSource) -> BTreeSet<String> {
    statements(source).iter().flat_map(|(_, sql)| tokens::names(sql)).collect()
}

fn check_setting(name: &str, known: &[InEffect], access: Access, server: &Existing) -> Result<()> {
    match (known.iter().find(|setting| setting.name == name), access) {
        (_, Access::Scratch) if name == "search_path" => Err(bad_input!(
            "search_path keeps the scripts in the scratch schema\nhint: --in-place runs them on the database's own tables"
        )),
        (_, Access::ReadInPlace) if name.ends_with("transaction_read_only") => {
            Err(bad_input!("{name} is what keeps --in-place from writing\nhint: --allow-writes lifts it"))
        }
        (Some(setting), _) if !["user", "superuser"].contains(&setting.context.as_str()) => Err(bad_input!(
            "{name} cannot be set for one connection, and pgversus never reconfigures an existing server\n\
             hint: compare it on servers that pgversus starts, as in '{} {name}=...'",
            server.version.series_name()
        )),
        // The server hides some from ordinary roles, and has the last word on those.
        (None, _) if !name.contains('.') => {
            match words::closest(name, known.iter().map(|setting| setting.name.as_str())) {
                Some(meant) => Err(bad_input!(
                    "PostgreSQL {} has no {name}\nhint: did you mean {meant}?",
                    server.version_name
                )),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}
