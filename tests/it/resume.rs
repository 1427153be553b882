//! Going on with a run, and waiting for another.

use crate::fixture::{PASSWORD, wait_until, with_landlord};
use crate::sandbox::{BRIEFLY, Done, Sandbox};
use crate::source::shell;
use std::io::{BufRead, BufReader};

#[test]
fn a_finished_run_is_sharpened_unless_what_it_measured_has_changed() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT count(*) FROM t");
    sandbox.write("setup.sql", "CREATE TABLE t (a int);\n\\copy t from 'rows.csv'\n");
    sandbox.write("rows.csv", "1\n");
    sandbox.compare("18 18 --setup setup.sql -f q.sql -T 0.1 --rounds 2");
    let first = sandbox.rounds();
    assert!(!sandbox.run("resume").expect_code(0).stderr.contains("Loading"));

    sandbox.write("rows.csv", "1\n");
    // From another folder, and with the text that it began with.
    sandbox.write("q.sql", "SELEKT");
    let done: Done = sandbox
        .command("resume last --precision 0.001% --budget 4s --json")
        .current_dir("/")
        .output()
        .unwrap()
        .into();
    assert!(done.stderr.contains("q.sql has changed"), "{}", done.stderr);
    assert_eq!(done.expect_code(0).json()["complete"], true);
    let all = sandbox.rounds();
    let seeds = std::collections::BTreeSet::from_iter(all.iter().map(|row| row.split(',').nth(6)));
    assert!(all.starts_with(&first) && all.len() > first.len() && seeds.len() * 2 == all.len(), "{all:?}");

    let refusal = || sandbox.run("resume last --rounds 500").expect_code(2).stderr;
    let store = rusqlite::Connection::open(sandbox.home().join("results.sqlite")).unwrap();
    let header: String = store.query_row("SELECT header FROM runs", [], |row| row.get(0)).unwrap();
    for (path, value, expected) in [
        ("$.machine.cpus", "999", "began on 999 CPUs"),
        ("$.sides[1].build.sha256", "'0'", "the build of 18 (2) has changed"),
    ] {
        store
            .execute(&format!("UPDATE runs SET header = json_set(?, '{path}', {value})"), [&header])
            .unwrap();
        assert!(refusal().contains(expected), "{}", refusal());
    }
    store.execute("UPDATE runs SET header = ?", [&header]).unwrap();
    shell(&sandbox, "echo 2 >> rows.csv");
    assert!(refusal().contains("setup.sql, or a file that it reads, has changed"));
    assert_eq!(
        (sandbox.rounds(), sandbox.run("report --json").json()["complete"].as_bool()),
        (all, Some(true))
    );
}

#[test]
#[ignore = "slow"]
fn slow_every_kind_of_workload_goes_on_where_it_was_cut_off() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", "SELECT 1");
    shell(&sandbox, "mkdir queries; cp one.sql queries/a.sql; cp one.sql queries/b.sql");
    for (line, cases, rounds) in [
        ("compare 18 18 --queries queries --rounds 5", 2, 5),
        ("compare 18 -f one.sql --job one.sql --sequence -T 0.2 --rounds 5", 2, 5),
        ("soak 18 -f one.sql -T 1 --rounds 3", 1, 3),
    ] {
        let runs = |sandbox: &Sandbox| sandbox.run("list --json").json()["runs"].as_array().unwrap().len();
        let (known, mut child) = (runs(&sandbox), sandbox.start(line));
        wait_until("a round is stored", || runs(&sandbox) > known && !sandbox.rounds().is_empty());
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(sandbox.run("report").stdout.contains("pgversus resume"), "{line}");
        let report = sandbox.run("resume --json").expect_code(0).json();
        let done = Vec::from_iter(
            report["results"].as_array().unwrap().iter().map(|result| result["rounds"].as_u64().unwrap()),
        );
        assert_eq!(done, vec![rounds; cases], "{line}");
    }
}

#[test]
fn a_second_run_on_the_machine_waits_or_says_why_not() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    [&sandbox, &other].iter().for_each(|it| it.write("one.sql", "SELECT 1"));
    let mut first = sandbox.start("compare 18 -f one.sql -T 0.1 --rounds 10000");
    wait_until("it measures", || !sandbox.rounds().is_empty());
    let second = |flag: &str| {
        let mut command = other.command(&format!("compare 18 -f one.sql {BRIEFLY} {flag}"));
        command
            .env("PGVERSUS_LOCK", sandbox.path("lock"))
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap()
    };
    let refusal = Done::from(second("--no-wait").wait_with_output().unwrap()).expect_code(2).stderr;
    assert!(refusal.contains("is measuring on this machine"), "{refusal}");

    let mut waiting = second("");
    let mut lines = BufReader::new(waiting.stderr.take().unwrap()).lines();
    assert!(
        lines.next().unwrap().unwrap().starts_with("Waiting: another pgversus") && other.rounds().is_empty()
    );
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(waiting.wait().unwrap().success());
}

#[test]
fn a_finished_shard_stays_finished() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", "SELECT 1");
    sandbox.compare("18 18 -f one.sql -T 0.05 --rounds 2 --shard 1/2");
    assert!(!sandbox.run("resume").expect_code(0).stderr.contains("Loading") && sandbox.rounds().len() == 2);
    assert!(!sandbox.run("resume --rounds 9 --fail-if-slower 3%").expect_code(2).stderr.contains("Loading"));
}

#[test]
fn rounds_are_not_pooled_across_a_change_to_an_existing_server() {
    with_landlord(|landlord| {
        let sandbox = Sandbox::new();
        sandbox.write("one.sql", "SELECT 1");
        sandbox.compare(&format!("{} -f one.sql {BRIEFLY}", landlord.uri()));
        let resume = |rounds: u8| {
            let mut command = sandbox.command(&format!("resume --rounds {rounds}"));
            Done::from(command.env("PGPASSWORD", PASSWORD).output().unwrap())
        };
        resume(2).expect_code(0);
        landlord.column("ALTER SYSTEM SET work_mem = '9MB'");
        landlord.admit("host all all 127.0.0.1/32 scram-sha-256");
        let refusal = resume(3).expect_code(2).stderr;
        assert!(refusal.contains("work_mem was 4MB when the run began, and is 9MB now"), "{refusal}");
    });
}
