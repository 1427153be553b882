//! The points of a sweep over settings share their rounds, and are compared with one another.

use crate::fixture::wait_until;
use crate::sandbox::{Sandbox, number};
use serde_json::{Value, json};

const SERIES: &str = "SELECT count(*) FROM generate_series(1, current_setting('app.rows')::int)";

/// For each comparison of two points: its side, the two values, and its rounds.
fn compared(report: &Value) -> Value {
    let entry = |it: &Value| {
        json!([it["side"], it["baseline_params"]["app.rows"], it["params"]["app.rows"], it["rounds"]])
    };
    report["sweep"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn each_value_is_set_against_the_first_and_the_one_before() {
    let sandbox = Sandbox::new();
    sandbox.write("series.sql", SERIES);
    let report = sandbox
        .compare("18 -f series.sql --sweep app.rows=2000,8000,32000 --rounds 5 --budget 2s --no-plans");

    assert_eq!(
        compared(&report),
        json!([["18", 2000, 8000, 5], ["18", 2000, 32000, 5], ["18", 8000, 32000, 5]])
    );
    for (entry, truth) in report["sweep"].as_array().unwrap().iter().zip([0.25, 0.0625, 0.25]) {
        assert!(
            (0.5..2.0).contains(&(number(&entry["ratio"]) / truth)) && entry["verdict"] == "slower",
            "{entry}"
        );
    }
    let text = sandbox.run("report").stdout.replace('\n', " ");
    assert!(
        text.contains("with app.rows=32000, 18 takes ") && text.contains("times as long as with 2000"),
        "{text}"
    );
}

#[test]
#[ignore = "slow"]
fn slow_a_point_that_times_out_leaves_the_others_paired_and_each_side_its_own_figures() {
    let sandbox = Sandbox::new();
    let sleep = "pg_sleep(current_setting('app.rows')::float * current_setting('app.each')::float)";
    sandbox.write("sleep.sql", format!("SELECT {sleep}"));
    let sides = "'18 app.each=0.001 --name=a' '18 app.each=0.004 --name=b'";
    let report = sandbox.compare(&format!(
        "{sides} -f sleep.sql --sweep app.rows=10,700,40 --timeout 2s -T 0.3 --rounds 2 --no-plans"
    ));

    assert_eq!(compared(&report), json!([["a", 10, 40, 2], ["b", 10, 40, 2]]));
    let results = report["results"].as_array().unwrap();
    assert_eq!(Value::from_iter(results.iter().map(|it| it["timed_out"].clone())), json!([null, "b", null]));
    for (result, rows) in [(&results[0], 10.0), (&results[2], 40.0)] {
        let share_asleep = |rate: &str, each: f64| number(&result[rate]) * rows * each;
        assert!(
            [share_asleep("baseline_rate", 0.001), share_asleep("rate", 0.004)]
                .iter()
                .all(|it| (0.3..=1.0).contains(it))
        );
    }
}

#[test]
fn queries_go_on_sharing_their_rounds_when_they_are_resumed() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("queries")).unwrap();
    ["queries/a.sql", "queries/b.sql"].into_iter().for_each(|name| sandbox.write(name, SERIES));
    let mut run = sandbox.start("compare 18 --queries queries --sweep app.rows=2000,8000 --rounds 6");
    wait_until("a round is stored", || {
        let done = sandbox.run("report --json");
        done.code == Some(0) && done.json()["results"][0]["rounds"].as_u64() >= Some(1)
    });
    run.kill().unwrap();
    run.wait().unwrap();

    let report = sandbox.run("resume --json").expect_code(0).json();
    assert_eq!(compared(&report), json!([["18", 2000, 8000, 6], ["18", 2000, 8000, 6]]));
}
