//! `attribute` and `bisect`, on sides whose speed their settings dictate. Commits are in `source.rs`.

use crate::sandbox::{Sandbox, number};
use serde_json::{Value, json};

/// Those of a search are many short measurements, which other tests' load must not flip.
pub const QUICKLY: &str = "--budget 5s --margin 10%";

/// It sleeps for 2 ms, times `factor`. In there, `is_on(NAME)?` is 1 if the setting a.NAME is on.
fn write_script(sandbox: &Sandbox, factor: &str) {
    let factor = factor
        .replace("is_on(", "(current_setting('a.")
        .replace(")?", "', true) IS NOT DISTINCT FROM 'on')::int");
    sandbox.write("q.sql", format!("SELECT pg_sleep(0.002 * ({factor}))"));
}

fn causes(report: &Value) -> Value {
    report["attribution"].as_array().unwrap().iter().map(|cause| cause["settings"].clone()).collect()
}

#[test]
#[ignore = "slow"]
fn slow_two_of_32_settings_are_named_with_their_ratios_and_the_risk() {
    let sandbox = Sandbox::new();
    let idle =
        String::from_iter((1..=28).map(|number| format!("{}.s{number} = on\n", ["a", "z"][number % 2])));
    sandbox.write(
        "tuned.conf",
        idle + "a.fast = on\nsynchronous_commit = off\nwal_level = minimal\nmax_wal_senders = 0\n",
    );
    write_script(
        &sandbox,
        "(6 - 5 * is_on(fast)?) * CASE current_setting('synchronous_commit') WHEN 'on' THEN 3 ELSE 1 END",
    );
    let done = sandbox.run(&format!("attribute 18 '18 tuned.conf' -f q.sql {QUICKLY} --json")).expect_code(0);
    let report = done.json();

    assert!(
        done.stderr.contains("among 32 differing settings")
            && !done.stderr.contains("settings + ")
            && done.stderr.contains("max_wal_senders, wal_level cannot start apart")
    );
    assert_eq!(causes(&report), json!([["a.fast"], ["synchronous_commit"]]));
    let [first, second] = [0, 1].map(|index| &report["attribution"][index]);
    assert!(
        (2.5..6.5).contains(&number(&first["ratio"])) && (1.5..3.3).contains(&number(&second["ratio"])),
        "{report}"
    );
    assert_eq!([&first["gives_up_durability"], &second["gives_up_durability"]], [false, true]);
    assert!((0.7..1.4).contains(&number(&report["unexplained"]["settings"]["ratio"])));
    let text = sandbox.run("report --markdown r.md").stdout;
    assert!(text.contains("  a.fast = 'on'\n  synchronous_commit = 'off'  # gives up durability"), "{text}");

    let markdown = std::fs::read_to_string(sandbox.path("r.md")).unwrap();
    sandbox.write("again.toml", markdown.split_once("```toml\n").unwrap().1.trim_end_matches("```\n"));
    let again = sandbox.run("run again.toml --dry-run --json").expect_code(0).json();
    assert_eq!(again["sides"].as_array().unwrap().len(), 5);
}

#[test]
fn a_pair_that_works_only_together_is_one_cause() {
    let sandbox = Sandbox::new();
    write_script(&sandbox, "15 - 14 * is_on(b)? * is_on(e)?");
    let report = sandbox.run(&format!(
        "attribute 18 '18 a.a=on a.b=on a.c=on a.d=on a.e=on a.f=on' -f q.sql {QUICKLY} --json"
    ));
    assert_eq!(causes(&report.expect_code(0).json()), json!([["a.b", "a.e"]]));
    assert!(sandbox.run("report").stdout.contains("they work only together"));
}

#[test]
fn what_the_build_does_is_left_unexplained() {
    let sandbox = Sandbox::new();
    write_script(&sandbox, "CASE WHEN version() ~ ' 18' THEN 1 ELSE 15 END");
    let line =
        format!("attribute '14 vacuum_defer_cleanup_age=1' '18 io_method=sync' -f q.sql {QUICKLY} --json");
    let report = sandbox.run(&line).expect_code(0).json();
    assert!(causes(&report) == json!([]) && number(&report["unexplained"]["build"]["low"]) > 2.0, "{report}");
}

fn bisect(sandbox: &Sandbox, factors: &[f64]) -> Value {
    sandbox.write("q.sql", "SELECT pg_sleep(0.002 * current_setting('a.factor')::float)");
    let sides = String::from_iter(
        factors.iter().enumerate().map(|(index, factor)| format!("'18 a.factor={factor} --name=s{index}' ")),
    );
    sandbox.run(&format!("bisect {sides} -f q.sql {QUICKLY} --json")).expect_code(0).json()["bisect"].take()
}

#[test]
fn the_right_one_of_six_sides_is_found() {
    let sandbox = Sandbox::new();
    let found = bisect(&sandbox, &[1.0, 1.0, 1.0, 1.0, 15.0, 15.0]);
    assert_eq!([&found["outcome"], &found["last_before"], &found["first_after"]], ["found", "s3", "s4"]);
    assert!(sandbox.run("report").stdout.contains("The change comes between s3 and s4"));

    sandbox.write("q.sql", "SELECT pg_sleep(CASE WHEN version() ~ 'SQL 12' THEN 0.002 ELSE 0.03 END)");
    let report = sandbox.run(&format!("bisect 12 14 -f q.sql {QUICKLY} --json")).expect_code(0).json();
    assert!(report["bisect"]["last_before"].as_str().unwrap().starts_with("12."), "{report}");
}

#[test]
#[ignore = "slow"]
fn slow_a_gradual_or_absent_change_is_called_so() {
    let sandbox = Sandbox::new();
    let gradual = bisect(&sandbox, &[1.0, 1.7, 2.9, 4.9, 8.4]);
    assert_eq!(
        [&gradual["outcome"], &gradual["last_before"], &gradual["first_after"]],
        ["gradual", "s0", "s4"]
    );
    assert_eq!(bisect(&sandbox, &[3.0; 4]), Value::Null);
}

#[test]
fn what_cannot_be_searched_is_refused_at_once() {
    let sandbox = Sandbox::without_builds();
    for (line, expected) in [
        ("attribute 17 18", "the same settings"),
        ("attribute 18 '18 jit=off' -c 1,2", "takes one case"),
        ("attribute postgres://127.0.0.1:9/x '18 jit=off'", "servers that it can start itself"),
        ("bisect 18", "needs a row of sides"),
        ("bisect --git . main", "an old and a new commit"),
    ] {
        let done = sandbox.run(line).expect_code(2);
        assert!(done.stderr.contains(expected), "{line}: {}", done.stderr);
    }
}
