//! Real servers for the tests to aim at, standing in for those that someone else runs.

use crate::sandbox::{Done, Sandbox, shared_home};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pgversus::builds::{Cache, obtain_tools};
use pgversus::experiment::DATABASE;
use pgversus::host::home::Home;
use pgversus::server::{Cluster, Config, Server, ServerEnv};
use pgversus::wire::{Address, Connection};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub const ROLE: &str = "bench@srv";
pub const OWNED_DATABASE: &str = "My-DB";
/// No message has a reason to hold `hunter`.
pub const PASSWORD: &str = r"hunter$@:/#%'\ éhunter";

pub fn with_server(work: impl FnOnce(&Server)) {
    with_config(Config::for_clients(1), work);
}

pub fn with_config(config: Config, work: impl FnOnce(&Server)) {
    with_version("18", config, work);
}

pub fn with_version(version: &str, config: Config, work: impl FnOnce(&Server)) {
    let builds = Cache::open(&Home::at(&shared_home())).unwrap().obtain(&[version.parse().unwrap()]).unwrap();
    let sandbox = Sandbox::without_builds();
    let env = ServerEnv::open(
        &Home::at(&sandbox.home()),
        std::slice::from_ref(&builds[0].info.path),
        &[],
        false,
        obtain_tools,
    )
    .unwrap();
    let cluster = Cluster::create(&env, &builds[0], &[], &Default::default()).unwrap();
    let server = Server::start(&cluster, &builds[0], &config.with([("fsync", "off")])).unwrap();
    server.administer("postgres").unwrap().query(&format!("CREATE DATABASE {DATABASE}")).unwrap();
    work(&server);
}

/// Runs `pgversus bench` and pgbench alike: in the sandbox, aimed at the server by the environment.
pub struct Rivals<'a> {
    pub server: &'a Server<'a>,
    pub sandbox: Sandbox,
}

impl<'a> Rivals<'a> {
    pub fn new(server: &'a Server<'a>) -> Self {
        Rivals { server, sandbox: Sandbox::without_builds() }
    }

    pub fn our_command(&self, flags: &str) -> std::process::Command {
        let mut command = self.sandbox.command(&format!("bench {flags}"));
        command.envs(self.server.load_environment());
        command
    }

    pub fn ours(&self, flags: &str) -> Done {
        self.our_command(flags).output().unwrap().into()
    }

    pub fn pgbench(&self, flags: &str) -> Done {
        let mut command = self.server.client_command("pgbench");
        command.args(shlex::split(flags).unwrap()).current_dir(self.sandbox.path(""));
        command.output().unwrap().into()
    }

    pub fn column(&self, sql: &str) -> Vec<String> {
        column(&mut self.server.administer(DATABASE).unwrap(), sql)
    }
}

#[track_caller]
pub fn column(session: &mut Connection, sql: &str) -> Vec<String> {
    session.query(sql).unwrap().iter().map(|row| row.optional(0).unwrap().unwrap_or_default()).collect()
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if condition() {
            return;
        }
        assert!(start.elapsed() < Duration::from_secs(600), "gave up waiting until {what}");
        // Asking may start a process, which must not take the CPUs from what we wait for.
        std::thread::sleep(
            (asked.elapsed() * 4).clamp(Duration::from_millis(20), Duration::from_millis(150)),
        );
    }
}

/// A server on loopback, with a role that merely owns a database, and that role's own tables in it.
pub struct Landlord<'a> {
    pub server: &'a Server<'a>,
    pub port: u16,
}

const BELONGINGS: &str = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_'
    UNION ALL SELECT concat_ws(' ', oid::regclass, relfilenode, reltuples) FROM pg_class WHERE oid >= 16384 AND relkind <> 't'
    UNION ALL SELECT a::text FROM pgbench_accounts a UNION ALL SELECT o::text FROM orders o
    UNION ALL SELECT setconfig::text FROM pg_db_role_setting UNION ALL SELECT pg_postmaster_start_time()::text ORDER BY 1";

pub fn with_landlord(work: impl FnOnce(&Landlord)) {
    let mut config = Config::for_clients(1).with([("autovacuum", "off"), ("max_connections", "40")]);
    config.tcp = true;
    with_config(config, |server| {
        let Address::Tcp(address) = server.target(DATABASE).address().clone() else { panic!("not on TCP") };
        let mut admin = server.administer(DATABASE).unwrap();
        admin.query(&format!("CREATE ROLE \"{ROLE}\" LOGIN PASSWORD $p${PASSWORD}$p$")).unwrap();
        admin.query(&format!("CREATE DATABASE \"{OWNED_DATABASE}\" OWNER \"{ROLE}\"")).unwrap();
        let landlord = Landlord { server, port: address.port() };
        landlord.column(&format!(
            "SET ROLE \"{ROLE}\"; CREATE TABLE pgbench_accounts AS SELECT 1 AS aid, 42 AS abalance;
             CREATE TABLE orders AS SELECT generate_series(1, 100) AS id"
        ));
        drop(admin);
        landlord.admit("host all all 127.0.0.1/32 scram-sha-256");
        work(&landlord);
    });
}

impl Landlord<'_> {
    #[track_caller]
    pub fn column(&self, sql: &str) -> Vec<String> {
        column(&mut self.server.administer(OWNED_DATABASE).unwrap(), sql)
    }

    /// What must be the same after we have been there.
    pub fn belongings(&self) -> Vec<String> {
        self.column(BELONGINGS)
    }

    pub fn data_file(&self, name: &str) -> PathBuf {
        PathBuf::from(&self.column("SHOW data_directory")[0]).join(name)
    }

    /// Replaces the rules for TCP, and returns once they and any other changes are in effect.
    pub fn admit(&self, rules: &str) {
        std::fs::write(&self.column("SHOW hba_file")[0], format!("local all all trust\n{rules}\n")).unwrap();
        let loaded = || self.column("SELECT pg_conf_load_time()");
        let before = loaded();
        self.column("SELECT pg_reload_conf()");
        wait_until("the server has reloaded", || loaded() != before);
    }

    /// With the password, for the server or for a pooler in front of it.
    pub fn uri_on(&self, port: u16) -> String {
        let [role, password] = [ROLE, PASSWORD].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
        format!("postgres://{role}:{password}@127.0.0.1:{port}/{OWNED_DATABASE}")
    }

    pub fn uri(&self) -> String {
        self.uri_on(self.port)
    }

    /// The role's statements that are running now and hold `words`.
    pub fn running(&self, words: &str) -> usize {
        let sql = format!(
            "SELECT pid FROM pg_stat_activity WHERE usename = '{ROLE}' AND state = 'active' AND query ~ '{words}'"
        );
        self.column(&sql).len()
    }
}
