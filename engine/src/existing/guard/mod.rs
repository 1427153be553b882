//! Refuses SQL that would reach beyond what we were allowed on someone else's server.
//!
//! The search path and read-only transactions do most of the work. This reads for the ways around
//! them. It guards against accidents, such as a dump that names `public`, and is no sandbox.

use super::property::Property;
use super::tokens::{GuardToken, Tokenizer};
use crate::bad_input;
use crate::experiment::Access;
use anyhow::Result;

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

/// Their strings are data, unless `\gexec` runs the result.
const DATA_STATEMENTS: [&str; 8] =
    ["select", "with", "values", "insert", "update", "delete", "merge", "comment"];
/// Their first argument names something.
const TAKE_A_NAME: [&str; 3] = ["set_config", "setval", "nextval"];
/// They lead to every table of the database.
const LISTS_OF_TABLES: [&str; 6] =
    ["pg_tables", "pg_class", "pg_namespace", "information_schema", "pg_stat_user_tables", "pg_indexes"];
const SETTERS: [&str; 5] = ["set", "local", "session", "reset", "set_config"];
/// After these, `a.b` is an object in a schema even if there is none yet, and not a table's column.
const NAME_AN_OBJECT: &str = "table exists only into view sequence index function procedure routine aggregate type \
    domain collation statistics configuration dictionary conversion class family";
const MAKE_LARGE_OBJECTS: [&str; 6] =
    ["lo_create", "lo_creat", "lo_import", "lo_from_bytea", "lo_unlink", "lo_put"];
/// Neither the search path nor a read-only transaction holds them. Even a SELECT may write at dblink's other end.
const WRITE_ELSEWHERE: &str =
    "dblink dblink_exec dblink_open dblink_send_query lo_export pg_file_write pg_file_unlink pg_file_rename";
/// In a function's body, a statement may begin after these.
const BEFORE_A_STATEMENT: [&str; 8] = ["as", "begin", "then", "else", "loop", "execute", "format", "do"];
/// A TO after these leads to no destination.
const BEFORE_ANOTHER_TO: [&str; 5] = ["similar", "year", "day", "hour", "minute"];
const INCLUDES: [&str; 4] = ["\\i", "\\ir", "\\include", "\\include_relative"];

/// Reads one text.
pub struct Guard<'a> {
    access: Access,
    shares_sessions: bool,
    property: &'a Property,
    tokenizer: Tokenizer,
    statement: GuardedStatement,
    finds_schemas: bool,
    builds_statements: bool,
}

#[derive(Default)]
struct GuardedStatement {
    /// Its first names.
    head: Vec<String>,
    /// The latest name, unless punctuation has come since. A colon stands for a blank.
    previous: String,
    before_previous: String,
    after_dot: bool,
    in_string: bool,
    in_data: bool,
    /// What would be wrong if its data were run.
    doubt: Option<anyhow::Error>,
    /// Calls of set_config that have not been seen to be local.
    open_settings: usize,
    changes_path: bool,
    /// None unless it has a COPY.
    copy_is_in_string: Option<bool>,
    /// The next token says where that writes.
    awaits_a_destination: bool,
}

impl GuardedStatement {
    /// Whether a string that begins here is neither run nor a name.
    fn opens_data(&self, in_body: bool) -> bool {
        let has = |place: usize, words: &[&str]| {
            self.head.get(place).is_some_and(|word| words.contains(&word.as_str()))
        };
        // In a function's body, a statement's result may be run later.
        let holds_data =
            !in_body && (has(0, &DATA_STATEMENTS) || has(1, &["table", "unlogged", "view", "materialized"]));
        let is_a_message = self.previous == "raise" || self.before_previous == "raise";
        is_a_message || (holds_data && !TAKE_A_NAME.contains(&self.previous.as_str()))
    }
}

impl<'a> Guard<'a> {
    pub fn new(access: Access, shares_sessions: bool, property: &'a Property) -> Self {
        let (tokenizer, statement, finds_schemas, builds_statements) = Default::default();
        Guard { access, shares_sessions, property, tokenizer, statement, finds_schemas, builds_statements }
    }

    /// The error lacks its place.
    pub fn line(&mut self, line: &str) -> Result<()> {
        for token in self.tokenizer.line(line) {
            let statement = &mut self.statement;
            let is_for_the_client = matches!(&token, GuardToken::Name(name) if name == "stdout");
            if std::mem::take(&mut statement.awaits_a_destination)
                && !is_for_the_client
                && self.access != Access::WriteInPlace
            {
                return Err(elsewhere("COPY to a file or a PROGRAM"));
            }
            match token {
                GuardToken::Name(name) => self.take_name(name)?,
                GuardToken::Blank => self.take_name(":".to_owned())?,
                GuardToken::Dot => statement.after_dot = true,
                GuardToken::Break => statement.previous.clear(),
                GuardToken::Quote { opens, in_body } => {
                    statement.in_string = opens;
                    statement.in_data = opens && statement.opens_data(in_body);
                }
                GuardToken::End => self.end_statement()?,
            }
        }
        Ok(())
    }

    fn take_name(&mut self, name: String) -> Result<()> {
        let checked = self.check_name(&name);
        let statement = &mut self.statement;
        if statement.in_data {
            statement.doubt = statement.doubt.take().or(checked.err());
        } else {
            checked?;
            match (statement.previous.as_str(), name.as_str()) {
                (previous, "copy") if previous.is_empty() || BEFORE_A_STATEMENT.contains(&previous) => {
                    statement.copy_is_in_string.get_or_insert(statement.in_string);
                }
                (previous, "to") if !BEFORE_ANOTHER_TO.contains(&previous) => {
                    statement.awaits_a_destination = statement.copy_is_in_string == Some(statement.in_string);
                }
                (_, "set_config") => statement.open_settings += 1,
                (_, "true") => statement.open_settings = statement.open_settings.saturating_sub(1),
                (previous, "search_path") if SETTERS.contains(&previous) => statement.changes_path = true,
                ("search_path", "from") => statement.changes_path = false,
                ("execute", "function" | "procedure" | "on") => {}
                ("execute", _) | (_, "\\gexec") => self.builds_statements = true,
                _ => {}
            }
            self.finds_schemas |= LISTS_OF_TABLES.contains(&name.as_str());
            statement.doubt.take_if(|_| name == "\\gexec").map_or(Ok(()), Err)?;
        }
        self.finds_schemas |=
            statement.in_string && !statement.in_data && self.property.schemas.contains(&name);
        statement.head.extend((statement.head.len() < LONGEST_HEAD).then(|| name.clone()));
        statement.before_previous = std::mem::replace(&mut statement.previous, name);
        statement.after_dot = false;
        match self.access == Access::Scratch && self.finds_schemas && self.builds_statements {
            true => Err(outside("building statements from the catalogs or from a schema's name")),
            false => Ok(()),
        }
    }

    pub fn end_statement(&mut self) -> Result<()> {
        let GuardedStatement { head, open_settings, changes_path, .. } = std::mem::take(&mut self.statement);
        let head = Vec::from_iter(head.iter().map(String::as_str));
        let Some((&command, rest)) = head.split_first() else { return Ok(()) };
        let is_option = |word: &str| {
            MAINTENANCE_OPTIONS.split(' ').any(|option| option == word)
                || word.starts_with(|c: char| c.is_ascii_digit())
        };
        let names_no_table = (rest.iter().find(|word| !is_option(word)))
            .is_none_or(|word| command == "reindex" && ["database", "system", "schema"].contains(word));
        let lasts = match head[..] {
            ["set", "local" | "transaction" | "constraints", ..] | ["prepare", "transaction", ..] => false,
            _ => ["set", "reset", "prepare", "deallocate", "discard", "listen", "load"].contains(&command),
        };
        let shown = command.to_ascii_uppercase();
        match (self.access, &head[..]) {
            (Access::Scratch, _) if changes_path => Err(outside("a change of search_path")),
            _ if lasts && self.shares_sessions => Err(leak(&shown)),
            _ if open_settings > 0 && self.shares_sessions => Err(leak("set_config without `true`")),
            (_, ["create", "extension", "if", "not", "exists", name, ..])
                if self.property.extensions.contains(*name) =>
            {
                Ok(())
            }
            (Access::Scratch, ["create", "extension", ..]) => Err(outside("CREATE EXTENSION")),
            _ if !MAINTENANCE.contains(&command) => Ok(()),
            (Access::ReadInPlace, _) => Err(write(&shown)),
            (Access::Scratch, _) if names_no_table => Err(bad_input!(
                "{shown} without a table would work on every table of the database\n\
                 hint: name the table, or leave it out: pgversus vacuums and analyses what the setup made"
            )),
            _ => Ok(()),
        }
    }

    /// `name` follows a dot. What is before that may be a schema, or a table of the same name.
    fn is_in_a_users_schema(&self, name: &str) -> bool {
        let GuardedStatement { previous, before_previous, .. } = &self.statement;
        let object = (previous.clone(), name.to_owned());
        let is_an_object = name == ":"
            || self.property.objects.contains(&object)
            || NAME_AN_OBJECT.split(' ').any(|word| word == before_previous);
        self.property.schemas.contains(previous)
            && is_an_object
            && !self.property.of_extensions.contains(&object)
    }

    fn check_name(&self, name: &str) -> Result<()> {
        let GuardedStatement { head, previous, after_dot, in_string, copy_is_in_string, .. } =
            &self.statement;
        let previous = previous.as_str();
        let words = || format!("{previous} {name}").to_ascii_uppercase();
        let is_being_set = SETTERS.contains(&previous);
        let is_in = |command: &[&str]| head.iter().take(command.len()).eq(command);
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
                (_, "pg_settings") if is_in(&["update"]) => return Err(leak("UPDATE pg_settings")),
                (_, "pg_temp" | "pg_advisory_lock" | "pg_advisory_lock_shared" | "pg_try_advisory_lock") => {
                    return Err(leak(name));
                }
                _ => {}
            }
        }
        let works_on_the_server = name.starts_with("pg_")
            && ((name.starts_with("pg_stat") && name.contains("_reset"))
                || name.ends_with("_replication_slot")
                || name.ends_with("_changes"));
        match (self.access, previous, name) {
            (Access::WriteInPlace, ..) => Ok(()),
            (_, "reset" | "discard", "all") => Err(outside(&words())),
            (_, "from", "program")
                if *copy_is_in_string == Some(*in_string) && !head.iter().any(|word| word == "select") =>
            {
                Err(elsewhere("COPY with a PROGRAM"))
            }
            (_, "exists", "dblink") => Ok(()),
            _ if WRITE_ELSEWHERE.split(' ').any(|function| function == name) => Err(elsewhere(name)),
            (_, _, "\\c" | "\\connect" | "\\cd") => Err(outside(name)),
            _ if works_on_the_server || (INCLUDES.contains(&name) && !head.is_empty()) => Err(outside(name)),
            (_, "pg_terminate_backend" | "pg_cancel_backend", _) if name != "pg_backend_pid" => {
                Err(outside(previous))
            }
            (_, _, "pg_settings") if is_in(&["update"]) => Err(outside("UPDATE pg_settings")),
            (_, "set_config", _) if !in_string => {
                Err(outside("set_config of a name that is filled in later"))
            }
            (Access::ReadInPlace, "read", "write") => Err(write(&words())),
            (Access::ReadInPlace, _, "analyze" | "analyse" | "reindex")
                if BEFORE_A_STATEMENT.contains(&previous) =>
            {
                Err(write(&name.to_ascii_uppercase()))
            }
            (Access::ReadInPlace, ..) if is_being_set && name.ends_with("transaction_read_only") => {
                Err(write(&words()))
            }
            (Access::ReadInPlace, ..) => Ok(()),
            _ if MAKE_LARGE_OBJECTS.contains(&name) => Err(outside(name)),
            (_, "alter" | "drop", _) if is_in(&["alter", "table"]) => Ok(()),
            // The end of the statement decides.
            (_, "create", "extension") if head.len() == 1 => Ok(()),
            (_, "create" | "alter" | "drop" | "reassign", _) if SHARED_OBJECTS.contains(&name) => {
                Err(outside(&words()))
            }
            (_, "on" | "in" | "set", "schema") | (_, "on", "database") | (_, "default", "privileges") => {
                Err(outside(&words()))
            }
            (_, ":", _) if *after_dot && !name.starts_with(|c: char| c.is_ascii_digit()) => {
                Err(outside("a schema that is filled in later"))
            }
            _ if *after_dot && self.is_in_a_users_schema(name) => Err(bad_input!(
                "{previous}.{name} is in one of the database's own schemas\n\
                 hint: leave the schema out, so that the name means one of the run's scratch tables; \
                 or pass --in-place to measure on the database's own tables"
            )),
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

fn elsewhere(what: &str) -> anyhow::Error {
    bad_input!(
        "{what} could reach beyond what pgversus makes on an existing server, even in a read-only transaction\n\
         hint: pass --in-place --allow-writes if that is what you want"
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
mod tests;
