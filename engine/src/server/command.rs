//! Runs a job's shell command against a server.

use super::{Log, Server};
use crate::host::supervisor::{self, Ended, Supervised};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CommandFailure(String);

pub struct CommandRun {
    text: String,
    process: Supervised,
    log: Log,
    startup: PathBuf,
}

impl CommandRun {
    /// It runs as the user and in the user's folder, with the side's programs first on the PATH.
    pub fn start(server: &Server, text: &str, limit: Option<Duration>) -> Result<Self> {
        let mut shell = server.build.shell(text)?;
        shell.envs(server.load_environment()).env("PGCLIENTENCODING", "UTF8");
        // Otherwise psql would carry on past an error and exit with 0, and a side that fails quickly would win.
        let startup = server.env.private_file("psqlrc", "\\set ON_ERROR_STOP on\n")?;
        shell.env("PSQLRC", &startup);
        let log = Log::of(&mut shell, server.env)?;
        let process = supervisor::start_job(&shell, log.path(), false, limit)
            .context("cannot run the job's command")?;
        Ok(CommandRun { text: text.to_owned(), process, log, startup })
    }

    /// See [`Supervised::wait`].
    pub fn wait(&mut self) -> Result<Option<Ended>> {
        let Some(ended) = self.process.wait().context("cannot run the job's command")? else {
            return Ok(None);
        };
        std::fs::remove_file(&self.startup)?;
        let (text, errors) = (&self.text, self.log.tail(3, |line| line.contains("ERROR:  ")));
        match ended.status() {
            Some(status) if !status.success() => {
                // Indented lines are mostly those of a quoted query, and would push the reason out.
                let reason = self.log.tail(6, |line| !line.starts_with(char::is_whitespace));
                Err(CommandFailure(format!("`{text}` failed ({status}){reason}")).into())
            }
            Some(_) if !errors.is_empty() => {
                Err(CommandFailure(format!("`{text}` met an error:{errors}")).into())
            }
            _ => Ok(Some(ended)),
        }
    }
}
