//! Refuses SQL that would reach beyond what we were allowed on someone else's server.
//!
//! The search path and read-only transactions do most of the work. This reads for the ways around
//! them. It guards against accidents, such as a dump that names `public`, and is no sandbox.

use super::tokens::{Token, Tokenizer};
use crate::bad_input;
use crate::experiment::Access;
use crate::wire::Connection;
use anyhow::Result;
use std::collections::BTreeSet;

/// Objects that belong to no schema.
const SHARED_OBJECTS: [&str; 14] = [
    "database",
    "role",
    "user",
    "group",
    "tablespace",
    "schema",
    "extension",
    "publication",
    "subscription",
    "event",
    "server",
    "cast",
    "language",
    "owned",
];
const MAINTENANCE: [&str; 5] = ["vacuum", "analyze", "analyse", "cluster", "reindex"];
/// What may follow one of those without naming a table.
const MAINTENANCE_OPTIONS: &str = "full freeze verbose analyze analyse index_cleanup disable_page_skipping skip_locked \
    process_main process_toast truncate parallel skip_database_stats only_database_stats buffer_usage_limit \
    concurrently on off auto true false";
const LONGEST_HEAD: usize = 24;

/// The user's schemas, and what extensions have put in them.
#[derive(Default)]
pub struct Property {
    schemas: BTreeSet<String>,
    of_extensions: BTreeSet<(String, String)>,
}

impl Property {
    pub fn read(session: &mut Connection) -> Result<Self> {
        let schemas = session
            .query("SELECT nspname FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'")?;
        let members = session.query(
            "SELECT nspname, name FROM pg_catalog.pg_namespace n
             JOIN (SELECT tableoid, oid, pronamespace, proname FROM pg_catalog.pg_proc
                   UNION ALL SELECT tableoid, oid, typnamespace, typname FROM pg_catalog.pg_type WHERE typrelid = 0
                   UNION ALL SELECT tableoid, oid, opcnamespace, opcname FROM pg_catalog.pg_opclass
                  ) objects (catalog, id, namespace, name) ON namespace = n.oid
             JOIN pg_catalog.pg_depend ON (classid, objid, deptype) = (catalog, id, 'e')",
        )?;
        Ok(Property {
            schemas: schemas.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?,
            of_extensions: members.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<_>>()?,
        })
    }
}

/// Reads one text.
pub struct Guard<'a> {
    access: Access,
    shares_sessions: bool,
    property: &'a Property,
    tokenizer: Tokenizer,
    /// The statement's first names, and its latest.
    head: Vec<String>,
    previous: String,
    after_dot: bool,
}

impl<'a> Guard<'a> {
    pub fn new(access: Access, shares_sessions: bool, property: &'a Property) -> Self {
        let (tokenizer, head, previous) = Default::default();
        Guard { access, shares_sessions, property, tokenizer, head, previous, after_dot: false }
    }

    /// The error lacks its place.
    pub fn line(&mut self, line: &str) -> Result<()> {
        for token in self.tokenizer.line(line) {
            match token {
                Token::Name(name) => {
                    self.check_name(&name)?;
                    self.head.extend((self.head.len() < LONGEST_HEAD).then(|| name.clone()));
                    (self.previous, self.after_dot) = (name, false);
                }
                Token::Dot => self.after_dot = true,
                Token::End => self.end_statement()?,
            }
        }
        Ok(())
    }

    pub fn end_statement(&mut self) -> Result<()> {
        let head = std::mem::take(&mut self.head);
        self.previous.clear();
        let Some((command, rest)) = head.split_first() else { return Ok(()) };
        let is_option = |word: &String| {
            MAINTENANCE_OPTIONS.split(' ').any(|option| option == word)
                || word.starts_with(|c: char| c.is_ascii_digit())
        };
        let names_no_table = rest.iter().find(|word| !is_option(word)).is_none_or(|word| {
            command == "reindex" && ["database", "system", "schema"].contains(&word.as_str())
        });
        let lasts = match (command.as_str(), rest.first().map(String::as_str)) {
            ("set", Some("local" | "transaction" | "constraints")) | ("prepare", Some("transaction")) => {
                false
            }
            (command, _) => {
                ["set", "reset", "prepare", "deallocate", "discard", "listen", "load"].contains(&command)
            }
        };
        let shown = command.to_ascii_uppercase();
        match self.access {
            _ if lasts && self.shares_sessions => Err(leak(&shown)),
            _ if !MAINTENANCE.contains(&command.as_str()) => Ok(()),
            Access::ReadInPlace => Err(write(&shown)),
            Access::Scratch if names_no_table => Err(bad_input!(
                "{shown} without a table would work on every table of the database\n\
                 hint: name the table, or leave it out: pgversus vacuums and analyses what the setup made"
            )),
            _ => Ok(()),
        }
    }

    fn check_name(&self, name: &str) -> Result<()> {
        let previous = self.previous.as_str();
        let words = || format!("{previous} {name}").to_ascii_uppercase();
        let is_being_set = ["set", "local", "session", "reset", "set_config"].contains(&previous);
        if (previous, name) == ("alter", "system") || ["pg_reload_conf", "pg_promote"].contains(&name) {
            return Err(bad_input!(
                "this would reconfigure the server, which pgversus never does\nhint: give settings in the side"
            ));
        }
        if self.shares_sessions {
            match (previous, name) {
                ("create" | "into", "temp" | "temporary") | ("and", "chain") | ("with", "hold") => {
                    return Err(leak(&words()));
                }
                (
                    _,
                    "set_config" | "pg_advisory_lock" | "pg_advisory_lock_shared" | "pg_try_advisory_lock",
                ) => return Err(leak(name)),
                _ => {}
            }
        }
        match (self.access, previous, name) {
            (Access::WriteInPlace, ..) => Ok(()),
            (_, "reset" | "discard", "all") => Err(outside(&words())),
            (_, _, "\\c" | "\\connect") => Err(outside(name)),
            _ if name.starts_with("pg_stat_reset") => Err(outside(name)),
            (Access::ReadInPlace, "read", "write") => Err(write(&words())),
            (Access::ReadInPlace, ..) if is_being_set && name.ends_with("transaction_read_only") => {
                Err(write(&words()))
            }
            (Access::ReadInPlace, ..) => Ok(()),
            (_, "create" | "alter" | "drop" | "reassign", _) if SHARED_OBJECTS.contains(&name) => {
                Err(outside(&words()))
            }
            (_, "on" | "in" | "set", "schema") | (_, "on", "database") | (_, "default", "privileges") => {
                Err(outside(&words()))
            }
            (_, _, "search_path") if is_being_set => Err(outside("a change of search_path")),
            _ if self.after_dot
                && self.property.schemas.contains(previous)
                && !self.property.of_extensions.contains(&(previous.to_owned(), name.to_owned())) =>
            {
                Err(bad_input!(
                    "{previous}.{name} is in one of the database's own schemas\n\
                     hint: leave the schema out, so that the name means one of the run's scratch tables; \
                     or pass --in-place to measure on the database's own tables"
                ))
            }
            _ => Ok(()),
        }
    }
}

fn outside(what: &str) -> anyhow::Error {
    bad_input!(
        "{what} could reach beyond what pgversus makes on an existing server\n\
         hint: do that yourself beforehand, and leave it out here"
    )
}

fn write(what: &str) -> anyhow::Error {
    bad_input!(
        "{what} could change the database, and --in-place only reads\nhint: add --allow-writes if that is what you want"
    )
}

fn leak(what: &str) -> anyhow::Error {
    bad_input!(
        "{what} outlasts a transaction, and so would reach the pooler's other clients\n\
         hint: connect to the server itself or to a pool in session mode; for a setting, use SET LOCAL"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(access: Access, shares_sessions: bool, sql: &str) -> bool {
        let property = Property {
            schemas: ["public", "My Sales"].map(String::from).into(),
            of_extensions: [("public".to_owned(), "vector".to_owned())].into(),
        };
        let mut guard = Guard::new(access, shares_sessions, &property);
        sql.lines().try_for_each(|line| guard.line(line)).and_then(|()| guard.end_statement()).is_ok()
    }

    #[test]
    fn the_ways_out_of_a_scratch_schema_are_refused() {
        for sql in [
            "DROP TABLE IF EXISTS Public\n. orders",
            "DELETE FROM \"My Sales\".t",
            "DO $$ BEGIN EXECUTE 'TRUNCATE \"public\".t'; END $$",
            "SELECT '--', 5 /* \" */ FROM public.t",
            "SELECT pg_catalog.set_config('search_path', '', false)",
            "set local search_path to public",
            "DISCARD ALL",
            "\\connect other",
            "DROP SCHEMA public CASCADE",
            "CREATE ROLE x",
            "ALTER DATABASE d SET work_mem = 1",
            "ALTER SYSTEM SET fsync = off",
            "\\set n 1\nVACUUM (FULL, PARALLEL 2);",
            "ANALYZE",
            "REINDEX DATABASE d",
        ] {
            assert!(!passes(Access::Scratch, false, sql), "{sql}");
        }
    }

    #[test]
    fn ordinary_work_in_a_scratch_schema_passes() {
        let sql = "-- DROP DATABASE x; it's public.y\nCREATE TABLE t (role text, v public.vector, public int); /* ALTER SYSTEM */
            INSERT INTO t VALUES ('5\" disk; analyze'); VACUUM ANALYZE t; SET work_mem = 64; SHOW search_path;
            SELECT t.public, 1.5 FROM t, pg_catalog.pg_class; EXPLAIN ANALYZE SELECT 1";
        assert!(passes(Access::Scratch, false, sql));
    }

    #[test]
    fn in_place_only_reads_unless_writes_are_allowed_and_never_reconfigures() {
        for sql in ["BEGIN READ WRITE", "SET default_transaction_read_only = off", "VACUUM t", "RESET ALL"] {
            assert!(
                !passes(Access::ReadInPlace, false, sql) && passes(Access::WriteInPlace, false, sql),
                "{sql}"
            );
        }
        assert!(passes(Access::ReadInPlace, false, "SELECT * FROM public.orders"));
        assert!(!passes(Access::WriteInPlace, false, "SELECT pg_reload_conf()"));
    }

    #[test]
    fn a_sessions_state_is_refused_only_where_sessions_are_shared() {
        for sql in [
            "SET work_mem = 64",
            "PREPARE p AS SELECT 1",
            "SELECT pg_advisory_lock(1)",
            "CREATE TEMP TABLE t ()",
        ] {
            assert!(
                !passes(Access::WriteInPlace, true, sql) && passes(Access::WriteInPlace, false, sql),
                "{sql}"
            );
        }
        assert!(passes(
            Access::WriteInPlace,
            true,
            "BEGIN; SET LOCAL work_mem = 64; UPDATE t\nSET a = 1; COMMIT"
        ));
    }
}
