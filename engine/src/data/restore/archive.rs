//! Reads an archive with a pg_restore that can.

use super::problems;
use crate::bad_input;
use crate::experiment::{DATABASE, Dump, DumpFormat};
use crate::host::child::Child;
use crate::host::interrupt;
use crate::server::{Build, Log, Server, ServerEnv};
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use std::path::{Path, PathBuf};

pub struct Archive<'a> {
    dump: &'a Dump,
    /// Of the dump, once it is unpacked.
    path: &'a Path,
    own: &'a Build,
    /// In place of `own`.
    newer: Option<Build>,
}

impl<'a> Archive<'a> {
    pub fn open(dump: &'a Dump, path: &'a Path, own: &'a Build, env: &ServerEnv) -> Result<Self> {
        let newer = obstacle(own, path).map(|_| (env.obtain_tools)(&env.home)).transpose()?;
        match newer.as_ref().and_then(|newer| Some((newer, obstacle(newer, path)?))) {
            Some((newer, obstacle)) => Err(bad_input!(
                "neither the pg_restore of PostgreSQL {} nor that of {} can read {}: {obstacle}\n\
                 hint: turn it into SQL with the pg_restore that goes with its pg_dump: pg_restore --create -f dump.sql",
                own.info.version,
                newer.info.version,
                dump.path.display()
            )),
            None => Ok(Archive { dump, path, own, newer }),
        }
    }

    fn reader(&self) -> &Build {
        self.newer.as_ref().unwrap_or(self.own)
    }

    /// A file with all but the rows, as SQL.
    pub fn schema(&self, env: &ServerEnv) -> Result<PathBuf> {
        let (script, mut command) = (env.private_file("schema", "")?, self.reader().command("pg_restore"));
        command.args(["--create", "--schema-only", "-f"]).arg(&script).arg(self.path);
        let log = Log::of(&mut command, env)?;
        match Child::spawn(&mut command, Signal::SIGINT)?.succeeds()? {
            true => Ok(script),
            false => Err(bad_input!("cannot read {}:{}", self.dump.path.display(), log.tail(3, |_| true))),
        }
    }

    pub fn restore(&self, server: &Server, sections: &[&str], jobs: usize) -> Result<Log> {
        let (mut command, version) = (server.aim(self.reader().command("pg_restore")), self.reader().version);
        command.args(["-d", DATABASE, "-w", "--no-tablespaces"]);
        command.args(version.has_publications().then_some("--no-subscriptions"));
        // Otherwise a materialised view's owner could not read a table that has policies.
        command.args(version.has_row_security().then_some("--enable-row-security"));
        command.args(sections.iter().map(|section| format!("--section={section}")));
        let is_parallel = match self.dump.format {
            DumpFormat::Custom => version.restores_piped_archives_in_parallel(),
            format => format == DumpFormat::Directory,
        };
        command.args(is_parallel.then(|| format!("--jobs={jobs}"))).arg(self.path);
        let log = Log::of(&mut command, server.env)?;
        let is_clean =
            Child::spawn(&mut command, Signal::SIGINT).context("cannot run pg_restore")?.succeeds()?;
        interrupt::check()?;
        if is_clean || log.tail(1, |_| true).contains("errors ignored on restore") {
            return Ok(log);
        }
        problems::add(&mut Vec::new(), log.lines()?)?;
        let reason = log.tail(3, |line| line.starts_with("pg_restore"));
        Err(bad_input!(
            "cannot restore {}:{reason}\nhint: it may be damaged or cut off",
            self.dump.path.display()
        ))
    }
}

/// What the build's pg_restore lacks for the archive. Damage is no obstacle, since no other would do better.
fn obstacle(build: &Build, path: &Path) -> Option<String> {
    const SIGNS: [&str; 2] = ["unsupported version", "does not support compression"];
    match build.command("pg_restore").arg("--list").arg(path).output() {
        Ok(listed) => {
            let complaints = String::from_utf8_lossy(&listed.stderr);
            complaints.lines().find(|line| SIGNS.iter().any(|sign| line.contains(sign))).map(str::to_owned)
        }
        Err(error) => Some(error.to_string()),
    }
}
