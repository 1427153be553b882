//! Restores a dump into a scratch server, on all CPUs. What fails on one version is noted, and the rest goes on.

mod archive;
mod plain;
mod problems;
mod roles;

pub use problems::refusal;
pub use roles::doubt_memberships;

use crate::bad_input;
use crate::experiment::dump::{DumpContents, Feature, RestoreStage};
use crate::experiment::{DATABASE, Dump, DumpFormat};
use crate::host::cpus::Cpus;
use crate::host::{disk, interrupt};
use crate::server::{Build, Cluster, Server, ServerEnv};
use crate::store::Restored;
use crate::version::Version;
use crate::wire::Connection;
use anyhow::Result;
use archive::Archive;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use std::fs::{self, File};
use std::path::PathBuf;

/// A dump that has been looked into.
pub struct OpenedDump<'a> {
    dump: &'a Dump,
    /// The dump's, or that of its unpacked copy.
    path: PathBuf,
    pub contents: DumpContents,
    allow_shell: bool,
}

impl<'a> OpenedDump<'a> {
    pub fn prepare(dump: &'a Dump, allow_shell: bool, build: &Build, env: &ServerEnv) -> Result<Self> {
        let path = if dump.is_compressed { env.private_file("dump", "")? } else { dump.path.clone() };
        let mut opened = OpenedDump { dump, path, contents: DumpContents::default(), allow_shell };
        if dump.is_compressed {
            disk::require_free(env.folder(), dump.bytes * 2, "the unpacked dump")?;
            dump.unpack_into(&mut File::options().write(true).open(&opened.path)?)?;
        }
        let script = match dump.format {
            DumpFormat::Plain => opened.path.clone(),
            _ => Archive::open(dump, &opened.path, build, env)?.schema(env)?,
        };
        opened.contents = dump.contents(&script, allow_shell)?;
        Ok(opened)
    }

    /// Refuses what would make the long work useless.
    pub fn check(&self, admin: &mut Connection, cluster: &Cluster, build: &Build) -> Result<()> {
        let options = self.database_options(cluster, build.version)?;
        let is_collated_by_icu = options.contains("LOCALE_PROVIDER 'icu'");
        for feature in self.contents.features.iter().chain(is_collated_by_icu.then_some(&Feature::Icu)) {
            require_feature(admin, build, *feature)?;
        }
        admin.query(&format!("CREATE DATABASE {DATABASE} {options}")).map_err(|error| {
            bad_input!(
                "cannot make a database like the dump's, with {options}: {error}\n\
                 hint: install its locale (`locale -a` lists those here, and `locale-gen` or `localedef` makes one), \
                 or choose another with --locale"
            )
        })?;
        admin.query(&format!("DROP DATABASE {DATABASE}"))?;
        Ok(())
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

    pub(super) fn run(&self, server: &Server, cluster: &Cluster) -> Result<Restored> {
        let (mut problems, mut admin) = (Vec::new(), server.administer(DATABASE)?);
        roles::make(&mut admin, &self.contents, server.build.version, &mut problems)?;
        self.restore(server, RestorePhase::First, &mut problems)?;
        drop_user_mappings(&mut admin)?;
        let assumptions = Vec::from_iter(roles::limit(&mut admin, &self.contents, server.role())?);
        self.restore(server, RestorePhase::Rest, &mut problems)?;
        let is_named = ["LOCALE", "LC_COLLATE"].iter().any(|name| self.contents.options.contains_key(*name));
        let locale_is_unknown = !is_named && self.dump.locale.is_none() && !cluster.has_own_locale;
        Ok(Restored { problems, locale_is_unknown, assumptions, ..Restored::default() })
    }

    fn restore(&self, server: &Server, part: RestorePhase, problems: &mut Vec<String>) -> Result<()> {
        let (jobs, entries) = (Cpus::allowed()?.count(), self.contents.entries());
        let logs = if self.dump.format == DumpFormat::Plain {
            let first_refresh = entries.iter().position(|entry| entry.stage == RestoreStage::Refresh);
            let (first, rest) = entries.split_at(first_refresh.unwrap_or(entries.len()));
            let feeder = plain::Feeder { server, script: &self.path, allow_shell: self.allow_shell, jobs };
            feeder.feed_all(if part == RestorePhase::First { first } else { rest })?
        } else {
            let sections: &[&str] =
                if part == RestorePhase::First { &["pre-data"] } else { &["data", "post-data"] };
            vec![
                Archive::open(self.dump, &self.path, server.build, server.env)?
                    .restore(server, sections, jobs)?,
            ]
        };
        interrupt::check()?;
        logs.iter().try_for_each(|log| problems::add(problems, log.lines()?))
    }
}

impl Drop for OpenedDump<'_> {
    fn drop(&mut self) {
        if self.dump.is_compressed {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The first makes the tables, views and grants, and runs no view's query.
#[derive(Clone, Copy, PartialEq)]
enum RestorePhase {
    First,
    Rest,
}

/// A version that is too old for it is no matter of the build, and the restore tells what it lost.
fn require_feature(admin: &mut Connection, build: &Build, feature: Feature) -> Result<()> {
    let (name, is_possible, probe) = match feature {
        Feature::Icu => (
            "ICU",
            build.version.has_icu_collations(),
            "SELECT 1 FROM pg_collation WHERE collname = 'und-x-icu'",
        ),
        Feature::Lz4 => (
            "lz4",
            build.version.has_column_compression(),
            "SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)",
        ),
    };
    match is_possible && admin.query(probe)?.is_empty() {
        true => Err(bad_input!(
            "the dump uses {name}, and this build of PostgreSQL {} was compiled without it\n\
             hint: use one that has it: 'src:{series} --configure=--with-{}', or the path of your distribution's, such as /usr/lib/postgresql/{series}",
            build.info.version,
            name.to_ascii_lowercase(),
            series = build.version.series_name(),
        )),
        false => Ok(()),
    }
}

/// With one, a foreign table would lead to a real server, even to refresh a materialised view.
pub fn drop_user_mappings(admin: &mut Connection) -> Result<()> {
    for row in admin.query("SELECT srvname, usename FROM pg_catalog.pg_user_mappings")? {
        let (remote, user): (String, String) = (row.get(0)?, row.get(1)?);
        let user = if user == "public" { user } else { escape_identifier(&user) };
        admin.query(&format!("DROP USER MAPPING FOR {user} SERVER {}", escape_identifier(&remote)))?;
    }
    Ok(())
}
