//! Restores a dump into a scratch server, on all CPUs. What fails on one version is noted, and the rest goes on.

mod contents;
mod problems;

use super::config::DATABASE;
use super::{Cluster, Config, Log, Server, Yard};
use crate::builds::{self, Build};
use crate::experiment::{Dump, DumpFormat};
use crate::host::child::Child;
use crate::host::cpus::Cpus;
use crate::host::{interrupt, threads};
use crate::version::Version;
use crate::{bad_input, words};
use anyhow::{Context, Result};
use contents::{Contents, Entry, Stage};
use nix::sys::signal::Signal;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

/// psql's exit code.
const STOPPED_AT_AN_ERROR: i32 = 3;

/// A dump that has been looked into.
pub struct Restoration<'a> {
    dump: &'a Dump,
    contents: Contents,
    allow_shell: bool,
}

/// How it went. It is part of the store's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Restored {
    pub problems: Vec<String>,
    /// Nothing said which locale the source had.
    pub locale_is_unknown: bool,
}

impl<'a> Restoration<'a> {
    pub fn prepare(dump: &'a Dump, allow_shell: bool, build: &Build, yard: &Yard) -> Result<Self> {
        let mut script = dump.path.clone();
        if dump.format != DumpFormat::Plain {
            script = yard.private_file("schema", "")?;
            let newer = newer_reader(dump, build, yard)?;
            let mut command = newer.as_ref().unwrap_or(build).command("pg_restore");
            command.args(["--create", "--schema-only", "-f"]).args([&script, &dump.path]);
            let log = Log::of(&mut command, yard)?;
            if !Child::spawn(&mut command, Signal::SIGINT)?.succeeds()? {
                return Err(bad_input!("cannot read {}:{}", dump.path.display(), log.tail(3, |_| true)));
            }
        }
        let contents =
            Contents::read(&dump.path.to_string_lossy(), BufReader::new(File::open(script)?), allow_shell)?;
        Ok(Restoration { dump, contents, allow_shell })
    }

    /// Refuses what would make the long work useless.
    pub fn check(&self, cluster: &Cluster, build: &Build, config: &Config) -> Result<()> {
        let server = Server::start(cluster, build, config)?;
        let mut admin = server.administer("postgres")?;
        let mut missing = Vec::new();
        for name in &self.contents.extensions {
            let found = admin.query(&format!(
                "SELECT 1 FROM pg_available_extensions WHERE name = {}",
                escape_literal(name)
            ))?;
            missing.extend(found.is_empty().then_some(name.as_str()));
        }
        if let [first, ..] = missing[..] {
            let package = if first == "vector" { "pgvector" } else { first };
            return Err(bad_input!(
                "the dump needs {}, which PostgreSQL {} lacks\n\
                 hint: --extension {package} adds conda-forge's package if there is one; it also takes a folder or git:REPO#REF",
                words::list(
                    &Vec::from_iter(missing.iter().map(|name| format!("the extension {name}"))),
                    "and"
                ),
                build.info.version
            ));
        }
        let options = self.database_options(cluster, build.version)?;
        admin.query(&format!("CREATE DATABASE {DATABASE} {options}")).map_err(|error| {
            bad_input!(
                "cannot make a database like the dump's, with {options}: {error}\n\
                 hint: install its locale (`locale -a` lists those here, and `locale-gen` or `localedef` makes one), \
                 or choose another with --locale"
            )
        })?;
        admin.query(&format!("DROP DATABASE {DATABASE}"))?;
        drop(admin);
        server.stop()
    }

    /// For CREATE DATABASE. A side that chose its own locale or encoding keeps that.
    pub(super) fn database_options(&self, cluster: &Cluster, version: Version) -> Result<String> {
        let named = |name: &str| self.contents.options.get(name);
        let locale = |part: &str| self.dump.locale.as_ref().or(named(part)).or(named("LOCALE"));
        let mut options = vec![("ENCODING", named("ENCODING"))];
        options.extend([("LC_COLLATE", locale("LC_COLLATE")), ("LC_CTYPE", locale("LC_CTYPE"))]);
        if let Some(provider) =
            named("LOCALE_PROVIDER").filter(|it| *it != "libc" && self.dump.locale.is_none())
        {
            if !version.has_locale_provider(provider) && !cluster.has_own_locale {
                return Err(bad_input!(
                    "the dump's collation comes from {provider}, which a database of PostgreSQL {version} cannot use\n\
                     hint: choose one of the C library's for all sides, with --locale"
                ));
            }
            options.extend(
                ["LOCALE_PROVIDER", "ICU_LOCALE", "ICU_RULES", "BUILTIN_LOCALE"]
                    .map(|name| (name, named(name))),
            );
        }
        let is_the_sides =
            |name: &str| if name == "ENCODING" { cluster.has_own_encoding } else { cluster.has_own_locale };
        let given = options.into_iter().filter(|(name, _)| !is_the_sides(name));
        let given = given.filter_map(|(name, value)| Some(format!(" {name} {}", escape_literal(value?))));
        Ok(format!("TEMPLATE template0{}", String::from_iter(given)))
    }

    /// `chosen` are the user's settings, which beat those that the database had.
    pub(super) fn run(&self, server: &Server, cluster: &Cluster, chosen: &Config) -> Result<Restored> {
        let mut problems = Vec::new();
        self.restore(server, &[Stage::Schema], &mut problems)?;
        let mut admin = server.administer(DATABASE)?;
        // With one, a foreign table would lead to a real server, even to refresh a materialised view.
        for row in admin.query("SELECT srvname, usename FROM pg_user_mappings")? {
            let (remote, user): (String, String) = (row.get(0)?, row.get(1)?);
            let user = if user == "public" { user } else { escape_identifier(&user) };
            admin.query(&format!("DROP USER MAPPING FOR {user} SERVER {}", escape_identifier(&remote)))?;
        }
        self.restore(server, &[Stage::Data, Stage::Indexes, Stage::Rest], &mut problems)?;
        for (name, setting) in &self.contents.settings {
            if !chosen.settings.contains_key(name) {
                let refusal = admin.query(&format!("ALTER DATABASE {DATABASE} SET {setting}")).err();
                problems.extend(refusal.map(|error| format!("SET {name}: {error}")));
            }
        }
        let is_named = ["LOCALE", "LC_COLLATE"].iter().any(|name| self.contents.options.contains_key(*name));
        Ok(Restored {
            problems,
            locale_is_unknown: !is_named && self.dump.locale.is_none() && !cluster.has_own_locale,
        })
    }

    fn restore(&self, server: &Server, stages: &[Stage], problems: &mut Vec<String>) -> Result<()> {
        let jobs = Cpus::allowed()?.count();
        let logs = match self.dump.format {
            DumpFormat::Plain => {
                let mut logs = Vec::new();
                for stage in stages {
                    logs.extend(self.feed_all(server, *stage, jobs)?);
                }
                logs
            }
            _ => vec![self.unpack(server, stages == [Stage::Schema], jobs)?],
        };
        interrupt::check()?;
        logs.iter().try_for_each(|log| problems::add(problems, log.lines()?))
    }

    fn unpack(&self, server: &Server, is_schema: bool, jobs: usize) -> Result<Log> {
        let newer = newer_reader(self.dump, server.build, server.yard)?;
        let mut command = server.aim(newer.as_ref().unwrap_or(server.build).command("pg_restore"));
        command.args(["-d", DATABASE, "-w", "--no-owner", "--no-privileges", "--no-tablespaces"]);
        match is_schema {
            true => command.arg("--section=pre-data"),
            false => command.args(["--section=data", "--section=post-data"]),
        };
        command
            .args((self.dump.format != DumpFormat::Tar).then(|| format!("--jobs={jobs}")))
            .arg(&self.dump.path);
        let log = Log::of(&mut command, server.yard)?;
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

    /// The largest entry goes to whichever session has least so far.
    fn feed_all(&self, server: &Server, stage: Stage, jobs: usize) -> Result<Vec<Log>> {
        let mut entries = Vec::from_iter(self.contents.entries.iter().filter(|entry| entry.stage == stage));
        let is_parallel = matches!(stage, Stage::Data | Stage::Indexes);
        let size = |entry: &Entry| entry.range.end - entry.range.start;
        if is_parallel {
            entries.sort_by_key(|entry| std::cmp::Reverse(size(entry)));
        }
        let mut shares = vec![(0, Vec::new()); entries.len().min(if is_parallel { jobs } else { 1 })];
        for entry in entries {
            if let Some((bytes, share)) = shares.iter_mut().min_by_key(|(bytes, _)| *bytes) {
                *bytes += size(entry);
                share.push(entry);
            }
        }
        std::thread::scope(|scope| {
            let feeders = Vec::from_iter(shares.iter().map(|(_, share)| {
                let sessions = share.chunks(if stage == Stage::Data { 1 } else { share.len() });
                scope.spawn(move || {
                    sessions.map(|entries| self.feed(server, entries)).collect::<Result<Vec<_>>>()
                })
            }));
            let logs = feeders.into_iter().map(threads::join);
            Ok(logs.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
        })
    }

    /// A table's data gets a session that stops at an error, or else its rows could be run as SQL.
    fn feed(&self, server: &Server, entries: &[&Entry]) -> Result<Log> {
        let (mut command, (input, mut pipe)) = (server.client_command("psql"), io::pipe()?);
        command.args(["-X", "-q", "-w", "--echo-errors"]).stdin(input);
        let log = Log::of(&mut command, server.yard)?;
        let mut psql = Child::spawn(&mut command, Signal::SIGINT).context("cannot run psql")?;
        // It holds the pipe's other end.
        drop(command);
        let mut file = File::open(&self.dump.path)?;
        let is_data = entries[0].stage == Stage::Data;
        let mut send = || {
            pipe.write_all(&self.contents.preamble)?;
            if is_data {
                writeln!(pipe, "\\set ON_ERROR_STOP on")?;
            } else if !self.allow_shell {
                // A psql that is too old to know it says so, and goes on.
                writeln!(pipe, "\\restrict k{:x}", rand::random::<u128>())?;
            }
            for entry in entries {
                pipe.write_all(&entry.search_path)?;
                file.seek(SeekFrom::Start(entry.range.start))?;
                io::copy(&mut (&file).take(entry.range.end - entry.range.start), &mut pipe)?;
            }
            io::Result::Ok(())
        };
        let sent = send();
        drop(pipe);
        let code = psql.wait_for(std::time::Duration::MAX)?.and_then(|status| status.code());
        anyhow::ensure!(
            (code == Some(0) && sent.is_ok()) || code == Some(STOPPED_AT_AN_ERROR),
            "the restore failed:{}",
            log.tail(2, |line| !line.contains("STATEMENT"))
        );
        Ok(log)
    }
}

/// None if the build's own pg_restore knows the archive's version.
fn newer_reader(dump: &Dump, build: &Build, yard: &Yard) -> Result<Option<Build>> {
    let listed = build.command("pg_restore").arg("--list").arg(&dump.path).output();
    let knows_it =
        listed.is_ok_and(|listed| !String::from_utf8_lossy(&listed.stderr).contains("unsupported version"));
    (!knows_it).then(|| builds::obtain_tools(&yard.home)).transpose()
}
