//! Comparisons at a fixed rate, with timeouts, retries and new connections, and by pgbench.

use crate::sandbox::{Sandbox, finding, number, require};
use serde_json::json;

fn sleeping() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sleep.sql", "SELECT 1;\nSELECT pg_sleep(current_setting('test.sleep')::float);");
    sandbox
}

#[test]
fn at_a_fixed_rate_the_verdict_comes_from_mean_latency() {
    let sandbox = sleeping();
    let report = sandbox.compare("'18 test.sleep=0.02 --name=a' '18 test.sleep=0.1 --name=b' -f sleep.sql -R 20 -c 8 -r -T 0.5 --rounds 4");
    let result = &report["results"][0];
    assert_eq!(
        (&result["verdict"], &result["judged_by"], &result["target_rate"]),
        (&json!("slower"), &json!("latency"), &json!(20.0))
    );
    let mean = |side: &str| number(&result["metrics"]["latency_mean_us"][side]);
    assert!(
        (number(&result["ratio"]) - mean("baseline") / mean("side")).abs() < 1e-9
            && mean("side") >= 100_000.0
    );
    assert!((0.75..1.25).contains(&(number(&result["rate"]) / number(&result["baseline_rate"]))), "{result}");
    let commands = &result["commands"];
    assert!(
        number(&commands[1]["latency_us"]) >= 100_000.0 && number(&commands[0]["latency_us"]) < 50_000.0,
        "{commands}"
    );
    assert_eq!((&commands[1]["place"], finding(&report, "rate-missed")), (&json!("sleep.sql:2"), None));
    let text = sandbox.run("report").stdout;
    for words in [
        "times as long as a by mean latency",
        "p50",
        "p99",
        "server CPU/op",
        "each scheduled start",
        "SELECT pg_sleep(",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
}

#[test]
fn two_overloaded_sides_get_no_verdict() {
    let report = sleeping().compare(
        "'18 test.sleep=0.02' '18 test.sleep=0.002' -f sleep.sql -R 20000 -T 0.3 --rounds 4 --margin 90%",
    );
    assert!(finding(&report, "rate-missed").unwrap().contains("not sustained"));
    let result = &report["results"][0];
    assert!(result["verdict"] == "undecided" && result["seconds_to_decide"].is_null(), "{result}");
}

#[test]
fn a_side_that_fails_its_slow_operations_does_not_win_on_latency() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "shirk.sql",
        "\\set n :n + 1\nDO $$ BEGIN IF :n % 2 = 0 THEN IF current_setting('test.lose')::bool THEN RAISE serialization_failure; END IF;
         PERFORM pg_sleep(0.2); END IF; END $$",
    );
    let report = sandbox
        .compare("'18 test.lose=off' '18 test.lose=on' -f shirk.sql -D n=0 -R 20 -c 6 -T 1 --rounds 3");
    let result = &report["results"][0];
    assert!(number(&result["ratio"]) > 2.0 && result["verdict"] == "undecided", "{result}");
}

#[test]
fn a_timeout_on_one_side_is_slower_by_at_least_so_much_and_the_others_go_on() {
    let sandbox = sleeping();
    let report = sandbox.compare(
        "'18 test.sleep=0.01 --name=a' '18 test.sleep=3600 --name=b' '18 test.sleep=0.05' -f sleep.sql --timeout 2s -T 0.3 --rounds 4",
    );
    let [stuck, other] = [&report["results"][0], &report["results"][1]];
    assert_eq!(
        (&stuck["verdict"], &stuck["timed_out"], &stuck["low"]),
        (&json!("slower"), &json!("b"), &json!(null))
    );
    assert!((0.01 / 3600.0..0.5).contains(&number(&stuck["ratio"])), "{stuck}");
    assert!(stuck["cause"].as_str().unwrap().starts_with("sleep.sql:2: cancelled after 2 s"), "{stuck}");
    assert_eq!(
        (&other["verdict"], &other["timed_out"], &other["rounds"]),
        (&json!("slower"), &json!(null), &json!(4))
    );
    assert!(sandbox.run("report").expect_code(0).stdout.contains("b takes at least "));

    let reversed = sandbox.compare("'18 test.sleep=3600' '18 test.sleep=0.01' -f sleep.sql --timeout 2s");
    assert_eq!(reversed["results"][0]["verdict"], "faster");
}

#[test]
fn a_draw_that_hangs_on_every_side_is_held_against_none() {
    let sandbox = Sandbox::new();
    sandbox.write("rare.sql", "\\set n :n + 1\nSELECT pg_sleep(CASE WHEN :n = 50 THEN 3600 ELSE 0 END)");
    let result = &sandbox.run("compare --json 18 18 -f rare.sql -D n=0 --timeout 1s").expect_code(4).json()["results"]
        [0];
    assert!(
        result["verdict"] == "invalid"
            && result["cause"].as_str().unwrap().starts_with("every side timed out"),
        "{result}"
    );
}

#[test]
fn operations_can_have_new_connections_and_more_tries() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "fresh.sql",
        "\\set n :n + 1\n\\if :n % 2\nDO $$ BEGIN RAISE deadlock_detected; END $$;\n\\endif\nCREATE TEMP TABLE once ()",
    );
    let result = &sandbox
        .compare("18 18 -f fresh.sql -D n=0 -C --max-tries 2 -c 2 -M prepared -T 0.3 --rounds 1")["results"]
        [0];
    assert!(
        number(&result["rate"]) > 0.0 && number(&result["retries"]) > 0.0 && result["failed"] == 0,
        "{result}"
    );
}

#[test]
fn one_real_pgbench_can_measure_every_side() {
    let sandbox = sleeping();
    // It is 200 ms slower whenever our own driver runs it.
    let by_whom = "SELECT pg_sleep(CASE current_setting('application_name') WHEN 'pgbench' THEN current_setting('test.sleep')::float ELSE 0.2 END);\n";
    sandbox.write("who.sql", by_whom.to_owned() + &require(":given = 7"));
    let report = sandbox.compare("'12 test.sleep=0.005' '18 test.sleep=0.04' -f who.sql -D given=7 --driver pgbench --tcp -T 1 --rounds 3");
    let result = &report["results"][0];
    assert!(report["driver"] == "pgbench" && report["pgbench_version"].as_str().unwrap().starts_with("18."));
    assert!(result["verdict"] == "slower" && (10.0..25.1).contains(&number(&result["rate"])), "{result}");
    assert!(
        number(&result["metrics"]["client_cpu_us_per_op"]["side"]) > 0.0
            && result["metrics"]["latency_p99_us"]["side"].is_null()
    );
    assert!(finding(&report, "not-measured").unwrap().contains("percentiles"));
}
