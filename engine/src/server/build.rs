//! One set of PostgreSQL binaries on disk, and what it says about itself.

use crate::bad_input;
use crate::host::child::output_of;
use crate::host::disk;
use crate::store::BuildInfo;
use crate::version::Version;
use anyhow::{Context, Result};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const INITDB_CACHE: &str = "pgversus-initdb";

pub struct Build {
    bin: PathBuf,
    pub version: Version,
    pub info: BuildInfo,
    /// A shared lock that keeps `builds remove` away while the build is in use.
    in_use: Option<File>,
    /// It holds all of the build's own files.
    pub top: PathBuf,
    /// The build that this one adds extensions to.
    pub base: Option<Box<Build>>,
}

impl Build {
    /// `path` is an installation's prefix or its bin folder.
    pub fn at(path: &Path) -> Result<Self> {
        let server = [path.join("bin/postgres"), path.join("postgres")]
            .into_iter()
            .find(|server| server.is_file())
            .ok_or_else(|| {
                bad_input!(
                    "{} is not a PostgreSQL installation: it has no `postgres` or `bin/postgres`\n\
                     hint: give the folder that `make install` or your package filled",
                    path.display()
                )
            })?
            .canonicalize()?;
        let bin = server.parent().unwrap_or(path).to_owned();
        if !bin.join("initdb").is_file() {
            return Err(bad_input!("{} has `postgres` but no `initdb`", bin.display()));
        }
        let banner = output(&server, "--version")
            .map_err(|reason| bad_input!("{} does not run: {reason}", server.display()))?;
        let (name, version) = (banner.split_whitespace())
            .find_map(|word| Some((word, Version::reported(word).ok()?)))
            .ok_or_else(|| bad_input!("{} names no version: {banner}", server.display()))?;
        version.require_support().with_context(|| path.display().to_string())?;
        let pg_config = |option| output(&bin.join("pg_config"), option).ok();
        Ok(Build {
            info: BuildInfo {
                version: name.to_owned(),
                path: bin.parent().unwrap_or(&bin).to_owned(),
                sha256: disk::sha256(File::open(&server)?)?,
                cflags: pg_config("--cflags"),
                configure: pg_config("--configure"),
                ..BuildInfo::default()
            },
            version,
            top: bin.parent().unwrap_or(&bin).to_owned(),
            base: None,
            bin,
            in_use: None,
        })
    }

    /// One that we installed in `top`, and that `in_use` keeps from being removed.
    pub fn of_ours(top: PathBuf, in_use: File) -> Result<Self> {
        let build = Build::at(&top)?;
        Ok(Build { in_use: Some(in_use), top, ..build })
    }

    /// What tells it from any other, for what is kept of it. At a user's path, modules can change while the server does not.
    pub fn fingerprint(&self) -> Result<String> {
        let folders = ["--pkglibdir", "--sharedir"].into_iter().filter(|_| self.in_use.is_none());
        let modules =
            folders.flat_map(|option| self.pg_config(option)).map(|it| disk::outline(Path::new(&it)));
        Ok(format!(
            "{} {} {}",
            self.info.path.display(),
            self.info.sha256,
            modules.collect::<Result<String>>()?
        ))
    }

    /// Where an empty cluster of it may be kept. None for an installation of the user's.
    pub fn initdb_cache(&self) -> Option<PathBuf> {
        self.in_use.as_ref().map(|_| self.top.join(INITDB_CACHE))
    }

    /// Those that its servers must be able to reach.
    pub fn folders(&self) -> Vec<PathBuf> {
        [self.top.clone()].into_iter().chain(self.base.iter().flat_map(|base| base.folders())).collect()
    }

    /// The name of the server's program in one of its layouts. All are equally long.
    pub fn server_in_layout(layout: usize) -> String {
        format!("postgres.{layout:03}")
    }

    pub fn bin(&self) -> &Path {
        &self.bin
    }

    pub fn pg_config(&self, option: &str) -> Result<String> {
        output(&self.bin.join("pg_config"), option).map_err(|reason| {
            bad_input!("an extension needs the build's pg_config, which does not run: {reason}")
        })
    }

    /// One of the build's programs, in an environment that cannot steer it to another server or
    /// give it another locale.
    pub fn command(&self, program: &str) -> Command {
        // An absolute path stays as it is.
        let mut command = Command::new(self.bin.join(program));
        let inherited = std::env::vars_os().filter(|(name, _)| {
            let name = name.to_string_lossy();
            !["PG", "LC_", "LANG"].iter().any(|prefix| name.starts_with(prefix))
        });
        command.env_clear().envs(inherited).env("LC_ALL", "C").env("TZ", "UTC").stdin(Stdio::null());
        command
    }

    /// A shell command that finds the build's programs before any others.
    pub fn shell(&self, text: &str) -> Result<Command> {
        let usual = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([self.bin.clone()].into_iter().chain(std::env::split_paths(&usual)))?;
        let mut shell = self.command("/bin/sh");
        shell.args(["-c", text]).env("PATH", path);
        Ok(shell)
    }

    /// Whether its psql and pgbench will do for every side.
    pub fn can_serve_as_tools(&self) -> bool {
        self.version.pgbench_survives_conflicts()
            && ["psql", "pgbench"].iter().all(|tool| self.bin.join(tool).is_file())
    }

    /// The settings this build knows, except those meant for developers.
    pub fn setting_names(&self) -> Vec<String> {
        let listing = output(&self.bin.join("postgres"), "--describe-config").unwrap_or_default();
        let names = listing.lines().filter_map(|line| line.split('\t').next());
        names.map(str::to_ascii_lowercase).collect()
    }
}

fn output(program: &Path, option: &str) -> Result<String, String> {
    output_of(Command::new(program).arg(option).env("LC_ALL", "C").stdin(Stdio::null()))
}
