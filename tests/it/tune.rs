//! `tune`, on workloads whose speed their settings dictate.

use crate::sandbox::{Sandbox, number};
use serde_json::json;
use std::fs;
use std::io::{BufRead, BufReader};

#[test]
fn a_captured_query_that_cannot_be_run_is_named_beside_the_answer() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("q")).unwrap();
    sandbox.write("q/one.sql", "-- calls: 1\nSELECT 1");
    sandbox.write("q/gone.sql", "-- calls: 3\nSELECT * FROM gone");
    let text = sandbox.run("tune 18 --queries q --budget 2s").expect_code(0).stdout.replace('\n', " ");
    assert!(text.contains("1 query with 75 % of the calls could not be run"), "{text}");
    let report = sandbox.run("report --json").json();
    assert_eq!(report["planned_only"].as_array().unwrap().len(), 1, "{report}");
}

#[test]
fn queries_that_would_need_a_long_measurement_are_sent_to_a_mix() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("q")).unwrap();
    sandbox.write("q/add.sql", "INSERT INTO t VALUES (1)");
    sandbox.write("setup.sql", "CREATE TABLE t (a int)");
    let line = "tune 18 --setup setup.sql --queries q --vary max_wal_size=4GB --budget 2s";
    let text = sandbox.run(&format!("{line} --html r.html")).expect_code(0).stdout;
    assert!(text.contains("Passed over (queries take -T only with --mix):"), "{text}");
    assert!(text.contains("1 setting had to be passed over") && !text.contains("second side"), "{text}");
    assert!(fs::read_to_string(sandbox.path("r.html")).unwrap().contains("<h1>Tuning 18</h1>"));
    sandbox.run(&format!("{line} --mix -T 0.1")).expect_code(0);
}

#[test]
fn a_spill_leads_to_work_mem_and_the_file_is_a_side_of_compare() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "q.sql",
        "SELECT count(*), pg_sleep(CASE current_setting('work_mem') WHEN '64kB' THEN 0.05 ELSE 0.005 END)
         FROM (SELECT g FROM generate_series(1, 5000) g ORDER BY -g) sorted",
    );
    let line = "tune '18 work_mem=64kB' -f q.sql --keep jit --budget 10s --margin 20%";
    let report = sandbox.run(&format!("{line} --json --html r.html")).expect_code(0).json();
    let tune = &report["tuned"];
    assert_eq!(
        (&tune["outcome"], &tune["settings"]),
        (&json!("faster"), &json!({ "work_mem": "4MB" })),
        "{tune}"
    );
    assert!(
        number(&tune["gain"]["low"]) > 2.0 && tune["gain"]["ratio"] == report["results"][0]["ratio"],
        "{tune}"
    );
    let file = fs::read_to_string(sandbox.path("tuned.conf")).unwrap();
    assert!(
        file.contains("# Was 64kB.")
            && file.contains("temporary files")
            && file.ends_with("work_mem = '4MB'\n"),
        "{file}"
    );
    assert!(fs::read_to_string(sandbox.path("r.html")).unwrap().contains("The search, by its own figures"));
    let again = sandbox.compare("'18 work_mem=64kB tuned.conf' -f q.sql -T 0.1 --rounds 1");
    assert_eq!(again["sides"][0]["settings"], tune["settings"]);
    assert!(
        sandbox
            .run("tune '18 tuned.conf' -f q.sql")
            .expect_code(2)
            .stderr
            .contains("one of this run's inputs")
    );

    // The memory is too little for any more.
    let done = sandbox.run(&format!("{line} --memory 100MB")).expect_code(0);
    assert!(
        done.stdout.contains("Keep what you have") && done.stdout.contains("could take more memory"),
        "{}",
        done.stdout
    );
    assert_eq!(fs::read_to_string(sandbox.path("tuned.conf")).unwrap(), "");
}

#[test]
#[ignore = "slow"]
fn slow_a_killed_search_goes_on_drops_a_needless_line_and_leads_with_the_query_that_lost() {
    let sandbox = Sandbox::new();
    let sleep = |calls, cases| format!("-- calls: {calls}\nSELECT pg_sleep(CASE {cases} END)");
    let (first, second) =
        ("current_setting('cpu_tuple_cost') = '1'", "current_setting('seq_page_cost') = '2'");
    fs::create_dir(sandbox.path("q")).unwrap();
    sandbox.write(
        "q/often.sql",
        sleep(1000, format!("WHEN {second} THEN 0.002 WHEN {first} THEN 0.012 ELSE 0.05")),
    );
    sandbox.write("q/seldom.sql", sleep(1, format!("WHEN {second} THEN 0.03 ELSE 0.002")));
    let mut child = sandbox.start(
        "tune 18 --queries q --vary cpu_tuple_cost=1 --vary seq_page_cost=2 --budget 30s --margin 40%",
    );
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(progress.any(|line| line.starts_with("Best so far, not yet proved: cpu_tuple_cost=1")));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(
        sandbox.run("report").stdout.contains("Nothing is proved yet")
            && !sandbox.path("tuned.conf").exists()
    );

    let tune = &sandbox.run("resume --json").expect_code(0).json()["tuned"];
    let mut tried = Vec::from_iter(tune["trials"].as_array().unwrap().iter().map(|trial| &trial["outcome"]));
    // On a busy machine, a value may need a second trial.
    tried.retain(|outcome| **outcome != "too close to call");
    assert_eq!(json!(tried), json!(["taken", "taken", "not needed"]), "{tune}");
    let file = fs::read_to_string(sandbox.path("tuned.conf")).unwrap();
    assert!(file.lines().nth(1).unwrap().starts_with("# The tuned settings slow down seldom.sql"), "{file}");
    assert_eq!(
        Vec::from_iter(file.lines().filter(|it| !it.starts_with('#') && !it.is_empty())),
        ["seq_page_cost = '2'"]
    );
}

#[test]
fn nothing_is_won_by_risk_or_by_putting_work_off() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.conf", "port = 1\n");
    for (flags, expected) in [
        ("--vary synchronous_commit=on,off", "a crash loses the last commits"),
        ("--vary enable_seqscan=false", "planner method"),
        ("--vary autovacuum=0", "no longer vacuumed"),
        ("--vary wrok_mem", "did you mean work_mem?"),
        ("--vary work_mem=much", "cannot honour work_mem=much"),
        ("--vary jit --keep JIT", "both --vary and --keep"),
        ("-o mine.conf", "was not written by tune"),
        ("-c 1,2", "one number of clients"),
    ] {
        let done = sandbox.run(&format!("tune 18 {flags}")).expect_code(2);
        assert!(
            done.stderr.contains(expected) && !done.stderr.contains("Loading"),
            "{flags}: {}",
            done.stderr
        );
    }
    // It would be ten times as fast with either.
    sandbox.write("setup.sql", "CREATE TABLE t (a int)");
    sandbox.write(
        "q.sql",
        "INSERT INTO t SELECT 1 FROM pg_sleep(CASE WHEN current_setting('max_wal_size') = '1GB'
         AND current_setting('fsync') = 'on' THEN 0.02 ELSE 0.002 END)",
    );
    let line = "tune 18 --setup setup.sql -f q.sql --vary fsync --vary max_wal_size=4GB --budget 2s --json";
    for (time, trials) in [("", 0), ("-T 0.1", 1)] {
        let tune = &sandbox.run(&format!("{line} {time}")).expect_code(0).json()["tuned"];
        assert_eq!(
            (&tune["outcome"], tune["trials"].as_array().unwrap().len()),
            (&json!("keep"), trials),
            "{tune}"
        );
        assert!(tune["left_alone"]["max_wal_size"].as_str().unwrap().contains("two checkpoints"), "{tune}");
    }
}
