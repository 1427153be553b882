//! Runs a setup file with the side's own psql.

use super::Server;
use super::log::Log;
use crate::bad_input;
use crate::experiment::SetupFile;
use crate::host::child::Child;
use anyhow::{Context, Result};
use nix::sys::signal::Signal;

/// psql runs as the user and in the user's folder, so that `\i` and `\copy` find their files.
pub fn run(server: &Server, file: &SetupFile) -> Result<()> {
    let scratch = &server.yard.scratch;
    let path = match &file.stand_in {
        Some(text) => {
            let path = scratch.new_path("setup");
            scratch.write(&path, text)?;
            path
        }
        None => file.path.clone(),
    };
    let mut command = server.client_command("psql");
    command.env("PGOPTIONS", "-c client_min_messages=error");
    command.args(["-X", "-q", "-w", "-v", "ON_ERROR_STOP=1", "-f"]).arg(&path);
    let log = Log::of(&mut command, server.yard)?;
    let psql = Child::spawn(&mut command, Signal::SIGKILL).context("cannot run the side's psql")?;
    if psql.succeeds()? {
        return Ok(());
    }
    // psql quotes the failing line, which may be one that sets a password.
    let quotes_a_password =
        |line: &str| line.starts_with("LINE ") && line.to_ascii_lowercase().contains("password");
    let reason = log.tail(8, |line| !quotes_a_password(line));
    let reason = reason.replace(&*path.to_string_lossy(), &file.path.to_string_lossy());
    Err(bad_input!("the setup failed:{}", reason.replace("\n  psql:", "\n  ")))
}
