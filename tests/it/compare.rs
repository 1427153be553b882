//! Measuring and judging, with effects far too large for noise to flip.

use crate::sandbox::{BRIEFLY, Sandbox, finding, number, require};
use serde_json::json;

const SLEEP: &str = "SELECT pg_sleep(current_setting('test.sleep')::float)";

#[test]
fn a_planted_slowdown_is_found_stored_and_shown_again() {
    let sandbox = Sandbox::new();
    sandbox.write("sleep.sql", SLEEP);
    let report = sandbox.compare(
        "'18 test.sleep=0.01 --name=quick' '18 test.sleep=0.04 --name=slow' -f sleep.sql --budget 10s --rounds 6",
    );

    assert_eq!((&report["format"], &report["complete"]), (&json!(1), &json!(true)));
    assert!(report["sides"][1]["version"].as_str().unwrap().starts_with("18."));
    let result = &report["results"][0];
    for (field, expected) in [
        ("workload", json!("sleep.sql")),
        ("params", json!({"clients": 1})),
        ("baseline", json!("quick")),
        ("side", json!("slow")),
        ("verdict", json!("slower")),
        ("rounds", json!(6)),
        ("schedule", json!("sliced")),
        ("placement", json!("one-core")),
    ] {
        assert_eq!(result[field], expected, "{field}");
    }
    let [low, ratio, high] = ["low", "ratio", "high"].map(|field| number(&result[field]));
    assert!(0.15 < low && low < ratio && ratio < high && high < 0.6, "{result}");
    assert!((ratio - number(&result["rate"]) / number(&result["baseline_rate"])).abs() < 1e-9);
    assert!(number(&result["metrics"]["latency_p50_us"]["side"]) >= 40_000.0);
    for code in ["compiler-differs", "defaults-differ", "may-be-layout", "short-horizon", "client-bound"] {
        assert_eq!(finding(&report, code), None);
    }

    // Timed slices of so few operations would weigh the machine's moods unequally.
    let store = rusqlite::Connection::open(sandbox.home().join("results.sqlite")).unwrap();
    let counts = "SELECT max(different), max(most) FROM (
        SELECT count(DISTINCT value -> 2) AS different, max(value ->> 2) AS most
        FROM measurements, json_each(slices) WHERE side = 0 GROUP BY round)";
    let (different, most): (i64, i64) = store.query_row(counts, [], |row| row.try_into()).unwrap();
    assert!(different == 1 && most > 1, "{different} {most}");

    let id = report["run"].as_str().unwrap();
    let stored = sandbox.run(&format!("report {id} --json")).expect_code(0).json();
    assert_eq!(stored, report);
    let text = sandbox.run("report last").expect_code(0).stdout;
    assert!(text.contains("times as long as quick (95 % interval: ") && !text.contains('\x1b'), "{text}");
    assert!(sandbox.run("list").expect_code(0).stdout.contains(id));
    assert_eq!(sandbox.scratch_folders(), 0);
}

#[test]
#[ignore = "slow"]
fn slow_a_large_effect_stops_early_unless_the_precision_is_zero() {
    let sandbox = Sandbox::new();
    sandbox.write("sleep.sql", SLEEP);
    let sides = "'18 test.sleep=0.05' '18 test.sleep=0.005' -f sleep.sql";
    let early = &sandbox.compare(&format!("{sides} --budget 36s"))["results"][0];
    assert_eq!((&early["verdict"], &early["stopped_early"]), (&json!("faster"), &json!(true)));
    assert!(number(&early["rounds"]) >= 6.0);
    let whole = &sandbox.compare(&format!("{sides} --budget 8s --precision 0"))["results"][0];
    assert_eq!(whole["stopped_early"], false);
}

#[test]
fn the_oldest_and_the_newest_version_run_the_built_in_scripts() {
    run_the_built_in_scripts(&["9.5", "18"]);
}

#[test]
#[ignore = "slow: eleven versions"]
fn slow_every_version_runs_the_built_in_scripts() {
    let versions = ["9.5", "9.6", "10", "11", "12", "13", "14", "15", "16", "17", "18"];
    let report = run_the_built_in_scripts(&versions);
    assert!(finding(&report, "defaults-differ").unwrap().contains("16 and 17) against on (18)"));
}

fn run_the_built_in_scripts(versions: &[&str]) -> serde_json::Value {
    let report =
        Sandbox::new().compare(&format!("{} -s 1 -b tpcb-like -c 2 --tcp {BRIEFLY}", versions.join(" ")));
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), versions.len() - 1);
    for result in results {
        assert!(
            number(&result["rate"]) > 0.0 && number(&result["metrics"]["wal_bytes_per_op"]["side"]) > 100.0
        );
        // One round gives a ratio, and nothing to be sure about.
        assert_eq!((&result["low"], &result["verdict"]), (&json!(null), &json!("undecided")));
    }
    assert!(finding(&report, "short-horizon").unwrap().contains("no checkpoint or autovacuum"));
    assert!(finding(&report, "compiler-differs").unwrap().contains("gcc 4.8"));
    let defaults = finding(&report, "defaults-differ").unwrap();
    assert!(defaults.contains("against on (18)") && !defaults.contains("track_activity_query_size"));
    report
}

#[test]
fn each_script_and_number_of_clients_is_a_case() {
    let report = Sandbox::new().compare(&format!(
        "18 '18 --protocol=simple' '18 --protocol=extended' -s 1 -b simple-update -b select-only -c 1,3 -j 2 {BRIEFLY}"
    ));
    let results = report["results"].as_array().unwrap().iter().step_by(2);
    let cases: Vec<_> =
        results.map(|result| format!("{} {}", result["workload"], result["params"]["clients"])).collect();
    assert_eq!(
        cases,
        ["\"simple-update\" 1", "\"simple-update\" 3", "\"select-only\" 1", "\"select-only\" 3"]
    );
}

#[test]
#[ignore = "slow"]
fn slow_rare_long_stalls_are_billed_to_their_side() {
    // Every tenth operation stalls for far longer than a slice: 20 ms on average, against 2 ms.
    let sandbox = Sandbox::new();
    sandbox.write(
        "stall.sql",
        "\\set n :n + 1\nSELECT pg_sleep(CASE WHEN :n % 10 = 0 THEN current_setting('test.stall')::float ELSE 0.002 END)",
    );
    for (clients, schedule) in [(1, "sliced"), (3, "sliced"), (3, "suspended")] {
        let line = format!(
            "'18 test.stall=0.002' '18 test.stall=0.18' -f stall.sql -D n=0 -c {clients} --budget 4s --rounds 1 --schedule {schedule}"
        );
        let result = &sandbox.compare(&line)["results"][0];
        let per_client = number(&result["rate"]) / f64::from(clients);
        assert!((20.0..70.0).contains(&per_client), "{result}");
    }
}

#[test]
fn the_cpu_of_parallel_workers_that_have_exited_is_counted() {
    let sandbox = Sandbox::new();
    sandbox.write("count.sql", "SELECT count(md5(g::text)) FROM generate_series(1, 100000) g");
    let report = sandbox.compare("18 '18 debug_parallel_query=on' -f count.sql -T 1 --rounds 1");
    let result = &report["results"][0];
    let cpu = &result["metrics"]["server_cpu_us_per_op"];
    // The worker does all of it; the leader alone would show next to nothing.
    assert!(number(&cpu["side"]) > 0.4 * number(&cpu["baseline"]), "{cpu}");
}

#[test]
fn a_script_that_keeps_the_driver_busy_is_client_bound() {
    let sandbox = Sandbox::new();
    sandbox.write("busy.sql", "\\set x permute(random(0, 99999), 100000)\n".repeat(5000) + "SELECT 1");
    let report = sandbox.compare("18 18 -f busy.sql --margin 99% -T 0.5 --rounds 4");
    assert!(finding(&report, "client-bound").is_some(), "{report}");
    assert_ne!(report["results"][0]["verdict"], "same");
}

#[test]
fn a_side_that_breaks_after_its_first_operation_is_invalid_and_never_faster() {
    let sandbox = Sandbox::new();
    for (trouble, cause) in [
        ("SELECT 1 / 0", "division by zero"),
        ("SELECT pg_terminate_backend(pg_backend_pid())", "terminating connection"),
        ("COPY (SELECT 1) TO PROGRAM 'kill -KILL $PPID'", "terminated by signal 9"),
    ] {
        let script = format!(
            "\\set n :n + 1\nSELECT current_setting('test.bad') AS bad \\gset\n\\if :bad and :n > 3\n{trouble};\n\\endif"
        );
        sandbox.write("bad.sql", script);
        let done = sandbox.run(
            "compare --json '18 test.bad=off' '18 test.bad=on --name=broken' -f bad.sql -D n=0 -c 2 -j 2",
        );
        let result = &done.expect_code(4).json()["results"][0];
        assert_eq!((&result["verdict"], &result["ratio"]), (&json!("invalid"), &json!(null)));
        let given = result["cause"].as_str().unwrap();
        assert!(given.starts_with("on broken: ") && given.contains(cause), "{given}");
    }
}

#[test]
fn transactions_that_lose_a_race_do_not_count() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "race.sql",
        "\\set n :n + 1\nBEGIN;\nSELECT pg_sleep(0.005);\nDO $$ BEGIN IF :n % 10 > 0 AND current_setting('test.lose')::bool \
         THEN RAISE serialization_failure; END IF; END $$;\nCOMMIT;",
    );
    let report = sandbox.compare("'18 test.lose=off' '18 test.lose=on' -f race.sql -D n=0 -T 1 --rounds 1");
    let result = &report["results"][0];
    assert!(number(&result["ratio"]) < 0.4 && number(&result["failed"]) > 0.0, "{result}");
    assert_eq!(result["baseline_failed"], 0);
}

#[test]
fn one_side_alone_gets_a_rate_and_no_ratio() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", require("current_setting('max_connections')::int > 120"));
    let result = &sandbox.compare(&format!("18 -f one.sql -c 120 {BRIEFLY}"))["results"][0];
    assert!(number(&result["rate"]) > 0.0);
    assert!(
        ["baseline", "baseline_rate", "ratio", "low", "high"].iter().all(|field| result[field].is_null())
    );
}
