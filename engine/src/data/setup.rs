//! Runs a setup file with psql: the side's own, if it has one.

use crate::experiment::{Settings, SetupFile};
use crate::host::supervisor;
use crate::server::role;
use crate::server::{Cluster, Log, Server, ServerEnv, quote};
use crate::version::Version;
use crate::wire::Connection;
use crate::{bad_input, password};
use anyhow::{Context, Result};
use std::process::Command;

/// psql would quietly roll back a transaction that the file leaves open.
const FAILS_IN_A_TRANSACTION: &str = "DISCARD ALL";

pub fn run(server: &Server, file: &SetupFile, variables: &[(String, String)]) -> Result<()> {
    let mut psql = server.client_command("psql");
    psql.env("PGOPTIONS", "-c client_min_messages=error");
    run_with(psql, server.build.version, server.env, file, variables)
}

/// `command` is a psql of `version` that is aimed at the database. It runs as the user and in the
/// user's folder, so that `\i` and `\copy` find their files.
pub fn run_with(
    mut command: Command,
    version: Version,
    env: &ServerEnv,
    file: &SetupFile,
    variables: &[(String, String)],
) -> Result<()> {
    // Not handed to the servers' account, which could then make our psql run anything.
    let stand_in = file.stand_in.as_ref().map(|text| env.private_file("setup", text)).transpose()?;
    let path = stand_in.unwrap_or_else(|| file.path.clone());
    // As arguments, the values would show in the process list.
    let sets = variables.iter().map(|(name, value)| format!("\\set {name} {}\n", quote(value)));
    let opening = format!(
        "{}\\set ON_ERROR_STOP on\n\\i {}\n",
        String::from_iter(sets),
        quote(&path.to_string_lossy())
    );
    let opening = env.private_file("opening", &opening)?;
    command.args(["-X", "-q", "-w", "-f"]).arg(&opening);
    if version.psql_mixes_files_and_commands() {
        command.args(["-c", FAILS_IN_A_TRANSACTION]);
    }
    let log = Log::of(&mut command, env)?;
    let ended = supervisor::run_job(&command, log.path(), false, None).context("cannot run psql")?;
    std::fs::remove_file(opening)?;
    if ended.status().is_some_and(|status| status.success()) {
        return file.require_unchanged();
    }
    // psql and the server quote the failing statement, which may be one that sets a password.
    let reason =
        log.tail(8, |line| line.contains("ERROR:") || !line.to_ascii_lowercase().contains("password"));
    if reason.trim_start().starts_with(&format!("ERROR:  {FAILS_IN_A_TRANSACTION}")) {
        return Err(bad_input!("{} ends inside a transaction\nhint: add COMMIT", file.path.display()));
    }
    let reason =
        reason.replace(&*path.to_string_lossy(), &file.path.to_string_lossy()).replace("\n  psql:", "\n  ");
    let is_secret =
        |(name, value): &&(String, String)| password::is_a_secrets_name(name) || password::is_in(value);
    // A quoted statement is cut short, so that a part of a value could not be found in it.
    let reason =
        match Vec::from_iter(variables.iter().filter(is_secret).filter(|(_, value)| !value.is_empty())) {
            secrets if secrets.is_empty() => reason,
            secrets => {
                let errors =
                    reason.lines().filter(|line| line.contains("ERROR:")).map(|line| format!("\n{line}"));
                secrets
                    .iter()
                    .fold(errors.collect(), |text: String, (_, value)| text.replace(value, password::HIDDEN))
            }
        };
    let hint = if reason.contains("at or near \":\"") {
        "\nhint: -D NAME=VALUE gives the setup a variable"
    } else {
        ""
    };
    Err(bad_input!("the setup failed:{reason}{hint}"))
}

/// Undoes or refuses what a setup may have done to the server's isolation.
pub fn restore_isolation(server: &Server, cluster: &Cluster, session: &mut Connection) -> Result<()> {
    for line in cluster.altered_settings().lines().filter(|line| !line.starts_with('#')) {
        let (name, value) = line.split_once('=').unwrap_or((line, ""));
        let (name, value) = (name.trim().to_ascii_lowercase(), value.trim().trim_matches('\''));
        if !Settings::is_obeyed(&name, value) {
            let reason = Settings::reason_it_was_ignored(&name);
            return Err(bad_input!(
                "the setup sets {name} with ALTER SYSTEM, but {reason}\nhint: leave that statement out"
            ));
        }
    }
    role::admit(server, session)
}
