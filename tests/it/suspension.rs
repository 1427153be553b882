//! Sides that are stopped while it is another's turn.

use crate::cleanup::{is_running, servers};
use crate::fixture::wait_until;
use crate::sandbox::{Done, Sandbox, number, require};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use std::process::Child;
use std::time::Duration;

const SETUP: &str = "CREATE TABLE t (n int); CREATE INDEX ON t (n)";
const INSERT: &str = "INSERT INTO t SELECT generate_series(1, current_setting('app.rows')::int)";
const WRITERS: &str = "'18 app.rows=500' '18 app.rows=2500' --setup setup.sql";

fn with_writers() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", SETUP);
    sandbox.write("insert.sql", INSERT);
    sandbox
}

fn schedule(result: &Value) -> [&Value; 2] {
    [&result["schedule"], &result["schedule_reason"]]
}

#[test]
fn a_script_and_a_job_that_write_are_suspended_and_billed_for_their_own_work() {
    let sandbox = with_writers();
    sandbox.write("job.sql", INSERT.replace("::int", "::int * 20"));
    for workload in ["-f insert.sql", "--job job.sql"] {
        let report = sandbox.compare(&format!("{WRITERS} {workload} --budget 3s --rounds 2 --no-plans"));
        let result = &report["results"][0];
        assert_eq!(schedule(result), [&json!("suspended"), &json!("writes")]);
        assert!((0.1..0.5).contains(&number(&result["ratio"])), "{result}");
    }
    let text = sandbox.run("report").stdout.replace('\n', " ");
    assert!(text.contains("The schedule is suspended, since the workload writes."), "{text}");
}

/// By the wall's clock, each sleep would pass in the other sides' turns.
#[test]
fn a_server_sleeps_and_times_out_by_its_sides_clock() {
    let sandbox = Sandbox::new();
    let slept = require("clock_timestamp() - now() >= '100 ms'");
    sandbox.write("sleep.sql", format!("BEGIN; SELECT pg_sleep(0.1); {slept} END;"));
    let report = sandbox.compare("9.5 14 18 -f sleep.sql -T 0.5 --rounds 1 --schedule suspended --no-plans");
    for result in report["results"].as_array().unwrap() {
        for rate in [&result["rate"], &result["baseline_rate"]] {
            assert!((2.0..=10.1).contains(&number(rate)), "{result}");
        }
    }

    // With five sides, the statement takes at least 1.5 s of the wall's time.
    sandbox.write("sleep.sql", "SET statement_timeout = '1200ms'; SELECT pg_sleep(0.3)");
    sandbox
        .compare(&format!("{} --job sleep.sql --rounds 1 --schedule suspended --no-plans", "18 ".repeat(5)));
}

#[test]
fn what_cannot_be_suspended_runs_whole_and_says_why() {
    let sandbox = with_writers();
    let command = format!("{WRITERS} --job-command 'psql -f insert.sql' --rounds 1 --budget 1s");
    assert_eq!(schedule(&sandbox.compare(&command)["results"][0]), [&json!("whole"), &json!("programs")]);
    sandbox.refuses(&format!("{command} --schedule suspended"), &["other programs", "leave it out"]);
    sandbox.refuses("18 18 --job insert.sql --cold --schedule suspended", &["the disk would go on reading"]);
}

#[test]
fn priming_changes_no_value_and_fires_no_trigger() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "setup.sql",
        "CREATE TABLE t (id int PRIMARY KEY, n int, pad text);
         INSERT INTO t SELECT id, 0, repeat('x', 500) FROM generate_series(1, 30000) id;
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
         CREATE TRIGGER idle BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.n = OLD.n) EXECUTE FUNCTION refuse();",
    );
    sandbox.write(
        "update.sql",
        "\\set id random(1, 30000)\nUPDATE t SET n = n + 1 / (pad = repeat('x', 500))::int WHERE id = :id",
    );
    let report = sandbox.compare("18 18 --setup setup.sql -f update.sql --budget 2s --rounds 1 --no-plans");
    // Without it, nearly every update of so short a run would log a whole page.
    assert!(number(&report["results"][0]["metrics"]["wal_bytes_per_op"]["side"]) < 2500.0, "{report}");
}

fn is_stopped(process: &Process) -> bool {
    process.stat().is_ok_and(|stat| stat.state == 'T')
}

fn start_and_meet_a_stopped_process(sandbox: &Sandbox, flags: &str) -> (Child, Pid) {
    let child =
        sandbox.start(&format!("compare --json {WRITERS} -f insert.sql --schedule suspended {flags}"));
    wait_until("a side is suspended", || servers(sandbox).iter().any(is_stopped));
    let pid = Pid::from_raw(child.id() as i32);
    (child, pid)
}

fn end_at_random_moments(times: usize, latest: Duration) {
    let mut random = StdRng::seed_from_u64(1);
    for signal in [Signal::SIGKILL, Signal::SIGINT].into_iter().cycle().take(times) {
        let sandbox = with_writers();
        let (mut child, pid) = start_and_meet_a_stopped_process(&sandbox, "-c 4 -T 0.5 --rounds 1000");
        std::thread::sleep(latest.mul_f64(random.random()));
        let before = servers(&sandbox);

        kill(pid, signal).unwrap();

        child.wait().unwrap();
        wait_until("the servers are gone", || !before.iter().chain(&servers(&sandbox)).any(is_running));
    }
}

#[test]
fn no_stopped_process_outlives_a_kill_or_ctrl_c() {
    end_at_random_moments(2, Duration::from_millis(100));
}

#[test]
#[ignore = "slow: 30 runs"]
fn slow_no_stopped_process_outlives_a_kill_or_ctrl_c_at_any_moment() {
    end_at_random_moments(30, Duration::from_secs(3));
}

#[test]
fn a_round_in_which_pgversus_was_stopped_is_measured_again() {
    const PAUSE: Duration = Duration::from_secs(3);
    let sandbox = with_writers();
    let (child, pid) =
        start_and_meet_a_stopped_process(&sandbox, "-T 0.5 --rounds 2 --no-plans --csv rounds.csv");

    kill(pid, Signal::SIGSTOP).unwrap();
    std::thread::sleep(PAUSE);
    kill(pid, Signal::SIGCONT).unwrap();

    let done = Done::from(child.wait_with_output().unwrap()).expect_code(0);
    assert_eq!(done.stderr.matches("that round is measured again").count(), 1, "{}", done.stderr);
    assert_eq!(done.json()["results"][0]["rounds"], 2);
    let mut rounds = csv::Reader::from_path(sandbox.path("rounds.csv")).unwrap();
    for row in rounds.deserialize::<std::collections::HashMap<String, String>>().map(Result::unwrap) {
        assert!(row["seconds"].parse::<f64>().unwrap() < PAUSE.as_secs_f64(), "{row:?}");
    }
}
