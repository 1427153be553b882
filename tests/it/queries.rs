//! What an upgrade check may and may not conclude.

use crate::fixture::wait_until;
use crate::sandbox::{BRIEFLY, Sandbox, finding, number};
use crate::source::shell;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

fn write_queries(sandbox: &Sandbox, queries: &[(&str, &str)]) {
    std::fs::create_dir(sandbox.path("queries")).unwrap();
    queries.iter().for_each(|(name, sql)| sandbox.write(&format!("queries/{name}.sql"), sql));
}

/// In the order of their names.
fn names<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let mut names =
        Vec::from_iter(entries.into_iter().map(|it| it["workload"].as_str().unwrap().replace(".sql", "")));
    names.sort();
    names
}

fn lot(report: &Value, key: &str) -> Vec<String> {
    names(report["queries"][key].as_array().unwrap())
}

const PROTECTED: &str = "CREATE TABLE secrets AS SELECT generate_series(1, 100) AS id; CREATE TABLE plain AS TABLE secrets;
    CREATE ROLE app; GRANT ALL ON secrets, plain TO app;
    ALTER TABLE secrets ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON secrets TO app USING (id < 10);
    CREATE VIEW shown AS TABLE secrets;
    CREATE FUNCTION counted() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM secrets); END';
    CREATE PROCEDURE touch() LANGUAGE sql AS 'UPDATE secrets SET id = id WHERE id = 1';
    CREATE PROCEDURE commits() LANGUAGE plpgsql AS 'BEGIN COMMIT; END'";

#[test]
fn a_query_that_bypasses_row_security_or_finds_no_rows_does_not_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", PROTECTED);
    write_queries(
        &sandbox,
        &[
            ("table", "TABLE secrets"),
            ("view", "TABLE shown"),
            ("function", "SELECT counted()"),
            ("procedure", "CALL touch()"),
            ("obeys", "SET LOCAL ROLE app; TABLE secrets"),
            ("denied", "SET LOCAL ROLE app; SELECT count(*) FROM secrets WHERE id > 50"),
            ("absent", "SELECT * FROM plain WHERE id = $1"),
            ("seldom", "SELECT * FROM plain WHERE id = $1"),
            ("misses", "UPDATE plain SET id = 0 WHERE id < 0"),
            ("hits", "UPDATE plain SET id = 0 WHERE id = 1"),
        ],
    );
    sandbox.write("queries/absent.csv", "id\n-1\n-2\n");
    sandbox.write("queries/seldom.csv", String::from_iter((100..110).map(|id| format!("{id}\n"))));
    let line = "compare 18 18 --setup setup.sql --queries queries --rounds 1 --fail-if-slower 50% --json";
    let report = sandbox.run(line).expect_code(3).json();
    let (bypassing, empty) = (["function", "procedure", "table", "view"], ["absent", "denied", "misses"]);
    assert_eq!(lot(&report, "bypasses_row_security"), bypassing);
    assert_eq!(lot(&report, "no_rows"), empty);
    assert_eq!(lot(&report, "undecided"), ["hits", "obeys", "seldom"]);
    let objections = report["gate"]["objections"].as_array().unwrap();
    assert_eq!(names(objections.iter().filter(|it| it["reason"] == "bypasses-row-security")), bypassing);
    assert_eq!(names(objections.iter().filter(|it| it["reason"] == "no-rows")), empty);
    assert!(finding(&report, "no-rows").unwrap().contains("for any of 2 draws"));
    let text = sandbox.run("report").stdout;
    let headline = text.split("\n\n").next().unwrap();
    for words in
        ["4 were run without their row security", "3 find no rows", "--role NAME", "other parameters"]
    {
        assert!(headline.contains(words), "{text}");
    }

    sandbox.write("hidden.sql", "CALL commits();\nSELECT counted();");
    sandbox.write("joined.sql", "BEGIN \\; TABLE secrets \\; COMMIT;");
    sandbox.write("misses.sql", "\\set id random(200, 300)\nTABLE plain;\nDELETE FROM plain WHERE id = :id;");
    let report =
        sandbox.compare(&format!("18 --setup setup.sql -f hidden.sql -f joined.sql -f misses.sql {BRIEFLY}"));
    let doubts =
        Value::from_iter(report["results"].as_array().unwrap().iter().map(|it| it["doubts"].clone()));
    assert_eq!(doubts, json!([["bypasses-row-security"], ["bypasses-row-security"], ["no-rows"]]));
    assert!(sandbox.run("report").stdout.contains("But hidden.sql was run without its row security"));
}

#[test]
fn other_rows_are_wrong_unless_ties_explain_them() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "setup.sql",
        "CREATE TABLE t (id int PRIMARY KEY, made int, note text, amount numeric, place int);
         INSERT INTO t SELECT id, id / 10, 'a', 1e12 + 0.25, id FROM generate_series(1, 99) id;
         CREATE VIEW some_rows AS SELECT id FROM t ORDER BY made LIMIT 3;
         CREATE FUNCTION notes() RETURNS SETOF text LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT note FROM t; END'",
    );
    sandbox.write(
        "other.sql",
        "UPDATE t SET note = 'b', amount = amount + 0.01, place = 0 WHERE id = 95;
         CREATE INDEX backwards ON t ((-id)); CLUSTER t USING backwards; DROP INDEX backwards",
    );
    let wrong = [
        ("aggregate", "SELECT string_agg(note, ',' ORDER BY made, id) FROM t"),
        ("amount", "SELECT amount FROM t WHERE id = 95"),
        ("distinct", "SELECT DISTINCT ON (made) note FROM t WHERE id >= 95 ORDER BY made, id"),
        ("function", "SELECT notes()"),
        ("json", "SELECT row_to_json(t) FROM t ORDER BY made DESC, id LIMIT 20"),
        ("nested", "SELECT * FROM (SELECT id FROM t ORDER BY place LIMIT $1) s WHERE id > 1"),
        ("order", "SELECT id FROM t ORDER BY place"),
        ("tied-and-changed", "SELECT id, note FROM t ORDER BY made DESC LIMIT 15"),
        ("total", "SELECT * FROM t ORDER BY made DESC, id LIMIT 20"),
        ("window", "SELECT lag(note) OVER (ORDER BY made, id) FROM t"),
    ];
    let right = [
        ("any", "SELECT id FROM t LIMIT 3"),
        ("gathered", "SELECT array_agg(id) FROM t"),
        ("tied", "SELECT id FROM t ORDER BY made LIMIT 3 OFFSET 1"),
        ("tied-order", "SELECT id FROM t ORDER BY made"),
    ];
    let open =
        [("ranked", "SELECT id, row_number() OVER (ORDER BY made) FROM t"), ("view", "TABLE some_rows")];
    write_queries(&sandbox, &[&wrong[..], &right, &open].concat());
    sandbox.write("queries/nested.csv", "5\n");
    let report = sandbox.compare("12 '18 --setup=other.sql' --setup setup.sql --queries queries --rounds 1");
    assert_eq!(lot(&report, "other_rows"), wrong.map(|(name, _)| name));
    assert_eq!(lot(&report, "undecided"), right.map(|(name, _)| name));
    assert_eq!(lot(&report, "maybe_other_rows"), open.map(|(name, _)| name));
    assert!(sandbox.run("report").stdout.contains("10 return other rows"));
}

#[test]
fn an_interrupted_check_says_that_nothing_was_compared() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT 1");
    let child = sandbox.start("compare 18 18 --queries q.sql --rounds 1000");
    wait_until("a round is stored", || !sandbox.rounds().is_empty());
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let text = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(
        text.split("\n\n").next().unwrap().contains("rows and plans of 1 case were never compared"),
        "{text}"
    );
    assert_eq!(lot(&sandbox.run("report --json").json(), "not_compared"), ["q"]);
}

#[test]
fn kept_data_keeps_its_statistics() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "setup.sql",
        "CREATE TABLE t AS SELECT generate_series(1, 5000) AS id;
         CREATE FUNCTION tidy() RETURNS void LANGUAGE plpgsql AS 'BEGIN ANALYZE t; END';
         CREATE FUNCTION chores() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM tidy(); END'",
    );
    sandbox.compare("18 --setup setup.sql --job-command 'pg_dump -Fc -f app.dump' --rounds 1 --fresh");
    sandbox.write("index.sql", "CREATE INDEX ON t (id)");
    sandbox.write("q.sql", "SELECT * FROM t WHERE id = 1");
    sandbox.write("chores.sql", "SELECT chores()");
    // The files of pg_statistic and of pg_class, which has the counts of rows.
    let statistics =
        || shell(&sandbox, "cat home/datasets/*/data/base/*/2619 home/datasets/*/data/base/*/1259 | cksum");
    let sides = "18 '18 --setup=index.sql' --restore app.dump";
    sandbox.compare(&format!("{sides} --queries q.sql --rounds 1 --no-plans"));
    let before = statistics();
    let report = sandbox.compare(&format!("{sides} --queries q.sql --queries chores.sql --rounds 1"));
    assert!(finding(&report, "plan-differs").unwrap().contains("after a fresh ANALYZE"));
    assert_eq!(statistics(), before);
}

#[test]
fn a_query_that_writes_is_not_billed_for_first_touches() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "setup.sql",
        "CREATE TABLE t (id int PRIMARY KEY, n int, filler text) WITH (fillfactor = 50);
         INSERT INTO t SELECT id, 0, repeat('x', 1000) FROM generate_series(1, 4000) id",
    );
    sandbox.write("q.sql", "UPDATE t SET n = n + 1 WHERE id = $1; SELECT pg_sleep(0.002)");
    sandbox.write("q.csv", String::from_iter((1..=4000).map(|id| format!("{id}\n"))));
    let report = sandbox.compare("18 --setup setup.sql --queries q.sql --rounds 2");
    // A first touch takes over 4 kB, and the change itself about 150 bytes.
    let bytes = number(&report["results"][0]["metrics"]["wal_bytes_per_op"]["side"]);
    assert!((50.0..1500.0).contains(&bytes), "{bytes}");
}
