//! What a script finds on its server. Each script checks that itself, and fails the run otherwise.

use crate::sandbox::{BRIEFLY, Sandbox, finding, require};

#[test]
fn settings_and_setup_files_apply_in_their_order() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", "common\n");
    sandbox.write(
        "common.sql",
        "CREATE TABLE steps (name text, at serial);\n\\copy steps (name) from rows.csv\n",
    );
    sandbox.write("own.sql", "INSERT INTO steps VALUES ('own');");
    let checks = [
        "(SELECT string_agg(name, ' ' ORDER BY at) FROM steps) = current_setting('test.steps')",
        "current_setting('work_mem') = current_setting('test.work_mem')",
        "current_setting('test.text') = E'it''s # \\\\ é'",
        "(SELECT datcollate = 'C' AND pg_encoding_to_char(encoding) = 'UTF8' FROM pg_database WHERE datname = current_database())",
        "current_setting('data_checksums') = 'off'",
        "current_setting('port') <> '5432' AND inet_server_addr() IS NULL",
    ];
    sandbox.write("check.sql", checks.map(require).concat());
    let mut command = sandbox.command(&format!(
        r#"compare --json '10 test.steps=common test.work_mem=7MB'
           '18 --setup=own.sql test.steps="common own" work_mem=1MB Work_Mem=9MB test.work_mem=9MB --initdb=--no-data-checksums'
           --set work_mem=7MB --set "test.text=it's # \\ é" --set port=5432 --set primary_conninfo=password=hunter2
           --setup common.sql -f check.sql {BRIEFLY}"#
    ));
    // None of this may reach the servers or psql.
    command
        .env("PGOPTIONS", "-c work_mem=3MB")
        .env("PGDATA", "/nowhere")
        .env("PGSERVICE", "x")
        .env("LC_ALL", "de_DE.UTF-8");
    let done = crate::sandbox::Done::from(command.output().unwrap()).expect_code(0);

    assert!(finding(&done.json(), "setting-ignored").unwrap().starts_with("port was left out"));
    assert!(!finding(&done.json(), "defaults-differ").unwrap().contains("data_checksums"));
    let store = std::fs::read(sandbox.home().join("results.sqlite")).unwrap();
    assert!(!(done.stdout + &done.stderr + &String::from_utf8_lossy(&store)).contains("hunter2"));
}

#[test]
fn the_tables_hold_pgbenchs_rows_however_they_are_generated() {
    let sandbox = Sandbox::new();
    let checks = [
        "SELECT (count(*), max(aid), sum(bid), sum(abalance), count(filler)) = (200000, 200000, 300000, 0, 200000) FROM pgbench_accounts",
        "SELECT (count(*), sum(tid), sum(bid), count(filler)) = (20, 210, 30, 0) FROM pgbench_tellers",
        "SELECT (count(*), sum(bid), sum(bbalance)) = (2, 3, 0) FROM pgbench_branches",
        "SELECT count(*) = :keys FROM pg_constraint WHERE conname LIKE 'pgbench%' AND contype IN ('p', 'f')",
        ":scale = 2",
    ];
    sandbox.write("check.sql", checks.map(require).concat());
    sandbox.compare(&format!("18 -f check.sql -s 2 -D keys=3 {BRIEFLY}"));
    sandbox.compare(&format!("18 -f check.sql -s 2 -I dtGpf -D keys=8 {BRIEFLY}"));
}

#[test]
fn data_is_settled_unless_the_user_says_not_to() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE t AS SELECT generate_series(1, 10000) AS n");
    let settled = "SELECT relallvisible > 0 AND EXISTS (SELECT FROM pg_stats WHERE tablename = 't') FROM pg_class WHERE relname = 't'";
    sandbox.write("check.sql", require(&format!("({settled}) = :settled")));
    sandbox.compare(&format!("18 --setup setup.sql -f check.sql -D settled=true {BRIEFLY}"));
    sandbox.compare(&format!("18 --setup setup.sql -f check.sql -D settled=false --no-settle {BRIEFLY}"));
}

#[test]
fn every_round_of_a_writing_workload_starts_from_the_same_data() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE counter AS SELECT 0 AS n");
    // The client's count starts afresh in each round, and so must the table's.
    sandbox.write(
        "count.sql",
        format!("\\set n :n + 1\nUPDATE counter SET n = n + 1;\n{}", require("SELECT n = :n FROM counter")),
    );
    for (flag, schedule) in [("auto", "suspended"), ("whole", "whole"), ("sliced", "sliced")] {
        let report = sandbox.compare(&format!(
            "18 18 --setup setup.sql -f count.sql -D n=0 --budget 3s --rounds 2 --schedule {flag}"
        ));
        assert_eq!(report["results"][0]["schedule"], schedule);
    }
}

#[test]
fn a_setting_that_shapes_the_data_gets_its_own_load() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE t AS SELECT generate_series(1, 10000) AS n");
    let buckets = "SELECT cardinality(histogram_bounds::text::int[]) - 1 FROM pg_stats WHERE tablename = 't'";
    sandbox.write(
        "check.sql",
        require(&format!("({buckets}) = current_setting('default_statistics_target')::int")),
    );
    let line = format!(
        "compare 18 '18 jit=off' '18 default_statistics_target=7' --setup setup.sql -f check.sql {BRIEFLY}"
    );
    let progress = sandbox.run(&line).expect_code(0).stderr;
    assert!(progress.contains("Loading data for 18 and 18 jit=off\n"), "{progress}");
}

#[test]
fn files_give_the_same_result_however_they_were_saved() {
    let setup = "-- café\n\\ir table.sql\n\\set value 'é'\nINSERT INTO t\n  VALUES (:'value');";
    let script = format!(
        "-- café\n\\set n 2 + \\\n  2\n\n{}",
        require("SELECT count(*) = :n FROM t WHERE name = chr(233) AND name = 'é'")
    );
    let savings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| [b"-- caf\xe9\n", text.as_bytes()].concat(),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("table.sql", "CREATE TABLE IF NOT EXISTS t (name text);");
    let mut line = format!("18 {BRIEFLY}");
    for (index, save) in savings.iter().enumerate() {
        sandbox.write(&format!("setup{index}.sql"), save(setup));
        sandbox.write(&format!("script{index}.sql"), save(&script));
        line += &format!(" --setup setup{index}.sql -f script{index}.sql");
    }
    assert_eq!(sandbox.compare(&line)["results"].as_array().unwrap().len(), 4);
}

#[test]
fn a_setup_leaves_neither_spare_wal_nor_its_own_password() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE t AS SELECT repeat('x', 1000) FROM generate_series(1, 100000); DROP TABLE t;\nALTER ROLE postgres PASSWORD 'other'");
    sandbox.write("check.sql", require("SELECT count(*) <= 3 FROM pg_ls_waldir()"));
    sandbox.compare(&format!("10 18 --tcp --setup setup.sql -f check.sql {BRIEFLY}"));
}

#[test]
fn settings_that_can_do_nothing_are_reported() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", "SELECT 1");
    let report = sandbox.compare(&format!(
        "'17 jit=off' '17 auto_explain.log_analyze=on' '17 auto_explain.log_analyze=on shared_preload_libraries=auto_explain' -f one.sql {BRIEFLY}"
    ));
    let found =
        report["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == "setting-ignored");
    assert_eq!(
        Vec::from_iter(found.map(|finding| format!("{} {}", finding["sides"], finding["message"]))),
        [
            r#"["17 auto_explain.log_analyze=on"] "auto_explain.log_analyze had no effect: auto_explain is not in shared_preload_libraries.""#,
            r#"["17 jit=off"] "jit had no effect: the build has no JIT module.""#
        ]
    );
}

#[test]
fn a_slow_mix_is_known_to_write_though_the_pilot_draws_no_write() {
    let sandbox = Sandbox::new();
    sandbox.write("read.sql", "SELECT pg_sleep(0.3)");
    sandbox.write("write.sql", "SELECT txid_current()");
    let report = sandbox.compare(&format!("18 -f read.sql@49 -f write.sql@1 {BRIEFLY}"));
    assert!(finding(&report, "short-horizon").is_some());
}

#[test]
fn a_setup_may_be_redirected_and_a_setting_quoted() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE SCHEMA b; CREATE TABLE b.t ()");
    sandbox.write("q.sql", "TABLE t");
    let mut command = sandbox
        .command(&format!("compare 18 --setup /dev/stdin --set \"search_path='a, b'\" -f q.sql {BRIEFLY}"));
    command.stdin(std::fs::File::open(sandbox.path("setup.sql")).unwrap());
    crate::sandbox::Done::from(command.output().unwrap()).expect_code(0);
}
