//! sysbench, tpcc-like and tpch-like, and load in the background.

use crate::sandbox::{BRIEFLY, Sandbox, number, require};
use pgversus::experiment::DATABASE;
use serde_json::{Value, json};

#[test]
#[ignore = "slow"]
fn slow_every_step_of_sysbench_runs() {
    let sandbox = Sandbox::new();
    // Each text has its ten groups of digits, whatever the protocol.
    sandbox.write("guard.sql", "ALTER TABLE sbtest1 ADD CHECK (length(c) = 119) NOT VALID");
    let report = sandbox.compare("'18 --protocol=simple' -b sysbench -s 1 --setup guard.sql --rounds 1");
    let results = report["results"].as_array().unwrap();
    assert_eq!((results.len(), &results[0]["workload"]), (32, &json!("update-inlist")));
    assert!(results.iter().all(|it| number(&it["rate"]) > 0.0 && it["failed"] == 0), "{report}");
}

#[test]
fn steps_of_sysbench_are_summed_up_by_their_group() {
    let sandbox = Sandbox::new();
    let report = sandbox.compare("9.5 18 -b sysbench:hot-points,point-query,insert -s 1 --rounds 2");
    let ratios = [0, 1].map(|place| number(&report["results"][place]["ratio"]));
    let point = &report["suite"]["groups"][0];
    assert!((number(&point["ratio"]) - (ratios[0] * ratios[1]).sqrt()).abs() < 1e-9, "{point}");
    assert!(sandbox.run("report").stdout.contains("geometric mean"));
    sandbox.refuses("18 -b sysbench:hot-point", &["did you mean hot-points?"]);
    sandbox.refuses("18 -b sysbench -s 0.5", &["whole number"]);
    sandbox.refuses("18 -b sysbench -b tpcc", &["one suite"]);
}

#[test]
fn tpcc_like_keeps_its_mix_and_its_conditions_or_is_invalid() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "careless.sql",
        "CREATE OR REPLACE FUNCTION delivery(w int, carrier int) RETURNS int LANGUAGE sql AS
         $$ UPDATE warehouse SET w_ytd = w_ytd + 1 RETURNING 1 $$",
    );
    let line = "-b tpcc-like -s 1 -c 3 -T 0.6 --rounds 1";
    let report = sandbox.compare(&format!("18 18 {line}"));
    let result = &report["results"][0];
    // Its new-order ends with a \gset whose value the script then needs.
    assert!(!report["findings"].to_string().contains("undefined variable"), "{}", report["findings"]);
    let shares =
        Vec::from_iter(result["scripts"].as_array().unwrap().iter().map(|it| number(&it["side"]["share"])));
    assert!(shares.len() == 5 && shares[0] + shares[1] > 0.7 && result["failed"] == 0, "{result}");
    for format in ["", "--text", "--markdown -", "--json"] {
        assert!(
            sandbox.run(&format!("report {format}")).stdout.replace('\\', "").contains("derived from TPC-C"),
            "{format}"
        );
    }
    let done = sandbox.run(&format!("compare '18 --setup=careless.sql' {line}")).expect_code(4);
    assert!(
        done.stdout.contains("breaks consistency condition 1, that a warehouse's takings"),
        "{}",
        done.stdout
    );
}

#[test]
fn tpch_like_is_a_set_of_queries_on_data_that_is_kept() {
    let sandbox = Sandbox::new();
    let line = "compare 18 '18 enable_hashjoin=off' -b tpch-like:q1,q11,q15,q16 -s 0.01 --rounds 1";
    sandbox.run(line).expect_code(0);
    let done = sandbox.run(line).expect_code(0);
    assert!(done.stderr.contains("Using the data that an earlier run loaded"), "{}", done.stderr);
    let expected = ["By the geometric mean of 4 queries", "derived from TPC-H", "q15", "other plan"];
    assert!(
        expected.iter().all(|words| done.stdout.contains(words)) && !done.stdout.contains("other rows"),
        "{}",
        done.stdout
    );
}

#[test]
#[ignore = "it loads 1.6 GB"]
fn slow_at_scale_1_the_answers_are_the_published_ones() {
    use pgversus::experiment::{Scale, SuiteData};
    crate::fixture::with_server(|server| {
        let data = SuiteData { name: "tpch-like".to_owned(), scale: Scale::of(1.0) };
        let (suite, target) = (data.definition().unwrap(), server.administering(DATABASE));
        pgversus::data::load_suite(suite, 1.0, true, &|| Ok(target.connect()?)).unwrap();
        let mut session = target.connect().unwrap();
        session.query("ANALYZE").unwrap();
        for (query, step) in (1..).zip((suite.steps)()) {
            let answer =
                Vec::from_iter(tpchgen::q_and_a::answers_sf1::answer(query).unwrap().trim().lines().skip(1));
            let rows = session.query(&step.scripts[0].1).unwrap();
            assert_eq!(rows.len(), answer.len(), "q{query}");
            let cells = rows
                .iter()
                .zip(answer)
                .flat_map(|(row, line)| line.split('|').enumerate().map(move |it| (row, it)));
            for (row, (column, expected)) in cells {
                let own: String = row.get(column).unwrap();
                let agrees = match (own.trim(), expected.trim()) {
                    // The crate has only the start of these keys.
                    (own, expected) if (query, column) == (11, 0) => own.starts_with(expected),
                    (own, expected) => match (own.parse::<f64>(), expected.parse::<f64>()) {
                        (Ok(own), Ok(expected)) => (own - expected).abs() <= 0.0051 + expected.abs() * 1e-7,
                        _ => own == expected,
                    },
                };
                assert!(agrees, "q{query}: {own} for {expected}");
            }
        }
    });
}

#[test]
fn a_background_load_runs_in_its_own_sides_time_and_is_not_counted() {
    let sandbox = Sandbox::new();
    sandbox.write("table.sql", "CREATE TABLE t AS SELECT 1 AS n");
    sandbox.write("lock.sql", "BEGIN;\nLOCK t;\nSELECT pg_sleep(0.05);\nCOMMIT;");
    sandbox.write("read.sql", "SELECT n FROM t;");
    sandbox.write("idle.sql", require("true"));
    let line = "--setup table.sql -f read.sql --background idle.sql --background-clients 2 --background-rate 100 --budget 5s --rounds 2";
    let result: &Value = &sandbox.compare(&format!("18 '18 --background=lock.sql' {line}"))["results"][0];
    assert!(number(&result["ratio"]) < 0.5 && result["schedule"] == "suspended", "{result}");
    // By the wall's clock, it would be twice as many.
    assert!((50.0..160.0).contains(&number(&result["baseline_background_rate"])), "{result}");

    sandbox.write("late.sql", "\\set n random(1, 20)\nSELECT 1 / (:n - 7);");
    let done =
        sandbox.run(&format!("compare 18 --setup table.sql -f read.sql --background late.sql {BRIEFLY}"));
    assert!(
        done.code == Some(4) && done.stdout.contains("the background failed"),
        "{}{}",
        done.stdout,
        done.stderr
    );
}
