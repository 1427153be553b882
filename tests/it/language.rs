//! The driver against a real pgbench: with one seed, both must leave the same rows.

use crate::sandbox::shared_home;
use pgversus::builds::Cache;
use pgversus::driver::{Clients, Extent, Program, Threads};
use pgversus::experiment::{Protocol, ScriptSource, Workload};
use pgversus::host::home::Home;
use pgversus::server::{Cluster, Config, DATABASE, Server, Yard};
use std::sync::Arc;

const SEED: u64 = 5432;
const TRANSACTIONS: u64 = 40;

pub fn with_server(work: impl FnOnce(&Server)) {
    let home = Home::at(&shared_home());
    let builds = Cache::open(&home).unwrap().obtain(&["18".parse().unwrap()]).unwrap();
    let yard = Yard::open(&home, &builds).unwrap();
    let cluster = Cluster::create(&yard, &builds[0], &[]).unwrap();
    let server =
        Server::start(&cluster, &builds[0], &Config::for_clients(1).with([("fsync", "off")])).unwrap();
    server.administer("postgres").unwrap().query(&format!("CREATE DATABASE {DATABASE}")).unwrap();
    work(&server);
}

/// Runs the scripts, each with its weight.
fn run_ours(server: &Server, scripts: &[(&str, u32)], protocol: Protocol) -> anyhow::Result<()> {
    let source = |(text, weight): &(&str, u32)| ScriptSource {
        name: "test.sql".into(),
        builtin: false,
        text: (*text).into(),
        weight: Some(*weight),
    };
    let workload = Workload { name: "test".into(), scripts: scripts.iter().map(source).collect(), protocol };
    let program = Arc::new(Program::compile(&workload, protocol, 1, &[("given".into(), "07".into())], true)?);
    let mut clients = Clients::new(vec![server.target(DATABASE).connect()?], &program, 1, SEED)?;
    let threads = Threads::start(1)?;
    threads.run(&mut clients, Extent::Operations(TRANSACTIONS)).map(drop)
}

fn pgbench_succeeds(server: &Server, scripts: &[(&str, u32)], protocol: Protocol) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let mut command = server.client_command("pgbench");
    command.args([
        "-n",
        "-Dgiven=07",
        &format!("-M{protocol}"),
        &format!("-t{TRANSACTIONS}"),
        &format!("--random-seed={SEED}"),
    ]);
    for (index, (text, weight)) in scripts.iter().enumerate() {
        let path = folder.path().join(index.to_string());
        std::fs::write(&path, text).unwrap();
        command.arg(format!("-f{}@{weight}", path.display()));
    }
    command.output().unwrap().status.success()
}

#[track_caller]
fn assert_same_rows(server: &Server, scripts: &[(&str, u32)], protocol: Protocol) {
    let mut session = server.administer(DATABASE).unwrap();
    let mut rows_after = |run: &dyn Fn()| {
        session.query("DROP TABLE IF EXISTS log; CREATE TABLE log (entry text, at serial)").unwrap();
        run();
        let rows = session.query("SELECT entry FROM log ORDER BY at").unwrap();
        Vec::from_iter(rows.iter().map(|row| row.optional::<String>(0).unwrap()))
    };
    let theirs = rows_after(&|| assert!(pgbench_succeeds(server, scripts, protocol)));
    let ours = rows_after(&|| run_ours(server, scripts, protocol).unwrap());
    assert!(!ours.is_empty());
    assert_eq!(ours, theirs, "{protocol}");
}

const DRAWS: &str = r"
\set a random(1, 1000000) + random_gaussian(1, 1000, 2.5) * random_exponential(1, 50, 3)
\set b hash(:a) # hash_fnv1a(:a, 7) # permute(random_zipfian(1, 1000, 1.2), 1000)
\set c sqrt(:a) / pi() + :client_id + :scale + :given
INSERT INTO log VALUES (concat_ws(' ', (:a)::text, (:b)::text, (:c)::text, (:default_seed)::text));
";

const BRANCHES: &str = r"
\set n random(1, 6)
\if :n = 1
  \sleep 100 us
  INSERT INTO log VALUES ('one');
\elif :n < 4
  \if :n = 2
    SELECT :n::int * 10 AS tens, NULL AS nothing \gset got_
  \else
    SELECT g AS tens FROM generate_series(1, 3) g \aset got_
  \endif
  INSERT INTO log VALUES ((:got_tens)::text);
\elif random(0, 1)
  \setshell echoed echo :n
  INSERT INTO log VALUES ((:echoed)::text);
\else
  BEGIN;
  INSERT INTO log VALUES ('rolled back');
  DO $$ BEGIN RAISE serialization_failure; END $$;
  COMMIT;
\endif
";

const PIPELINE: &str = r"
\set n random(0, 2)
\startpipeline
INSERT INTO log VALUES ('first ' || :n);
\syncpipeline
\if :n = 0
  DO $$ BEGIN RAISE deadlock_detected; END $$;
\endif
INSERT INTO log VALUES ('second ' || length(repeat('x', 100000 * :n)));
SELECT repeat('y', 300000);
\endpipeline
";

#[test]
fn scripts_leave_the_same_rows_as_with_pgbench() {
    with_server(|server| {
        for protocol in [Protocol::Simple, Protocol::Extended, Protocol::Prepared] {
            assert_same_rows(server, &[(DRAWS, 1), (BRANCHES, 3)], protocol);
        }
        for protocol in [Protocol::Extended, Protocol::Prepared] {
            assert_same_rows(server, &[(PIPELINE, 1)], protocol);
        }
        let larger_than_the_socket_buffer =
            format!("INSERT INTO log VALUES (md5('{}'))", "z".repeat(1 << 20));
        assert_same_rows(server, &[(&larger_than_the_socket_buffer, 1)], Protocol::Simple);
    });
}

#[test]
fn what_aborts_pgbench_aborts_us_with_its_line() {
    with_server(|server| {
        for (script, message) in [
            ("SELECT 1;\n\\set x 1 / 0", "test.sql:2: "),
            ("\\set x :undefined", "test.sql:1: "),
            ("SELECT 1 AS a WHERE false \\gset", "exactly one row"),
            ("SELECT 1 \\gset", "?column?"),
            ("\\startpipeline\nSELECT 1;", "inside a pipeline"),
            ("\\endpipeline", "no pipeline is open"),
            ("COPY (SELECT 1) TO STDOUT", "COPY"),
            ("\\shell false", "failed"),
        ] {
            assert!(!pgbench_succeeds(server, &[(script, 1)], Protocol::Extended), "{script}");
            let error = run_ours(server, &[(script, 1)], Protocol::Extended).unwrap_err().to_string();
            assert!(error.contains(message), "{script}: {error}");
        }
    });
}
