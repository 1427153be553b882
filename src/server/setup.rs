//! Runs a setup file with the side's own psql.

use super::Server;
use super::config::SUPERUSER;
use super::log::Log;
use crate::bad_input;
use crate::experiment::{Settings, SetupFile};
use crate::host::child::Child;
use crate::wire::Connection;
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use postgres_protocol::password;

/// psql would quietly roll back a transaction that the file leaves open.
const FAILS_IN_A_TRANSACTION: &str = "DISCARD ALL";

/// psql runs as the user and in the user's folder, so that `\i` and `\copy` find their files.
pub fn run(server: &Server, file: &SetupFile) -> Result<()> {
    let scratch = &server.yard.scratch;
    let path = match &file.stand_in {
        Some(text) => {
            let path = scratch.new_path("setup");
            // Not handed to the servers' account, which could then make our psql run anything.
            scratch.write_private(&path, text)?;
            path
        }
        None => file.path.clone(),
    };
    let mut command = server.client_command("psql");
    command.env("PGOPTIONS", "-c client_min_messages=error");
    command.args(["-X", "-q", "-w", "-v", "ON_ERROR_STOP=1", "-f"]).arg(&path);
    if server.build.version.psql_mixes_files_and_commands() {
        command.args(["-c", FAILS_IN_A_TRANSACTION]);
    }
    let log = Log::of(&mut command, server.yard)?;
    let psql = Child::spawn(&mut command, Signal::SIGKILL).context("cannot run the side's psql")?;
    if psql.succeeds()? {
        return Ok(());
    }
    // psql and the server quote the failing statement, which may be one that sets a password.
    let reason =
        log.tail(8, |line| line.contains("ERROR:") || !line.to_ascii_lowercase().contains("password"));
    if reason.trim_start().starts_with(&format!("ERROR:  {FAILS_IN_A_TRANSACTION}")) {
        return Err(bad_input!("{} ends inside a transaction\nhint: add COMMIT", file.path.display()));
    }
    let reason = reason.replace(&*path.to_string_lossy(), &file.path.to_string_lossy());
    Err(bad_input!("the setup failed:{}", reason.replace("\n  psql:", "\n  ")))
}

/// Undoes or refuses what a setup may have done to the server's isolation.
pub fn restore_isolation(server: &Server, session: &mut Connection) -> Result<()> {
    for row in session
        .query("SELECT lower(name) FROM pg_file_settings WHERE sourcefile LIKE '%postgresql.auto.conf'")?
    {
        let name: String = row.optional(0)?.unwrap_or_default();
        if let Some(reason) = Settings::reason_to_ignore(&name) {
            return Err(bad_input!(
                "the setup sets {name} with ALTER SYSTEM, but {reason}\nhint: leave that statement out"
            ));
        }
    }
    // A dump of a whole cluster brings the superuser's password along. Ours is sent hashed.
    let plain = server.yard.password.expose().as_bytes();
    let hashed = match server.build.version.has_scram() {
        true => password::scram_sha_256(plain),
        false => password::md5(plain, SUPERUSER),
    };
    session.query(&format!("ALTER ROLE {SUPERUSER} PASSWORD '{hashed}'"))?;
    Ok(())
}
