//! Runs initdb, and keeps what it made beside the build, since a copy takes a tenth of the time.

use super::{Build, Log, ServerEnv};
use crate::bad_input;
use crate::experiment::SUPERUSER;
use crate::host::account::Account;
use crate::host::copy;
use crate::host::machine::Machine;
use crate::host::{disk, interrupt};
use anyhow::{Result, anyhow};
use nix::sys::signal::Signal;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// Makes the data directory `data`. The user's `arguments` come after ours, so they may choose another locale.
/// The superuser has no password yet, so nobody gets in over TCP.
pub fn make(data: &Path, build: &Build, arguments: &[String], env: &ServerEnv) -> Result<()> {
    let Some(cache) = build.initdb_cache().filter(|_| arguments.is_empty()) else {
        return run(data, build, arguments, env);
    };
    let name = cache_key(build)?;
    let copy = || {
        let lock = File::open(&cache)?;
        lock.lock_shared()?;
        copy::tree(&cache.join(&name), data, None, None, env.account())
    };
    if copy().is_err() {
        interrupt::check()?;
        data.exists().then(|| fs::remove_dir_all(data)).transpose()?;
        run(data, build, arguments, env)?;
        // The builds' folder may be full, or someone else's.
        let _ = keep(data, &cache, &name);
    }
    Ok(())
}

/// initdb looks at what the machine allows, and lists its locales.
fn cache_key(build: &Build) -> Result<String> {
    let locales = disk::outline(Path::new("/usr/lib/locale"))?;
    let facts = (env!("CARGO_PKG_VERSION"), build.fingerprint()?, Machine::describe()?.id, locales);
    Ok(disk::sha256(&serde_json::to_vec(&facts)?[..])?)
}

/// In place of any other.
fn keep(data: &Path, cache: &Path, name: &str) -> Result<()> {
    fs::create_dir_all(cache)?;
    let lock = File::open(cache)?;
    lock.lock()?;
    fs::read_dir(cache)?.try_for_each(|entry| fs::remove_dir_all(entry?.path()))?;
    let unfinished = cache.join("unfinished");
    copy::tree(data, &unfinished, None, None, &Account::Ours)?;
    Ok(fs::rename(unfinished, cache.join(name))?)
}

fn run(data: &Path, build: &Build, arguments: &[String], env: &ServerEnv) -> Result<()> {
    DirBuilder::new().mode(0o700).create(data)?;
    env.account().give(data)?;
    let mut command = build.command("initdb");
    command.args(["--locale=C", "--encoding=UTF8"]);
    command.args(build.version.initdb_can_skip_its_sync().then_some("-N")).args(arguments);
    command.args(["-U", SUPERUSER, "-A", "trust", "-D"]).arg(data).current_dir("/");
    let log = Log::of(&mut command, env)?;
    if env.launcher.spawn(command, Signal::SIGKILL)?.succeeds()? {
        return Ok(());
    }
    let reason = log.tail(6, |line| !line.contains("--help") && !line.contains("removing "));
    let message = format!("initdb of PostgreSQL {} failed:{reason}", build.info.version);
    Err(if arguments.is_empty() { anyhow!(message) } else { bad_input!("{message}") })
}
