//! From a real server's log and statistics to a folder of queries, and from there to a report on the whole workload.

use crate::fixture::{Rivals, column, wait_until, with_version};
use crate::sandbox::{Sandbox, number};
use pgversus::experiment::DATABASE;
use pgversus::server::Config;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;

const PREFIXES: [&str; 8] = [
    "%m [%p] ",
    "%m [%p] %q%u@%d ",
    "%t:%r:%u@%d:[%p]:",
    "%m:%r:%u@%d:[%p]:%l:%e:%s:%v:%x:%c:%q%a:",
    "%m [%p]: [%l-1] db=%d,user=%u ",
    "%t-%c-",
    "%t [%p]: [%l-1] user=%u,db=%d,app=%a,client=%h ",
    "%m|%u|%d|%c|",
];

fn watched() -> Config {
    Config::for_clients(1).with([("shared_preload_libraries", "pg_stat_statements"), ("autovacuum", "off")])
}

/// By the statement's fingerprint, without the casts that tell a constant from a client's parameter.
fn calls_in(sandbox: &Sandbox, folder: &str, captured: &Value) -> BTreeMap<u64, u64> {
    let mut calls = BTreeMap::new();
    for query in captured["queries"].as_array().unwrap() {
        let sql = fs::read_to_string(sandbox.path(folder).join(query["file"].as_str().unwrap())).unwrap();
        for statement in
            pg_query::split_with_parser(&sql).unwrap().into_iter().filter(|it| it.contains("pgbench_"))
        {
            *calls.entry(fingerprint(&statement.replace("::int", ""))).or_default() +=
                query["calls"].as_u64().unwrap();
        }
    }
    calls
}

fn fingerprint(sql: &str) -> u64 {
    pg_query::fingerprint(sql, 0, 0).unwrap().value
}

#[test]
fn every_format_prefix_and_protocol_gives_the_calls_that_the_server_counted() {
    let logging = [("logging_collector", "on"), ("log_destination", "stderr,csvlog,jsonlog")];
    for version in ["16", "18"] {
        let mut config = watched().with(logging);
        config.settings.remove("log_line_prefix");
        with_version(version, config, |server| {
            let (rivals, mut admin) = (Rivals::new(server), server.administer(DATABASE).unwrap());
            let logs = column(&mut admin, "CREATE EXTENSION pg_stat_statements; SHOW data_directory")
                .remove(0)
                + "/log";
            rivals.pgbench("-i -I dtp").expect_code(0);
            admin.query("INSERT INTO pgbench_branches VALUES (1, 0)").unwrap();
            rivals.sandbox.write(
                "two.sql",
                "\\set a random(1, 9)\nSELECT 'it''s\n\t, $2 = ', bid\nFROM pgbench_branches WHERE bid > :a;",
            );
            for (turn, prefix) in PREFIXES.iter().enumerate() {
                let quoted = format!("'{prefix}'");
                for (name, value) in
                    [("log_line_prefix", &quoted), ("log_filename", &format!("'{turn}.log'"))]
                {
                    admin.query(&format!("ALTER SYSTEM SET {name} = {value}")).unwrap();
                }
                admin.query("SELECT pg_reload_conf(), pg_stat_statements_reset()").unwrap();
                let files = ["log", "csv", "json"].map(|ending| format!("{logs}/{turn}.{ending}"));
                wait_until("the log is rotated", || files.iter().all(|file| fs::exists(file).unwrap()));
                let [before, after] = ["-c log_statement=all ", "-c log_min_duration_statement=0 "];
                let options = [before, after, &format!("{before}{after}")][turn % 3].to_owned();
                for protocol in ["simple", "extended", "prepared"] {
                    let mut pgbench = server.client_command("pgbench");
                    pgbench.args(["-n", "-c3", "-t7", "-btpcb", "-bselect", "-ftwo.sql", "-M", protocol]);
                    assert!(
                        pgbench
                            .env("PGOPTIONS", &options)
                            .current_dir(rivals.sandbox.path(""))
                            .output()
                            .unwrap()
                            .status
                            .success()
                    );
                }
                let mut counted = BTreeMap::new();
                for row in admin
                    .query("SELECT query, calls FROM pg_stat_statements WHERE query ~ 'pgbench_'")
                    .unwrap()
                {
                    *counted.entry(fingerprint(&row.get::<String>(0).unwrap())).or_default() +=
                        row.get::<u64>(1).unwrap();
                }
                // pgbench's own look at its tables names them only in a constant.
                assert!(counted.len() >= 6, "{counted:?}");
                admin.query("DO $$BEGIN RAISE LOG 'the end'; END$$").unwrap();
                for file in &files {
                    wait_until("the log is written", || {
                        fs::read_to_string(file).unwrap().contains("the end")
                    });
                    let folder = file.rsplit('/').next().unwrap();
                    let captured = rivals
                        .sandbox
                        .run(&format!("capture {file} -o {folder} --json"))
                        .expect_code(0)
                        .json();
                    let mut calls = calls_in(&rivals.sandbox, folder, &captured);
                    calls.retain(|statement, calls| counted.contains_key(statement) || *calls != 3);
                    assert_eq!(calls, counted, "{version} {file} {prefix}");
                    let queries = captured["queries"].as_array().unwrap();
                    assert!(queries.iter().all(|query| query["drawn"] == false), "{captured}");
                    assert!(
                        queries.iter().any(|it| number(&it["statement_calls"]) == 5.0 * number(&it["calls"])),
                        "{captured}"
                    );
                    assert_eq!(captured["left_out"].get("unreadable_lines"), None);
                }
            }
        });
    }
}

const SHOP: &str = "
    CREATE TABLE customers (id int PRIMARY KEY, email text UNIQUE, town varchar(20));
    CREATE TABLE orders (id bigint, customer int REFERENCES customers, made date, PRIMARY KEY (id, made)) PARTITION BY RANGE (made);
    CREATE TABLE old PARTITION OF orders FOR VALUES FROM (MINVALUE) TO ('2025-01-01');
    CREATE TABLE new PARTITION OF orders DEFAULT;
    INSERT INTO customers SELECT n, n || '@example.invalid', 'town ' || n % 7 FROM generate_series(1, 500) n;
    INSERT INTO orders SELECT n, n % 500 + 1, date '2024-01-01' + n % 700 FROM generate_series(1, 5000) n;";

#[test]
fn a_servers_statistics_get_their_values_from_the_data() {
    let mut config = watched();
    config.tcp = true;
    with_version("18", config, |server| {
        let (sandbox, mut admin) = (Sandbox::new(), server.administer(DATABASE).unwrap());
        admin.query(&format!("{SHOP} CREATE EXTENSION pg_stat_statements")).unwrap();
        pgversus::server::role::admit(server, &mut admin).unwrap();
        for sql in [
            "SELECT pg_stat_statements_reset()",
            "SELECT o.id FROM orders o JOIN customers c ON c.id = customer WHERE lower(email) = 'a' AND town = 'b' LIMIT 5",
            "SELECT date_trunc('day', made), id FROM orders WHERE made BETWEEN date '2024-03-01' AND date '2024-04-14'",
            "SELECT 1 FROM customers WHERE id IN (1, 2, 3, 4, 5)",
            "INSERT INTO customers VALUES (501, 'someone@example.invalid', 'here')",
            "SELECT 1 FROM customers WHERE email LIKE '1%'",
        ] {
            admin.query(sql).unwrap();
        }
        let mut capture = sandbox.command("capture postgres:// -o queries");
        assert!(capture.envs(server.load_environment()).output().unwrap().status.success());
        sandbox.write(
            "queries/gone.sql",
            "-- calls: 1\n-- values: drawn\nSELECT pg_is_in_backup() FROM customers WHERE email ~ $1",
        );
        sandbox.write("shop.sql", SHOP);

        let report = sandbox
            .run("compare 14 18 --setup shop.sql --queries queries --rounds 1 --json")
            .expect_code(4)
            .json();
        let planned = Vec::from_iter(report["planned_only"].as_array().unwrap().iter().map(|it| {
            (it["reason"].as_str().unwrap().split(' ').nth(1).unwrap(), it["sides"][1]["broken"] == true)
        }));
        assert_eq!(planned.iter().filter(|it| it.0 == "decides").count(), 2, "{}", report["planned_only"]);
        assert_eq!((planned.len(), planned.last().unwrap().1), (3, true), "{}", report["planned_only"]);
        let lots = ["broken", "other_rows", "no_rows"].map(|lot| &report["queries"][lot]);
        assert_eq!((report["results"].as_array().unwrap().len(), lots), (4, [&json!([]); 3]), "{report}");
        let text = sandbox.run("report").stdout;
        assert!(text.contains("can be planned, save values"), "{text}");
        assert!(
            text.starts_with("\nThe part of the workload that was measured, 57.1 % of its calls,"),
            "{text}"
        );
        assert!(
            ["1 query is broken", "gone.sql is broken on 18", "new keys"].iter().all(|it| text.contains(it)),
            "{text}"
        );
    });
}

#[test]
fn a_frequent_query_that_loses_a_little_outranks_a_rare_one_that_loses_much() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("queries")).unwrap();
    let sleep = |calls, before, after| {
        format!(
            "-- calls: {calls}\nSELECT pg_sleep(CASE current_setting('work_mem') WHEN '4MB' THEN {before} ELSE {after} END)"
        )
    };
    sandbox.write("queries/a-rare.sql", sleep(1, 0.005, 0.05));
    sandbox.write("queries/frequent.sql", sleep(99, 0.02, 0.04));
    let total = &sandbox.compare("18 '18 work_mem=8MB' --queries queries --rounds 3")["total"][0];
    let order = Vec::from_iter(total["queries"].as_array().unwrap().iter().map(|it| &it["workload"]));
    assert_eq!(order, ["frequent.sql", "a-rare.sql"]);
    assert!((0.35..0.75).contains(&number(&total["ratio"])), "{total}");
}

#[test]
fn a_row_that_is_deleted_and_inserted_again_keeps_its_key() {
    let sandbox = Sandbox::new();
    sandbox
        .write("t.sql", "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 200)");
    sandbox.write("q.sql", "-- calls: 9\nDELETE FROM t WHERE id = $1;\nINSERT INTO t VALUES ($2);");
    sandbox.write("q.csv", "$1,$2\n101,101\n102,102\n103,103\n");
    let result = &sandbox.compare("18 --setup t.sql --queries q.sql --rounds 1")["results"][0];
    assert!(result["doubts"] == json!([]) && result["statements"][0]["rows"] != 0, "{result}");
}

#[test]
fn a_mix_commits_its_queries_with_new_keys() {
    let sandbox = Sandbox::new();
    let mut log = String::new();
    for id in 1..=30 {
        for sql in [
            "BEGIN".to_owned(),
            format!("INSERT INTO customers VALUES ({id}, '{id}@example.invalid', 'there')"),
            format!("INSERT INTO orders VALUES ({}, {id}, '2025-02-03')", id + 7),
            "COMMIT".to_owned(),
            // It fails once a new customer is there without an order, or none was ever committed.
            "SELECT 1 / (count(*) = 0)::int FROM customers c WHERE id > 500 AND NOT EXISTS (SELECT FROM new WHERE customer = c.id)".to_owned(),
            "SELECT * FROM gone".to_owned(),
        ] {
            log += &format!("2026-12-29 04:02:09.482 UTC [7] LOG:  statement: {sql}\r\n");
        }
    }
    sandbox.write("postgresql.log", log);
    sandbox.write("shop.sql", SHOP);
    sandbox.run("capture postgresql.log -o queries").expect_code(0);
    sandbox.run("capture postgresql.log -o queries").expect_code(2);
    let report = sandbox.compare("18 --setup shop.sql --queries queries --mix -c 2 -T 0.5 --rounds 1");
    let result = &report["results"][0];
    assert_eq!((&result["workload"], &result["params"]["clients"]), (&json!("mix"), &json!(2)));
    assert!(
        number(&result["metrics"]["wal_bytes_per_op"]["side"]) > 50.0 && result["failed"] == 0,
        "{result}"
    );
    assert!(
        report["planned_only"][0]["reason"].as_str().unwrap().contains("\"gone\" does not exist"),
        "{report}"
    );
    let text = sandbox.run("report").stdout.replace('\n', " ");
    assert!(
        text.contains("cannot be planned needs its SQL mended") && !text.contains("save values"),
        "{text}"
    );
}
