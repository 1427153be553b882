//! What is seen of real servers while they are measured, and the findings and explanations that come of it.

use crate::sandbox::{BRIEFLY, Sandbox, finding, number};
use serde_json::{Value, json};

/// Findings that say that the sides differ.
const OF_A_DIFFERENCE: [&str; 9] = [
    "plan-differs",
    "plan-unstable",
    "results-differ",
    "index-cleanup-skipped",
    "reads-are-writing",
    "background-work",
    "server-warned",
    "defaults-differ",
    "not-measured",
];

fn metric(result: &Value, name: &str) -> [f64; 2] {
    ["baseline", "side"].map(|side| number(&result["metrics"][name][side]))
}

fn sides_with<'a>(report: &'a Value, code: &str) -> Vec<&'a str> {
    let found = report["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == code);
    found
        .flat_map(|finding| finding["sides"].as_array().unwrap())
        .map(|side| side.as_str().unwrap())
        .collect()
}

fn deleting(rows: u32, then: &str) -> String {
    format!(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, {rows});
         DELETE FROM t WHERE id <= {rows} * 0.015;\n{then};"
    )
}

#[test]
fn identical_sides_have_no_explanation_and_no_finding_about_a_difference() {
    let sandbox = Sandbox::new();
    // The sleep keeps a busy machine's noise well within the margin.
    sandbox.write(
        "q.sql",
        "\\set aid random(1, 100000)\nSELECT abalance FROM pgbench_accounts WHERE aid = :aid;\nSELECT pg_sleep(0.03);",
    );
    let report = sandbox.compare("18 18 -s 1 -f q.sql --rounds 5 --budget 6s --margin 50%");
    let result = &report["results"][0];
    assert_eq!((&result["verdict"], &result["explanation"]), (&json!("same"), &Value::Null));
    assert_eq!(OF_A_DIFFERENCE.map(|code| finding(&report, code)), [None; 9]);
    assert_eq!(result["statements"][0]["same_results"], true);
    for side in ["baseline", "side"] {
        let parts =
            result["time_us_per_op"].as_object().unwrap().values().filter_map(|part| part[side].as_f64());
        let rate = number(&result[if side == "side" { "rate" } else { "baseline_rate" }]);
        assert!((parts.sum::<f64>() * rate / 1e6 - 1.0).abs() < 1e-6, "{result}");
    }
}

#[test]
fn counters_are_exact_on_old_and_new_versions_however_short_the_round() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE t AS SELECT generate_series(1, 226 * 100) AS id");
    sandbox.write("q.sql", "SELECT count(*) FROM (SELECT id FROM t ORDER BY -id OFFSET 0) sorted");
    let report =
        sandbox.compare("9.5 14 18 --set work_mem=64kB --setup setup.sql -f q.sql -c 2 -T 0.1 --rounds 2");
    for result in report["results"].as_array().unwrap() {
        assert_eq!(
            (metric(result, "buffers_per_op"), metric(result, "temp_files_per_op")),
            ([100.0; 2], [1.0; 2])
        );
        for name in [
            "temp_bytes_per_op",
            "context_switches_per_op",
            "server_memory_bytes",
            "server_user_cpu_us_per_op",
        ] {
            assert!(metric(result, name).iter().all(|value| *value > 0.0), "{name}: {result}");
        }
    }
    assert!(finding(&report, "not-measured").unwrap().starts_with("On 9.5, waiting for anything but"));
}

#[test]
fn what_cannot_be_had_is_named_and_never_zero() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT pg_sleep(0.01)");
    let report = sandbox.compare(
        "'9.6 track_counts=off' '18 logging_collector=on' '18 --sampling=off' -f q.sql -T 1 --rounds 1",
    );
    let ([result, unsampled], findings) =
        ([0, 1].map(|index| &report["results"][index]), report["findings"].to_string());
    assert!(findings.contains("track_counts is off") && findings.contains("the log goes to"), "{findings}");
    let sleep = &result["time_us_per_op"]["wait-sleep"];
    assert!(sleep["baseline"].is_null() && number(&sleep["side"]) > 5000.0, "{sleep}");
    assert!(
        result["metrics"]["buffers_per_op"]["baseline"].is_null() && unsampled["waits_us_per_op"].is_null()
    );
    assert!(!result["usage"].as_array().unwrap().is_empty() && unsampled["usage"] == json!([]));
}

#[test]
fn a_vacuum_in_the_setup_that_bypassed_the_indexes_is_found_and_explains_the_loss() {
    let sandbox = Sandbox::new();
    sandbox.write("plain.sql", deleting(1_000_000, "VACUUM t"));
    sandbox.write("thorough.sql", deleting(1_000_000, "VACUUM (INDEX_CLEANUP ON) t"));
    // One lookup would be too small a part of a round trip for a busy machine to show the loss.
    sandbox.write("min.sql", "SELECT (SELECT min(id) FROM t WHERE id > -n) FROM generate_series(1, 50) n");
    let sides = "'13 --setup=plain.sql --name=13' '14 --setup=plain.sql --name=14' '14 --setup=thorough.sql'";
    let report =
        sandbox.compare(&format!("{sides} -f min.sql -M prepared --no-settle --rounds 6 --budget 25s"));
    let [bypassed, cleaned] = [0, 1].map(|index| &report["results"][index]);
    assert_eq!(sides_with(&report, "index-cleanup-skipped"), ["14"]);
    assert!(
        finding(&report, "index-cleanup-skipped")
            .unwrap()
            .contains("indexes of t and left 15,000 dead entries")
    );
    assert_eq!(
        (&bypassed["verdict"], &bypassed["explanation"]["metrics"][0]),
        (&json!("slower"), &json!("buffers_per_op"))
    );
    let ([before, after], [_, cured]) =
        (metric(bypassed, "buffers_per_op"), metric(cleaned, "buffers_per_op"));
    assert!(after > 10.0 * before && cured < 1.5 * before, "{before} {after} {cured}");
}

#[test]
#[ignore = "slow"]
fn slow_a_bypass_by_a_job_or_by_autovacuum_is_found_and_rows_never_vacuumed_are_not() {
    let sandbox = Sandbox::new();
    sandbox
        .write("setup.sql", deleting(100_000, "ALTER TABLE t SET (autovacuum_analyze_threshold = 1000000)"));
    sandbox.write("vacuum.sql", "VACUUM t");
    let report =
        sandbox.compare("13 14 18 --setup setup.sql --no-settle --job vacuum.sql --fresh --rounds 1");
    assert_eq!(sides_with(&report, "index-cleanup-skipped"), ["14", "18"]);
    assert!(finding(&report, "index-cleanup-skipped").unwrap().contains("the workload's VACUUM"));

    sandbox.write("read.sql", "SELECT count(*) FROM t");
    sandbox.write(
        "later.sql",
        "VACUUM t; DELETE FROM t WHERE id < 40000; SELECT count(*) FROM t WHERE id + 0 > 0; ANALYZE t",
    );
    let report =
        sandbox.compare(&format!("18 --setup setup.sql --setup later.sql --no-settle -f read.sql {BRIEFLY}"));
    assert_eq!(finding(&report, "index-cleanup-skipped"), None);

    let eager = "autovacuum_naptime=1s autovacuum_vacuum_scale_factor=0 autovacuum_vacuum_cost_delay=0";
    let sides = format!("'18 autovacuum=off' '14 {eager} --name=14' '18 {eager} --name=18'");
    let report =
        sandbox.compare(&format!("{sides} --setup setup.sql --no-settle -f read.sql -T 3 --rounds 1"));
    assert_eq!(sides_with(&report, "index-cleanup-skipped"), ["14", "18"]);
    assert!(finding(&report, "index-cleanup-skipped").unwrap().contains("autovacuum skipped"));
    assert!(finding(&report, "background-work").unwrap().contains("met 0 autovacuums"));
}

#[test]
fn reading_fresh_rows_is_writing_with_or_without_checksums_and_reading_settled_ones_is_not() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE t AS SELECT generate_series(1, 50000) AS id");
    sandbox.write("read.sql", "SELECT count(*) FROM t");
    let flags = format!("13 18 --setup setup.sql -f read.sql {BRIEFLY}");
    let fresh = sandbox.compare(&format!("{flags} --no-settle"));
    assert_eq!(sides_with(&fresh, "reads-are-writing"), ["13", "18"]);
    assert!(finding(&fresh, "reads-are-writing").unwrap().contains("dirtied 22"), "{fresh}");
    assert_eq!(finding(&sandbox.compare(&flags), "reads-are-writing"), None);

    sandbox.write("write.sql", "UPDATE t SET id = id");
    let report =
        sandbox.compare(&format!("18 --setup setup.sql --sequence --job write.sql -f read.sql {BRIEFLY}"));
    let found = Vec::from_iter(
        report["findings"].as_array().unwrap().iter().filter(|it| it["code"] == "reads-are-writing"),
    );
    assert!(matches!(found[..], [only] if only["workload"] == "read.sql"), "{found:?}");
}

#[test]
fn waiting_for_the_commit_is_laid_to_wal() {
    let (sandbox, disk) = (Sandbox::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    sandbox.write("setup.sql", "CREATE TABLE t (id int)");
    sandbox.write("q.sql", "INSERT INTO t VALUES (1)");
    let on_disk = format!("--data-dir={}", disk.path().display());
    let report = sandbox.compare(&format!("'18 synchronous_commit=off {on_disk}' '18 {on_disk}' --setup setup.sql -f q.sql -M prepared -T 0.7 --rounds 6"));
    let why = &report["results"][0]["explanation"];
    assert!(why["time"].as_array().is_some_and(|parts| parts.contains(&json!("wait-wal"))), "{report}");
    assert!(why["text"].as_str().unwrap().contains("waiting for WAL (IO:Wal"), "{why}");
}

#[test]
#[ignore = "slow"]
fn slow_warnings_checkpoints_and_drift_are_found_on_the_side_that_has_them() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE t (id int)");
    sandbox.write(
        "q.sql",
        "DO $$ BEGIN INSERT INTO t VALUES (1); IF current_setting('a.odd')::bool THEN RAISE WARNING 'row % is odd', random(); END IF; END $$;
         SELECT pg_sleep(0.001 + CASE WHEN current_setting('a.odd')::bool THEN count(*) * 1e-5 ELSE 0 END) FROM t",
    );
    let report = sandbox.compare("'18 a.odd=off --name=calm' '18 a.odd=on --name=odd' --set fsync=off --setup setup.sql -f q.sql -T 1.5 --rounds 4");
    assert_eq!(sides_with(&report, "server-warned"), ["odd"]);
    assert!(finding(&report, "server-warned").unwrap().contains(" is odd\" ("));
    let drift = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["message"].as_str().unwrap().contains("throughput fell"));
    assert!(drift.is_some_and(|it| it["sides"].as_array().unwrap().contains(&json!("odd"))), "{report}");

    sandbox.write("bulk.sql", "INSERT INTO t SELECT generate_series(1, 20000)");
    let small = "--initdb=--wal-segsize=1 max_wal_size=2MB min_wal_size=2MB";
    let report = sandbox.compare(&format!(
        "18 '18 {small} --name=small' --set fsync=off --setup setup.sql -f bulk.sql -T 1 --rounds 1"
    ));
    assert!(
        finding(&report, "background-work").unwrap().contains("met 0 checkpoints and small met"),
        "{report}"
    );
    assert!(finding(&report, "server-warned").unwrap().contains("A larger max_wal_size"));
}

#[test]
fn a_side_that_works_during_the_others_slices_is_found() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "setup.sql",
        "CREATE FUNCTION slow(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
           $$ BEGIN WHILE current_setting('autovacuum')::bool LOOP END LOOP; RETURN id; END $$;
         CREATE TABLE t AS SELECT generate_series(1, 1000) AS id; CREATE INDEX ON t (slow(id))",
    );
    sandbox.write("q.sql", "SELECT 1");
    let sides = "'18 autovacuum=off' '18 autovacuum_naptime=1s --name=busy'";
    let report =
        sandbox.compare(&format!("{sides} --setup setup.sql --no-settle -f q.sql --rounds 1 --budget 12s"));
    assert_eq!(
        (sides_with(&report, "background-work"), &report["results"][0]["schedule"]),
        (vec!["busy"], &json!("sliced"))
    );
}
