//! Shares of an experiment, and merging them.

use crate::findings::run;
use crate::sandbox::{Sandbox, finding, number};
use pgversus::experiment::description::Description;
use pgversus::stats::Confidence;
use pgversus::store::CaseRecord;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde_json::{Value, json};

#[test]
fn the_interval_holds_the_mean_over_unlike_machines() {
    const TRIALS: usize = 2000;
    const MEAN: f64 = 0.97;
    let (mut random, blank) =
        (Xoshiro256PlusPlus::seed_from_u64(9), run(&[1.0], 0.0).cases.remove(0).rounds.remove(0));
    for machines in [100, 10, 3] {
        let mut covers = || {
            let mut record = CaseRecord::default();
            for machine in 0..machines {
                let mut luck = |spread: f64| (spread * random.sample::<f64, _>(StandardNormal)).exp();
                // The faster a machine, the more the side gains on it, which would mislead a sum of operations.
                let speed = luck(0.7);
                let (ratio, noise, rounds) =
                    (MEAN * luck(0.02) * speed.powf(0.03), 0.015 * luck(0.7), 6.0 * luck(0.4));
                for _ in 0..rounds.ceil() as usize {
                    let mut round = blank.clone();
                    round.conditions.machine = machine;
                    for (side, speed) in round.sides.iter_mut().zip([speed, speed * ratio]) {
                        side.totals.succeeded = (1e6 * speed * luck(noise)) as u64;
                    }
                    record.rounds.push(round);
                }
            }
            record.speed_between(0, 1).unwrap().interval(Confidence::Plain).unwrap().contains(MEAN)
        };
        let coverage = (0..TRIALS).filter(|_| covers()).count() as f64 / TRIALS as f64;
        eprintln!("{machines} machines: {coverage:.3}");
        assert!(coverage >= 0.94, "{machines}: {coverage}");
    }
}

#[test]
fn shares_merge_in_any_order_and_any_number_of_times() {
    let (sandbox, elsewhere) = (Sandbox::new(), Sandbox::without_builds());
    sandbox.write("one.sql", "SELECT 1");
    for shard in 1..=3 {
        let report = sandbox.compare(&format!(
            "18 18 -f one.sql -c 1,2 -T 0.1 --rounds 3 --seed 1 --shard {shard}/3 --export {shard}"
        ));
        assert_eq!((report["results"].as_array().unwrap().len(), &report["complete"]), (1, &json!(true)));
        std::fs::copy(sandbox.path(&shard.to_string()), elsewhere.path(&shard.to_string())).unwrap();
    }
    let merge = |sandbox: &Sandbox, shares: &str| {
        sandbox.run(&format!("merge {shares} --json")).expect_code(0).json()
    };
    let part = merge(&elsewhere, "3 1");
    assert_eq!((&part["complete"], &part["missing_shards"]), (&json!(false), &json!([2])));
    let whole = merge(&elsewhere, "2 2");
    assert_eq!(
        (&whole["run"], &whole["complete"], &whole),
        (&part["run"], &json!(true), &merge(&elsewhere, "1 2 3"))
    );
    assert_eq!(whole["results"], merge(&sandbox, "1 2 3 --export all")["results"]);
    let rounds = |report: &Value| {
        Vec::from_iter(report["results"].as_array().unwrap().iter().map(|it| number(&it["rounds"])))
    };
    assert_eq!((rounds(&whole), rounds(&merge(&sandbox, "all"))), (vec![3.0; 2], vec![3.0; 2]));
    assert_eq!(
        std::collections::BTreeSet::from_iter(elsewhere.rounds().iter().map(|row| row.split(',').nth(6)))
            .len(),
        6
    );
    assert_eq!(elsewhere.run("list --json").json()["runs"].as_array().unwrap().len(), 1);

    // As if the third had run on a machine that is a thousand times faster.
    let share = rusqlite::Connection::open(elsewhere.path("3")).unwrap();
    let faster = "UPDATE runs SET header = json_set(header, '$.machine.cpus', 512, '$.machine.id', 'other');
        UPDATE measurements SET totals = json_set(totals, '$.succeeded', (totals ->> 'succeeded') * 1000)";
    share.execute_batch(faster).unwrap();
    let mixed = merge(&elsewhere, "3");
    let (result, machines) = (&mixed["results"][0], &mixed["results"][0]["machines"]);
    assert!(
        result["rate"] == machines[0]["rate"] && finding(&mixed, "machines-differ").is_some(),
        "{result}"
    );
    assert!(
        (number(&result["ratio"]).powi(2) - number(&machines[0]["ratio"]) * number(&machines[1]["ratio"]))
            .abs()
            < 1e-9
    );

    share
        .execute_batch("UPDATE runs SET header = json_set(header, '$.sides[0].build.version', '18.0')")
        .unwrap();
    sandbox.compare("18 18 -f one.sql -T 0.1 --rounds 1 --shard 2/3 --export other");
    for (sandbox, line, expected) in [
        (&elsewhere, "merge 1 3", "measured different releases"),
        (&sandbox, "merge 1 other", "are of different experiments"),
        (&sandbox, "merge one.sql", "is not what --export writes"),
        (&sandbox, "merge --html 1 2 3", "is not overwritten"),
        (&sandbox, "report --fail-if-slower 1%", "shards are judged by `merge`"),
        (&elsewhere, "resume last", "merged from shards"),
    ] {
        assert!(sandbox.run(line).expect_code(2).stderr.contains(expected), "{line}");
    }
}

#[test]
#[ignore = "slow"]
fn slow_a_gate_holds_over_shards_of_one_round_even_if_only_some_have_it() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT pg_sleep(current_setting('a.ms')::float / 1000)");
    for shard in 1..=4 {
        let gate = if shard > 1 { "--fail-if-slower 10%" } else { "" };
        sandbox.compare(&format!(
            "'18 a.ms=2' '18 a.ms=30' -f q.sql -T 0.2 --rounds 4 --shard {shard}/4 --export {shard} {gate}"
        ));
    }
    assert_eq!(sandbox.run("merge 1 2 3 4 --json").expect_code(1).json()["results"][0]["rounds"], 4 + 3 * 2);
}

#[test]
fn experiments_are_told_apart_by_all_that_changes_the_question() {
    let fingerprint = |file: &str| {
        let text = format!("{file}\n[files]\n'a.sql' = 'SELECT 1'\n'b.sql' = 'SELECT 2'");
        let description = Description::parse("study", text.as_bytes(), None).unwrap();
        description.resolve(Default::default(), true, false).unwrap().fingerprint().unwrap()
    };
    let (scripts, uri) =
        ("workloads = [{file = 'a.sql'}, {file = 'b.sql'}]", "sides = ['postgres://localhost/db']");
    let questions = [
        format!("sides = [17, 18]\n{scripts}"),
        format!("sides = [17, 18]\n{scripts}\nsequence = true"),
        format!("sides = [17, 18]\n{scripts}\nrole = 'postgres'"),
        format!("sides = [17, 18]\n{scripts}\nmethod.time = 600"),
        format!("sides = [17, 18]\n{scripts}\nsoak = true"),
        format!("sides = [17, 18]\n{scripts}\nsoak = true\nstall-time = '5s'"),
        "sides = [17, 18]\nworkloads = [{ddl = 'a.sql'}]".to_owned(),
        "sides = [17, 18]\nworkloads = [{ddl = 'a.sql'}]\ntimes = [5]".to_owned(),
        format!("{uri}\n{scripts}"),
        format!("{uri}\n{scripts}\nin-place = true"),
    ];
    let distinct = std::collections::BTreeSet::from_iter(questions.iter().map(|file| fingerprint(file)));
    assert_eq!(distinct.len(), questions.len());
    let repeated =
        format!("title = 'again'\nsides = ['17.2', '18 --name=new']\n{scripts}\nmethod.budget = '5m'");
    assert_eq!(fingerprint(&repeated), fingerprint(&questions[0]));
}

#[test]
fn a_shard_that_was_run_again_after_every_side_timed_out_gives_its_ratio() {
    let (sandbox, trouble) = (Sandbox::new(), tempfile::NamedTempFile::new().unwrap());
    sandbox.write(
        "q.sql",
        format!(
            "\\set n :n + 1\nSELECT pg_sleep(3600) WHERE :n = 2 AND (pg_stat_file('{}', true)).size = 0",
            trouble.path().display()
        ),
    );
    let line = "compare 18 18 -f q.sql -D n=0 --timeout 1s -T 0.1 --rounds 2 --shard 1/2 --export";
    assert!(sandbox.run(&format!("{line} failed")).expect_code(4).stdout.contains("every side timed out"));
    drop(trouble);
    let again = sandbox.run(&format!("{line} sound --json")).expect_code(0).json();

    let merged = sandbox.run("merge failed sound --json").expect_code(0).json();
    let result = &merged["results"][0];
    assert_eq!(
        (number(&result["ratio"]), &result["timed_out"]),
        (number(&again["results"][0]["ratio"]), &Value::Null)
    );
    assert!(finding(&merged, "resumed-after-trouble").unwrap().contains("timed out"), "{merged}");
}
