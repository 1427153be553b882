//! Runs a job's shell command against a server.

use super::{Log, Server};
use crate::host::supervisor;
use anyhow::{Context, Result};
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CommandFailure(String);

pub struct CommandRun {
    /// None if it was ended at the limit.
    pub time: Option<Duration>,
    pub cpu: Duration,
}

/// It runs as the user and in the user's folder, with the side's programs first on the PATH.
pub fn run(server: &Server, text: &str, limit: Option<Duration>) -> Result<CommandRun> {
    let mut shell = server.build.shell(text)?;
    shell.envs(server.load_environment()).env("PGCLIENTENCODING", "UTF8");
    // Otherwise psql would carry on past an error and exit with 0, and a side that fails quickly would win.
    let startup = server.yard.private_file("psqlrc", "\\set ON_ERROR_STOP on\n")?;
    shell.env("PSQLRC", &startup);
    let log = Log::of(&mut shell, server.yard)?;
    let ended =
        supervisor::run_job(&shell, log.path(), false, limit).context("cannot run the job's command")?;
    std::fs::remove_file(startup)?;
    // Indented lines are mostly those of a quoted query, and would push the reason out.
    if let Some(status) = ended.status().filter(|status| !status.success()) {
        return Err(CommandFailure(format!(
            "`{text}` failed ({status}){}",
            log.tail(6, |line| !line.starts_with(char::is_whitespace))
        ))
        .into());
    }
    let errors = log.tail(3, |line| line.contains("ERROR:  "));
    if ended.status().is_some() && !errors.is_empty() {
        return Err(CommandFailure(format!("`{text}` met an error:{errors}")).into());
    }
    Ok(CommandRun { time: ended.status().map(|_| ended.time), cpu: ended.cpu })
}
