//! Recovers the copy of a backup, and takes out of its catalogs all that could reach the real servers or lock us out.
//!
//! That begins in single-user mode, which needs no login and starts no worker, no login trigger and no setting of a role.

use super::control::ControlData;
use crate::data::restore::drop_user_mappings;
use crate::experiment::SUPERUSER;
use crate::experiment::dump::{DumpContents, DumpedSetting};
use crate::script::way_out;
use crate::server::{Build, Cluster, Log, Server};
use crate::wire::Connection;
use crate::{bad_input, words};
use anyhow::Result;
use nix::sys::signal::Signal;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use std::fs::{self, File};

const BOOTSTRAP_SUPERUSER: u32 = 10;

/// What the shared catalogs held.
pub struct SharedCatalogs {
    /// Each a kind, and three values.
    rows: Vec<[String; 4]>,
}

/// Runs one statement for each line.
fn run_alone(cluster: &Cluster, build: &Build, control: &ControlData, statements: &[String]) -> Result<()> {
    let input = cluster.env.private_file("statements", &(statements.join("\n") + "\n"))?;
    let mut command = build.command("postgres");
    command.args(["--single", "-F", "-D"]).arg(cluster.folder()).current_dir("/").stdin(File::open(input)?);
    let settings = control.settings().chain([("exit_on_error", "on"), ("log_min_error_statement", "panic")]);
    command.args(settings.map(|(name, value)| format!("--{name}={value}"))).arg("template0");
    let log = Log::of(&mut command, cluster.env)?;
    if cluster.env.launcher.spawn(command, Signal::SIGKILL)?.succeeds()? {
        return Ok(());
    }
    crate::host::interrupt::check()?;
    let reason = log.tail(6, |line| !line.contains("LOG:  "));
    let hint = match reason.contains("locale") {
        true => {
            "install that locale (`locale -a` lists those here, and `locale-gen` or `localedef` makes one)"
        }
        false => "it must be whole, with its WAL, and from a build with the same architecture and block size",
    };
    Err(bad_input!("PostgreSQL {} cannot recover the backup:{reason}\nhint: {hint}", build.info.version))
}

impl SharedCatalogs {
    pub fn recover_and_read(cluster: &Cluster, build: &Build, control: &ControlData) -> Result<Self> {
        let path = cluster.folder().join("pgversus.csv");
        let sql = format!(
            "COPY (SELECT 'database', datname::text, oid::text, '' FROM pg_database WHERE datallowconn \
             UNION ALL SELECT 'role', rolname::text, oid::text, '' FROM pg_authid \
             UNION ALL SELECT 'setting', coalesce(rolname::text, ''), coalesce(datname::text, ''), unnest(setconfig) FROM pg_db_role_setting \
             LEFT JOIN pg_authid a ON a.oid = setrole LEFT JOIN pg_database d ON d.oid = setdatabase) TO {} CSV",
            escape_literal(&path.to_string_lossy())
        );
        run_alone(cluster, build, control, &[sql])?;
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(&path)?;
        let row = |record: csv::ByteRecord| {
            [0, 1, 2, 3].map(|at| String::from_utf8_lossy(record.get(at).unwrap_or_default()).into_owned())
        };
        let rows = reader.byte_records().map(|record| record.map(row)).collect::<Result<_, _>>()?;
        fs::remove_file(path)?;
        Ok(SharedCatalogs { rows })
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &[String; 4]> {
        self.rows.iter().filter(move |row| row[0] == kind)
    }

    pub fn databases(&self) -> Vec<&str> {
        self.of_kind("database").map(|row| row[1].as_str()).collect()
    }

    /// The one that is `named`, or else the only one of the user's own.
    pub fn choose_database(&self, named: Option<&str>) -> Result<String> {
        let all = self.databases();
        let own =
            Vec::from_iter(all.iter().copied().filter(|name| !["postgres", "template1"].contains(name)));
        match (named, &own[..]) {
            (Some(name), _) if all.contains(&name) => Ok(name.to_owned()),
            (None, []) => Ok("postgres".to_owned()),
            (None, [only]) => Ok((*only).to_owned()),
            _ => Err(bad_input!(
                "the backup holds the databases {}\nhint: choose one with --database",
                words::printable(&words::list(&all, "and"))
            )),
        }
    }

    /// Its roles, and the settings that hold in `database`.
    pub fn contents(&self, database: &str) -> DumpContents {
        let mut contents = DumpContents::default();
        contents.roles.named =
            self.of_kind("role").map(|row| row[1].clone()).filter(|it| !it.starts_with("pg_")).collect();
        contents.roles.defined = contents.roles.named.clone();
        for [_, role, own, setting] in
            self.of_kind("setting").filter(|row| row[2].is_empty() || row[2] == database)
        {
            let [role, own] = [role, own].map(|name| Some(name.clone()).filter(|name| !name.is_empty()));
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            contents.roles.settings.push(DumpedSetting::new(
                role,
                own,
                name.to_ascii_lowercase(),
                value.to_owned(),
            ));
        }
        contents
    }

    /// Afterwards our superuser is the cluster's first, as pg_upgrade demands. One of another name keeps its powers.
    pub fn disarm(&self, cluster: &Cluster, build: &Build, control: &ControlData) -> Result<()> {
        let mut statements = vec![
            "DELETE FROM pg_db_role_setting".to_owned(),
            "UPDATE pg_authid SET rolpassword = NULL".to_owned(),
        ];
        let first = self.of_kind("role").find(|row| row[2] == BOOTSTRAP_SUPERUSER.to_string());
        if let Some([_, name, ..]) = first.filter(|row| row[1] != SUPERUSER) {
            statements.extend([
                format!(
                    "UPDATE pg_authid SET rolname = '{SUPERUSER}_of_the_backup' WHERE rolname = '{SUPERUSER}'"
                ),
                format!("UPDATE pg_authid SET rolname = '{SUPERUSER}' WHERE oid = {BOOTSTRAP_SUPERUSER}"),
                format!("CREATE ROLE {} SUPERUSER", escape_identifier(name).replace('\n', " ")),
            ]);
        }
        statements.push(format!("ALTER ROLE {SUPERUSER} SUPERUSER LOGIN"));
        if !self.databases().contains(&"postgres") {
            statements.extend(
                ["DROP DATABASE IF EXISTS postgres", "CREATE DATABASE postgres TEMPLATE template0"]
                    .map(String::from),
            );
        }
        // DROP SUBSCRIPTION would connect to the publisher, and drop the real subscriber's slot.
        if build.version.has_publications() {
            statements.push("DELETE FROM pg_shdepend WHERE classid = 'pg_subscription'::regclass".to_owned());
            statements.push("DELETE FROM pg_subscription".to_owned());
        }
        statements.extend(
            build
                .version
                .has_login_triggers()
                .then(|| "UPDATE pg_database SET dathasloginevt = false".to_owned()),
        );
        run_alone(cluster, build, control, &statements)
    }
}

/// The same for each database's own catalogs. Returns how many prepared transactions it rolled back.
pub fn disarm_database(server: &Server, database: &str) -> Result<usize> {
    let (mut admin, version) = (server.administer(database)?, server.build.version);
    // So that no event trigger fires.
    admin.query("SET session_replication_role = replica")?;
    let prepared =
        admin.query("SELECT gid FROM pg_catalog.pg_prepared_xacts WHERE database = current_database()")?;
    for row in &prepared {
        admin.query(&format!("ROLLBACK PREPARED {}", escape_literal(&row.get::<String>(0)?)))?;
    }
    drop_user_mappings(&mut admin)?;
    if version.has_publications() {
        admin.query("DELETE FROM pg_catalog.pg_subscription_rel")?;
    }
    if version.has_login_triggers() {
        admin.query("UPDATE pg_catalog.pg_event_trigger SET evtenabled = 'D' WHERE evtevent = 'login'")?;
    }
    Ok(prepared.len())
}

/// Adds what only the database itself can tell.
pub fn add_contents(admin: &mut Connection, contents: &mut DumpContents) -> Result<()> {
    for row in admin.query("SELECT extname FROM pg_catalog.pg_extension")? {
        contents.extensions.push(row.get(0)?);
    }
    let definitions = admin.query(
        "SELECT 'CREATE EXTENSION ' || quote_ident(extname) FROM pg_catalog.pg_extension
         UNION ALL SELECT 'CREATE SERVER s' FROM pg_catalog.pg_foreign_server
         UNION ALL SELECT 'CREATE FUNCTION f() LANGUAGE ' || quote_ident(lanname) || ' AS ' || quote_literal(coalesce(prosrc, ''))
         FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
         WHERE p.oid >= 16384 AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_depend WHERE objid = p.oid AND deptype = 'e')",
    )?;
    contents.way_out = definitions.iter().find_map(|row| way_out(&row.get::<String>(0).ok()?));
    Ok(())
}
