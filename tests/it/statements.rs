//! Plans, results and profiles, which are taken after the rounds.

use crate::debian;
use crate::fixture::with_landlord;
use crate::sandbox::{BRIEFLY, Done, Sandbox, finding, number};
use serde_json::{Value, json};
use std::fs;

const TABLE: &str =
    "CREATE TABLE t AS SELECT id, id / 7.0::float8 AS x, id % 10 AS kind FROM generate_series(1, 20000) id;
    CREATE INDEX t_id ON t (id);";

fn same_results(report: &Value) -> Value {
    report["results"][0]["statements"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["same_results"].clone())
        .collect()
}

#[test]
fn a_dropped_index_shows_as_two_plans_in_every_report() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", TABLE);
    sandbox.write("drop.sql", "DROP INDEX t_id");
    sandbox.write("q.sql", "\\set i random(1, 20000)\nSELECT x FROM t WHERE id = :i;\nSELECT 1;");
    let flags = "--setup setup.sql -f q.sql -M prepared --rounds 6 --budget 8s --html r.html --markdown r.md";
    let report = sandbox.compare(&format!("18 '18 --setup=drop.sql --name=bare' {flags}"));
    let message = finding(&report, "plan-differs").unwrap();
    assert!(message.contains(
        "q.sql:2 differ: 18 has Index Scan using t_id on t where bare has Seq Scan on t. They still"
    ));
    assert_eq!((same_results(&report), finding(&report, "results-differ")), (json!([true, true]), None));
    let explanation = report["results"][0]["explanation"]["text"].as_str().unwrap_or_default();
    assert!(explanation.contains("In q.sql:2, bare spends the extra time in Seq Scan on t"), "{report}");
    let read = |name| fs::read_to_string(sandbox.path(name)).unwrap();
    for text in [sandbox.run("report").stdout, read("r.md")] {
        let has_both = |line: &str| {
            line.split_once('≠')
                .is_some_and(|(a, b)| a.contains("Index Scan using t_id") && b.contains("Seq Scan on t"))
        };
        assert!(text.lines().any(has_both), "{text}");
    }
    assert_eq!(read("r.html").matches("The plans differ").count(), 1);
}

#[test]
fn a_difference_that_a_fresh_analyze_removes_is_not_confirmed() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", TABLE);
    sandbox.write("analyze.sql", "ANALYZE");
    sandbox.write("q.sql", "SELECT sum(x) FROM t WHERE id > 0");
    let report = sandbox
        .compare(&format!("18 '18 --setup=analyze.sql' --setup setup.sql --no-settle -f q.sql {BRIEFLY}"));
    assert!(
        finding(&report, "plan-unstable").is_some() && finding(&report, "plan-differs").is_none(),
        "{report}"
    );
}

#[test]
fn a_prepared_statement_is_explained_with_the_plan_that_it_settles_on() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "\\set none 0\nSELECT 1 FROM pgbench_accounts WHERE aid = 1 AND :none::int = 1");
    let report = sandbox
        .compare(&format!("18 '18 plan_cache_mode=force_custom_plan' -s 1 -f q.sql -M prepared {BRIEFLY}"));
    let statement = &report["results"][0]["statements"][0];
    assert_eq!(
        (statement["baseline_plan"].as_array().unwrap().len(), &statement["plan"]),
        (2, &json!(["Result"]))
    );
}

#[test]
fn order_rounding_chance_and_free_choice_are_not_other_results_but_other_rows_are() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", TABLE);
    sandbox.write(
        "reverse.sql",
        "CREATE INDEX backwards ON t ((-id)); CLUSTER t USING backwards; UPDATE t SET kind = 10 WHERE id = 1",
    );
    sandbox.write(
        "q.sql",
        "SELECT id, x, ARRAY[x] FROM t;
         SELECT sum(x), avg(x::real), extract(epoch FROM interval '1 s') FROM t;
         SELECT now();
         SELECT random() < 2;
         SELECT id FROM t LIMIT 3;
         SELECT max(kind) AS most FROM t \\gset
         SELECT DISTINCT kind FROM t;
         UPDATE t SET x = x WHERE id = 2 RETURNING kind;",
    );
    let report = sandbox
        .compare(&format!("11 '18 --setup=reverse.sql --name=18' --setup setup.sql -f q.sql {BRIEFLY}"));
    assert_eq!(same_results(&report), json!([true, true, null, null, false, false, false, null]));
    let messages = |code: &str| {
        let found = report["findings"].as_array().unwrap().iter().filter(|it| it["code"] == code);
        Vec::from_iter(
            found.map(|it| it["message"].as_str().unwrap()).filter(|text| text.starts_with("q.sql")),
        )
    };
    assert!(
        matches!(messages("results-differ")[..], [a, b] if a.starts_with("q.sql:6 returns other values") && b.starts_with("q.sql:7 returns 10 rows on 11 and 11 rows on 18"))
    );
    assert!(matches!(messages("not-measured")[..], [only] if only.starts_with("q.sql:5 returns other rows")));
}

#[test]
fn other_plans_and_time_zones_may_change_a_right_answer() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "setup.sql",
        "CREATE TABLE t AS SELECT id, id % 10 AS k, (id % 2 * 2 - 1) * (1e9 + (id + 1) / 2 / 7.0::float8) AS x,
           timestamptz '2020-01-01 00:00+00' AS at FROM generate_series(1, 20000) id;
         CREATE INDEX ON t (k, x) INCLUDE (id)",
    );
    sandbox.write(
        "q.sql",
        "SELECT * FROM (SELECT DISTINCT ON (k) id FROM t ORDER BY k) s WHERE id < 100;
         SELECT sum(x) FROM t WHERE k >= 0;
         SELECT at, at - at FROM t WHERE id = 1;",
    );
    let other = "enable_seqscan=off enable_bitmapscan=off timezone=Europe/Berlin datestyle=German intervalstyle=iso_8601";
    let report = sandbox
        .compare(&format!("'18 enable_indexscan=off' '18 {other}' --setup setup.sql -f q.sql {BRIEFLY}"));
    assert_eq!(
        (same_results(&report), finding(&report, "results-differ")),
        (json!([false, false, true]), None)
    );
}

#[test]
fn a_random_setup_excuses_other_results_only_from_tables_that_differ() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "setup.sql",
        "CREATE TABLE drawn AS SELECT (1 + random() / 1e4)::real AS x FROM generate_series(1, 1000); CREATE TABLE fixed AS SELECT 1 AS x; CREATE VIEW lucky AS SELECT random() < 2 AS coin",
    );
    sandbox.write("q.sql", "SELECT x::text FROM drawn;\nSELECT x, version() FROM fixed;\nTABLE lucky");
    let report = sandbox.compare(&format!("14 18 --setup setup.sql -f q.sql {BRIEFLY}"));
    assert_eq!(same_results(&report), json!([false, false, null]));
    assert!(finding(&report, "results-differ").unwrap().starts_with("q.sql:2 "));
    assert!(finding(&report, "not-measured").unwrap().starts_with("q.sql:1 returns other rows"));
}

#[test]
fn explaining_changes_nothing_on_an_existing_server() {
    with_landlord(|landlord| {
        let (sandbox, uri) = (Sandbox::new(), landlord.uri());
        landlord.column(
            "CREATE SEQUENCE calls; GRANT ALL ON calls TO public; CREATE FUNCTION add() RETURNS int LANGUAGE sql AS
               'INSERT INTO orders VALUES (0) RETURNING nextval(''calls'')::int'",
        );
        sandbox.write(
            "job.sql",
            "BEGIN;\nINSERT INTO orders VALUES (0);\nCOMMIT;\nSELECT 1 \\; INSERT INTO orders VALUES (0);\n\
             SELECT id FROM orders WHERE id = 5;\nSELECT add() AS added \\gset",
        );
        let sides = format!("{uri} '{uri} enable_seqscan=off' --in-place --allow-writes");
        let report = sandbox.compare(&format!("{sides} --job job.sql --rounds 1 --budget 0.1s"));
        let with = landlord.column("SELECT count(*) || ' ' || nextval('calls') FROM orders");
        assert_eq!(report["results"][0]["statements"][0]["plan"][0], "Insert on orders");
        assert_eq!(same_results(&report), json!([null, true, null]));

        landlord.column("DELETE FROM orders WHERE id = 0; ALTER SEQUENCE calls RESTART");
        sandbox.compare(&format!("{sides} --job job.sql --rounds 1 --budget 0.1s --no-plans"));
        assert_eq!(landlord.column("SELECT count(*) || ' ' || nextval('calls') FROM orders"), with);

        sandbox.write("sleep.sql", "SELECT pg_sleep(0.01)");
        let report = sandbox.compare(&format!("{uri} --in-place -f sleep.sql -T 1 --rounds 1"));
        assert!(number(&report["results"][0]["waits_us_per_op"]["Timeout:PgSleep"]["side"]) > 5000.0);
    });
}

#[test]
fn cpu_alone_offers_a_profile_which_names_the_function_or_says_how_to_get_perf() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT length((current_setting('a.base')::numeric ^ 2000)::text)");
    let line =
        "compare --json '18 a.base=2' '18 a.base=987654321' -f q.sql --rounds 4 --budget 4s --no-plans";
    let text = |report: &Value| report["results"][0]["explanation"]["text"].as_str().unwrap().to_owned();
    let plain = text(&sandbox.run(line).expect_code(0).json());
    // Whether CPU holds most of the change depends on what else the machine runs.
    assert!(plain.contains("server CPU +") && plain.ends_with("--profile names the functions."), "{plain}");

    let profiled = |path: std::ffi::OsString, perf: &std::process::Command| {
        let mut command = sandbox.command(&format!("{line} --profile --html r.html"));
        command.env("PATH", path).envs(perf.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Done::from(command.output().unwrap()).expect_code(0).json()
    };
    let perf = debian::program("linux-perf", "usr/bin/perf");
    assert!(
        finding(&profiled("/nowhere".into(), &perf), "not-measured").unwrap().contains("install linux-perf")
    );

    let mut path = std::path::Path::new(perf.get_program()).parent().unwrap().as_os_str().to_owned();
    path.push(":/usr/bin:/bin");
    let report = profiled(path, &perf);
    match finding(&report, "not-measured") {
        // Containers often forbid it.
        Some(reason) => assert!(reason.contains("perf_event_paranoid"), "{reason}"),
        None => {
            let top = &report["results"][0]["functions_us_per_op"][0];
            assert!(
                top["name"].as_str().unwrap().starts_with("mul_var")
                    && number(&top["side"]) > 3.0 * number(&top["baseline"]),
                "{report}"
            );
            assert!(fs::read_to_string(sandbox.path("r.html")).unwrap().contains("numeric_power"));
        }
    }
}
