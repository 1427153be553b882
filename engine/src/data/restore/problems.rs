//! Which of a restore's errors the user must know of.

use crate::password::{self};
use crate::wire;
use anyhow::{Result, bail};

/// Tablespaces, comments and another version's settings change no query's work.
const HARMLESS_STATEMENTS: [&str; 3] = ["SET ", "COMMENT ON ", "SECURITY LABEL "];
const ABOUT_PRIVILEGES: [&str; 3] = ["GRANT ", "REVOKE ", "ALTER DEFAULT PRIVILEGES "];
const HARMLESS_MESSAGES: [&str; 4] = [
    "tablespace \"",
    "schema \"public\" already exists",
    "language \"plpgsql\" already exists",
    "function pg_catalog.pg_restore_",
];
const FATAL: [&str; 4] =
    ["No space left on device", "server closed the connection", "connection to server was lost", "PANIC:  "];
/// One missing table brings an error for each thing that needs it.
const MOST_KEPT: usize = 20;

/// From what psql or pg_restore wrote. An error means that the restore cannot have come to its end.
pub fn add(problems: &mut Vec<String>, log: impl Iterator<Item = String>) -> Result<()> {
    let mut errors: Vec<(String, Option<String>)> = Vec::new();
    for line in log {
        if FATAL.iter().any(|sign| line.contains(sign)) {
            bail!("the restore failed: {}", password::hide(&line));
        }
        let refused = line.find("backslash commands are restricted").map(|at| &line[at..]);
        if let Some(message) = line.split_once("ERROR:  ").map(|(_, message)| message).or(refused) {
            errors.push((message.to_owned(), None));
        } else if let Some((_, statement)) =
            line.split_once("STATEMENT:  ").or(line.split_once("Command was: "))
            && let Some((_, known)) = errors.last_mut()
        {
            known.get_or_insert(statement.to_owned());
        }
    }
    for (message, statement) in errors {
        let statement = statement.unwrap_or_default();
        let is_about_privileges = ABOUT_PRIVILEGES.iter().any(|start| statement.starts_with(start))
            || statement.contains(" OWNER TO ");
        let is_harmless = HARMLESS_STATEMENTS.iter().any(|start| statement.starts_with(start))
            // The object's own failure has been told, and only a superuser may own the likes of an event trigger.
            || (is_about_privileges && (message.ends_with("does not exist") || message.starts_with("permission denied to change owner")))
            || HARMLESS_MESSAGES.iter().any(|start| message.starts_with(start));
        // The rest of a statement may be data, or hold a password.
        let words = statement.split(['(', '\'']).next().unwrap_or_default().split_whitespace().take(4);
        let problem = password::hide(&match Vec::from_iter(words).join(" ") {
            start if start.is_empty() => message,
            start => format!("{start}: {message}"),
        });
        if !is_harmless && !problems.contains(&problem) && problems.len() < MOST_KEPT {
            problems.push(problem);
        }
    }
    Ok(())
}

/// The server's, if it refused.
pub fn refusal<T>(outcome: Result<T, wire::Error>) -> Result<Option<String>> {
    match outcome {
        Err(wire::Error::Server(error)) => Ok(Some(error.message)),
        other => Ok(other.map(|_| None)?),
    }
}
