//! A running server. Dropping it stops the server at once.

use super::config::READ_ONLY;
use super::log::Log;
use super::{Build, Cluster, Config, ServerEnv};
use crate::experiment::{DATABASE, SUPERUSER};
use crate::host::account::Account;
use crate::host::child::{self, Child};
use crate::wire::{self, Address, Connection, Target};
use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

/// Generous, because allocating or writing out large shared buffers takes its time.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
#[error("the server did not start:{reason}")]
pub struct StartFailure {
    /// Lines of the server's log.
    pub reason: String,
}

pub struct Server<'a> {
    // First, so that the process is gone before its log.
    postmaster: Child,
    pub log: Log,
    pub env: &'a ServerEnv,
    pub build: &'a Build,
    port: u16,
    tcp: bool,
    read_only: bool,
    pub chosen_role: Option<String>,
    files: [PathBuf; 2],
}

impl<'a> Server<'a> {
    /// Returns once the server takes connections. The cluster must outlive the server.
    pub fn start(cluster: &Cluster<'a>, build: &'a Build, config: &Config) -> Result<Self> {
        let env = cluster.env;
        if build.version.stalls_after_a_quick_restart()
            && let Ok(stopped) =
                fs::metadata(cluster.folder().join("pg_stat/global.stat")).and_then(|file| file.modified())
        {
            std::thread::sleep(
                Duration::from_millis(550).saturating_sub(stopped.elapsed().unwrap_or_default()),
            );
        }
        let files = ["conf", "hba"].map(|kind| env.scratch.new_path(kind));
        env.scratch.write(&files[0], &config.file(cluster.folder()))?;
        env.scratch.write(&files[1], &config.access_rules())?;
        let port = if config.tcp { free_port()? } else { socket_number() };

        // On the command line, nothing that a setup file does with ALTER SYSTEM can override these.
        let fixed = [
            format!("config_file={}", files[0].display()),
            format!("hba_file={}", files[1].display()),
            format!("data_directory={}", cluster.folder().display()),
            format!("{}={}", build.version.socket_folder_setting(), env.scratch.sockets().display()),
            format!("listen_addresses={}", if config.tcp { "127.0.0.1" } else { "" }),
            format!("port={port}"),
            "unix_socket_permissions=0700".to_owned(),
        ];
        let mut command =
            build.command(&config.layout.map_or("postgres".to_owned(), Build::server_in_layout));
        command.arg("-D").arg(cluster.folder()).current_dir("/");
        command.args(fixed.iter().flat_map(|setting| ["-c", setting]));
        // A crash must end the measurement, not hide in it.
        if build.version.has_restart_after_crash() && !config.settings.contains_key("restart_after_crash") {
            command.args(["-c", "restart_after_crash=off"]);
        }
        if let Some(cpus) = &config.cpus {
            cpus.confine_command(&mut command)?;
        }
        if let Some(clock) = &config.clock {
            super::clock::impose(clock, &mut command).context("cannot give the server its side's clock")?;
        }
        let log = Log::of(&mut command, env)?;
        let mut server = Server {
            // SIGQUIT, unlike SIGKILL, makes the postmaster end its own children too.
            postmaster: env.launcher.spawn(command, Signal::SIGQUIT)?,
            log,
            env,
            build,
            port,
            tcp: config.tcp,
            read_only: config.read_only || cluster.is_borrowed(),
            chosen_role: config.role.clone(),
            files,
        };
        server.wait_until_ready()?;
        Ok(server)
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        let start = Instant::now();
        loop {
            match self.socket_target("postgres").connect() {
                Ok(_) => return Ok(()),
                // Such as a library for sessions that cannot be loaded.
                Err(wire::Error::Server(error)) if !error.is_still_starting() => {
                    bail!(StartFailure { reason: format!("\n  {error}") });
                }
                Err(_) if self.postmaster.exit_status()?.is_some() || start.elapsed() > PATIENCE => {
                    bail!(StartFailure { reason: self.trouble() });
                }
                Err(_) => child::pause_since(start),
            }
        }
    }

    pub fn pid(&self) -> Pid {
        self.postmaster.pid()
    }

    pub fn account(&self) -> &Account {
        self.env.launcher.account()
    }

    /// Whom the workload runs as.
    pub fn role(&self) -> &str {
        self.chosen_role.as_deref().unwrap_or(SUPERUSER)
    }

    /// Where the workload's clients connect, and as whom.
    pub fn target(&self, database: &str) -> Target {
        let mut target = match self.tcp {
            true => self.target_at(Address::Tcp((Ipv4Addr::LOCALHOST, self.port).into()), database),
            false => self.socket_target(database),
        };
        self.role().clone_into(&mut target.user);
        target.settings.extend(self.read_only.then(|| (READ_ONLY.into(), "on".into())));
        target
    }

    /// One of the build's client programs, aimed at the workload's database as the superuser. The address is in the
    /// environment, so that psql's `\connect` and the programs it starts stay on this server.
    pub fn client_command(&self, program: &str) -> Command {
        self.aim(self.build.command(program))
    }

    pub fn aim(&self, mut command: Command) -> Command {
        command
            .env("PGHOST", self.env.scratch.sockets())
            .env("PGPORT", self.port.to_string())
            .env("PGUSER", SUPERUSER)
            .env("PGDATABASE", DATABASE)
            .env("PGCLIENTENCODING", "UTF8");
        command
    }

    /// What aims a libpq program at the way in that the workload's clients take.
    pub fn load_environment(&self) -> Vec<(&'static str, String)> {
        let host =
            if self.tcp { "127.0.0.1".to_owned() } else { self.env.scratch.sockets().display().to_string() };
        let values = [
            host,
            self.port.to_string(),
            self.role().into(),
            DATABASE.into(),
            self.env.password.expose().into(),
        ];
        ["PGHOST", "PGPORT", "PGUSER", "PGDATABASE", "PGPASSWORD"].into_iter().zip(values).collect()
    }

    /// A session for our own work, which the settings under test must not cut short.
    pub fn administer(&self, database: &str) -> Result<Connection> {
        self.administering(database).connect().context("cannot connect to the server")
    }

    /// Where such sessions connect.
    pub fn administering(&self, database: &str) -> Target {
        let mut target = self.socket_target(database);
        let timeouts = self.build.version.timeout_settings().iter().map(|name| (*name, "0"));
        let settings = timeouts.chain([(READ_ONLY, "off")]);
        target.settings = settings.map(|(name, value)| (name.into(), value.into())).collect();
        target
    }

    /// For the superuser.
    pub fn socket_target(&self, database: &str) -> Target {
        self.target_at(
            Address::Socket(self.env.scratch.sockets().join(format!(".s.PGSQL.{}", self.port))),
            database,
        )
    }

    fn target_at(&self, address: Address, database: &str) -> Target {
        Target::plain(address, SUPERUSER, database, self.env.password.clone())
    }

    /// The server's own account of its death, or None if it still runs after `wait`.
    pub fn cause_of_death(&mut self, wait: Duration) -> Option<String> {
        let status = self.postmaster.wait_for(wait).ok()??;
        Some(format!("the server died ({status}){}", self.trouble()))
    }

    /// Shuts down cleanly, so that the cluster can be copied or started again.
    pub fn stop(mut self) -> Result<()> {
        self.postmaster.signal(Signal::SIGINT);
        match self.postmaster.wait_for(PATIENCE)? {
            Some(status) if status.success() => Ok(()),
            _ => bail!("the server did not shut down cleanly:{}", self.trouble()),
        }
    }

    /// The end of the log, without the lines of every start and stop.
    fn trouble(&self) -> String {
        const ROUTINE: [&str; 9] = [
            "starting PostgreSQL",
            "listening on",
            "database system",
            "autovacuum launcher",
            "MultiXact member wraparound",
            "terminating any other",
            "terminating connection",
            "shutting down",
            "contains errors",
        ];
        self.log.tail(6, |line| !ROUTINE.iter().any(|phrase| line.contains(phrase)))
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        for file in &self.files {
            let _ = fs::remove_file(file);
        }
    }
}

fn free_port() -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("no free port on loopback")?;
    Ok(listener.local_addr()?.port())
}

/// Without TCP, the port only names the socket. The numbers all have five digits.
fn socket_number() -> u16 {
    static STARTS: AtomicU16 = AtomicU16::new(0);
    10_000 + STARTS.fetch_add(1, Ordering::Relaxed) % 32_768
}
