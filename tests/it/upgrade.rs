//! A dump and a folder of queries.

use crate::sandbox::{Sandbox, finding, number, require};
use crate::shop;
use crate::source::shell;
use serde_json::{Value, json};

/// Runs `commands` with the programs of `side`, on what `schema.sql` makes.
fn dump(sandbox: &Sandbox, side: &str, commands: &str) {
    sandbox.write("dump.sh", commands);
    sandbox.compare(&format!(
        "{side} --setup schema.sql --no-settle --job-command 'sh -e dump.sh' --fresh --rounds 1"
    ));
}

fn names(report: &Value, lot: &str) -> Vec<String> {
    let queries = report["queries"][lot].as_array().unwrap().iter();
    queries.map(|query| query["workload"].as_str().unwrap().replace(".sql", "")).collect()
}

fn result<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["results"]
        .as_array()
        .unwrap()
        .iter()
        .find(|result| result["workload"] == format!("{name}.sql"))
        .unwrap()
}

#[test]
fn what_broke_differs_or_got_slower_leads_and_the_data_is_kept_unchanged() {
    let sandbox = Sandbox::new();
    let wanted = ["clock-time", "name-like", "close-order", "remove-lines", "planted-slow", "planted-broken"];
    shop::write(&sandbox.path(""), 10, |name| wanted.contains(&name)).unwrap();
    sandbox.write("queries/version.sql", "SELECT current_setting('server_version_num')");
    sandbox.write("queries/typo.sql", "-- on every side\nSELEKT 1");
    sandbox
        .write("queries/stuck.sql", "SELECT pg_sleep(30) WHERE current_setting('server_version') LIKE '18%'");
    sandbox.write("queries/rare.sql", "SELECT 1 / $1::int");
    sandbox.write("queries/rare.csv", "n\n".to_owned() + &"1\n".repeat(99) + "0\n");
    let intact =
        "(SELECT count(*) FROM items) = 30000 AND (SELECT count(*) FROM orders WHERE state = 'open') = 2500";
    sandbox.write("queries/intact.sql", require(&format!("{intact} AND upper('é') = 'É'")));
    dump(&sandbox, "'14 --initdb=--locale=C.utf8'", "pg_dump -Fc -f app.dump");

    let line = "compare 14 18 --restore app.dump --queries queries --timeout 2s --rounds 6 --json";
    let done = sandbox.run(line).expect_code(4);
    let report = done.json();
    assert_eq!(names(&report, "broken"), ["planted-broken", "rare", "typo"], "{}", done.stderr);
    assert_eq!(names(&report, "other_rows").last().unwrap(), "version");
    assert!(names(&report, "slower").contains(&"planted-slow".into()), "{}", report["queries"]);
    let failed_on =
        ["planted-broken", "rare"].map(|name| result(&report, name)["failed_on"].as_array().unwrap().len());
    assert_eq!((failed_on, &result(&report, "stuck")["timed_out"]), ([1, 2], &json!("18")));
    for writer in ["close-order", "remove-lines"] {
        assert!(number(&result(&report, writer)["metrics"]["wal_bytes_per_op"]["side"]) > 20.0, "{writer}");
    }
    assert_eq!((&report["margin"], finding(&report, "restore-failed")), (&json!(0.1), None));
    let text = sandbox.run("report").stdout;
    let places = [
        "Of 11 queries",
        "\nBroken",
        "fails on 18 alone",
        "\nOther rows",
        "\nSlower",
        "Function Scan",
        "\nAll queries",
    ];
    assert!(
        places.iter().try_fold(&text[..], |rest, words| Some(rest.split_once(words)?.1)).is_some(),
        "{text}"
    );

    // The kept data is read where it lies.
    let first = shell(&sandbox, "ls -i home/datasets/*/data/PG_VERSION");
    let done = sandbox
        .run("compare 14 18 --restore app.dump --queries queries/intact.sql --rounds 2 --tcp")
        .expect_code(0);
    assert!(!done.stderr.contains("Loading"), "{}", done.stderr);
    assert_eq!(shell(&sandbox, "ls -i home/datasets/*/data/PG_VERSION"), first);
    sandbox.write("where.sql", require("current_setting('data_directory') LIKE '%/datasets/%'"));
    sandbox.compare("14 18 --restore app.dump -f where.sql -T 0.1 --rounds 1");
    sandbox.write("sly.sql", "SELECT close_order(id) FROM orders LIMIT 50");
    sandbox.compare("18 --restore app.dump -f sly.sql -T 0.1 --rounds 1");
    sandbox.compare("18 --restore app.dump --queries queries/intact.sql --rounds 1");

    sandbox.write("tidy.sql", "CREATE FUNCTION tidy() RETURNS void LANGUAGE plpgsql AS 'BEGIN CLUSTER products USING products_pkey; END'");
    sandbox.write("w.sql", "SELECT tidy()");
    let tidy = || {
        sandbox
            .run("compare 18 --restore app.dump --setup tidy.sql -f w.sql -T 0.1 --rounds 1")
            .expect_code(0)
            .stderr
    };
    let (first, second) = (tidy(), tidy());
    assert!(!second.contains("Loading data"), "{second}");
    sandbox
        .run(&format!("builds remove {}", &first.split_once("builds remove ").unwrap().1[..12]))
        .expect_code(0);

    let kept = sandbox.run("builds --json").json()["datasets"].take();
    assert!(
        kept.as_array().unwrap().len() == 2 && kept[0]["source"].as_str().unwrap().ends_with("app.dump"),
        "{kept}"
    );
    shell(&sandbox, "echo >> app.dump");
    assert!(
        sandbox
            .run("compare 18 --restore app.dump -f where.sql -T 0.1 --rounds 1")
            .stderr
            .contains("Loading data")
    );
    shell(&sandbox, "mkdir home/datasets/202601011200");
    assert_eq!(sandbox.run("builds remove --data --json").json()["datasets"], json!([]));
    assert_eq!(shell(&sandbox, "ls home/datasets").trim(), "202601011200");
}

#[test]
fn every_format_restores_with_its_encoding_and_what_cannot_be_restored_is_told() {
    let sandbox = Sandbox::new();
    shop::write(&sandbox.path(""), 1, |_| false).unwrap();
    let extra = "RESET ROLE; CREATE VIEW old AS SELECT pg_is_in_backup();
        CREATE EXTENSION postgres_fdw; CREATE SERVER live FOREIGN DATA WRAPPER postgres_fdw;
        CREATE USER MAPPING FOR PUBLIC SERVER live OPTIONS (password 'hunter2');\n";
    sandbox.write("schema.sql", std::fs::read_to_string(sandbox.path("schema.sql")).unwrap() + extra);
    let commands =
        "rm -rf folder; echo SELECT 1 > one.sql; pg_dump -s -f empty.sql; pg_dump -Fd -f folder; pg_dump --create --clean -f whole.sql; pg_dump -E LATIN1 -f bare.sql
        sed -i \"s/^SET default_tablespace = '';/SET default_tablespace = fast;/\" bare.sql";
    dump(&sandbox, "'14 --initdb=--encoding=LATIN1'", commands);
    let checks = [
        "current_setting('server_encoding') = 'LATIN1'",
        "(SELECT customers FROM reports.towns WHERE town = 'Köln') = 20",
        "(SELECT count(*) FROM pg_indexes WHERE schemaname = 'shop') = 14",
        "(SELECT count(*) FROM pg_constraint WHERE contype = 'f') = 3",
        "NOT EXISTS (SELECT FROM pg_user_mappings)",
    ];
    sandbox.write("q.sql", require(&checks.join(" AND ")));
    for name in ["folder", "whole.sql", "bare.sql"] {
        let report = sandbox.compare(&format!("18 --restore {name} --queries q.sql --rounds 1 --no-keep"));
        let problems = finding(&report, "restore-failed").unwrap();
        assert!(
            problems.ends_with("CREATE VIEW shop.old AS: function pg_is_in_backup() does not exist."),
            "{name}: {problems}"
        );
        assert_eq!(finding(&report, "collation-unknown").is_some(), name == "bare.sql");
    }
    assert_eq!(sandbox.run("builds --json").json()["datasets"], json!([]));

    // Its rows must neither be run nor swallow the next table's, also by an old psql.
    shell(
        &sandbox,
        "sed -e 's/^COPY shop.items /COPY shop.absent /' -e \"/^COPY shop.absent /a O'Brien\" bare.sql > gap.sql",
    );
    sandbox.write("others.sql", require("(SELECT count(*) FROM shop.orders) + (SELECT count(*) FROM shop.events) + (SELECT count(*) FROM shop.customers) = 2100"));
    let report = sandbox
        .compare("'12 --initdb=--encoding=UTF8' --restore gap.sql --queries others.sql --rounds 1 --no-keep");
    assert!(
        !report.to_string().contains("Brien") && finding(&report, "collation-unknown").is_some(),
        "{}",
        report["findings"]
    );
    let report = sandbox.compare("18 --restore empty.sql -f one.sql -T 0.1 --rounds 1 --no-keep");
    assert!(finding(&report, "restore-failed").unwrap().contains("No table has any rows"));

    shell(
        &sandbox,
        "sed s/hstore\\ WITH/vector\\ WITH/ bare.sql > needy.sql; head -c 20000 bare.sql > half.sql; gzip -c bare.sql | head -c 5000 > half.sql.gz",
    );
    for (dump, expected) in [
        ("needy.sql", "needs the extension vector, which PostgreSQL 18"),
        ("half.sql", "is cut off"),
        ("half.sql.gz", "cut off"),
        ("bare.sql --locale xx_YY", "install its locale"),
    ] {
        let done = sandbox.run(&format!("compare 18 --queries q.sql --restore {dump}")).expect_code(2);
        assert!(done.stderr.contains(expected) && !done.stderr.contains("Loading"), "{}", done.stderr);
    }
}

#[test]
fn an_older_server_takes_a_newer_archive_and_every_side_gets_the_same_draws() {
    let sandbox = Sandbox::new();
    sandbox.write("schema.sql", "CREATE TABLE t AS SELECT generate_series(1, 1000) AS id");
    dump(&sandbox, "18", "pg_dump -Fc -f new.dump");
    sandbox.write(
        "q.SQL",
        "SET work_mem = '5MB';\r\nSELECT count(*), $2::text IS NULL FROM t WHERE id < $1;\r\n",
    );
    sandbox.write("Q.csv", "\u{feff}below,note\r\n10,\"a, 'b'\"\r\n500,\r\n");
    let report = sandbox.compare("14 14 --restore new.dump --queries q.SQL --rounds 2 --csv rounds.csv");
    assert_eq!(
        (&report["results"][0]["statements"][0]["same_results"], finding(&report, "restore-failed")),
        (&json!(true), None)
    );
    let counts = shell(&sandbox, "cut -d, -f7 rounds.csv");
    assert!(
        matches!(Vec::from_iter(counts.lines())[..], ["operations", a, b, c, d] if a == b && c == d),
        "{counts}"
    );

    sandbox.refuses("18 --queries q.SQL --csv Q.csv", &["Q.csv looks like one of your inputs"]);
    sandbox.refuses("--text 16 17 18", &["looks like a side or a run"]);
    sandbox.refuses("18 --queries q.SQL --max-tries 3", &["--max-tries is for scripts"]);
    sandbox.write("lone.sql", "SELECT $1");
    sandbox.refuses("18 --queries lone.sql", &["lone.sql has 1 parameter", "lone.csv"]);
    sandbox.refuses("18 --queries q.SQL -c 4", &["-c is for scripts"]);
    sandbox.refuses("18 --restore new.dump", &["add --queries"]);
}

#[test]
fn a_query_that_fails_only_while_it_is_timed_leaves_the_others_their_servers() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "mkdir queries; echo 'SELECT 1' > queries/fine.sql");
    // The pilot has time for fewer runs, and the warm-up takes six.
    sandbox.write(
        "queries/late.sql",
        "SELECT pg_sleep(0.01), 1 / (count(*) < 7)::int FROM pg_prepared_statements p, generate_series(1, (custom_plans + generic_plans)::int) WHERE statement LIKE '%pg_sleep%'",
    );
    let report =
        sandbox.run("compare 18 18 --queries queries -M prepared --rounds 3 --json").expect_code(4).json();
    assert_eq!((&report["complete"], &result(&report, "fine")["rounds"]), (&json!(true), &json!(3)));
}

#[test]
fn a_slow_prepared_query_is_measured_with_the_plan_that_it_settles_on() {
    let sandbox = Sandbox::new();
    let runs = "SELECT max(custom_plans + generic_plans) FROM pg_prepared_statements";
    sandbox.write(
        "q.sql",
        format!(
            "SELECT pg_sleep(CASE WHEN ({runs}) < 6 THEN 0.1 ELSE current_setting('app.later')::float END)"
        ),
    );
    let report = sandbox.compare("'18 app.later=0.1' '18 app.later=0.5' --queries q.sql -M prepared --schedule whole --rounds 1 --no-plans");
    assert!(number(&report["results"][0]["ratio"]) < 0.5, "{}", report["results"][0]);
}
