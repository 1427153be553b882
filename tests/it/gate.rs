//! `--fail-if-slower`. `cargo test --test it gate::slow_fifty -- --ignored --nocapture` prints the figures in docs/measurements.md.

use crate::findings::run;
use crate::sandbox::{Sandbox, number};
use crate::source::shell;
use pgversus::analysis::{Analysis, Decision, Objection};
use pgversus::stats::{Confidence, Estimate, Gate, Quotient, Standing, precise_enough};
use pgversus::store::{Ending, Run};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

const GATE: Gate = Gate { threshold: 0.03, sees_a_part: false };
const CASES: usize = 50;
const RUNS: usize = 300;
/// Of one side in one round, and the rounds that a minute holds: as measured on real servers.
const NOISE: f64 = 0.017;
const MOST_ROUNDS: usize = 40;

/// One case as the lab runs it: until it is precise and clear of the threshold, and then to confirm.
fn simulate(ratio: f64, random: &mut Xoshiro256PlusPlus) -> Decision {
    let mut round = || {
        let [baseline, side] =
            [1.0, ratio].map(|speed| speed * (NOISE * random.sample::<f64, _>(StandardNormal)).exp());
        (Quotient::new(baseline, 1.0), Quotient::new(side, 1.0))
    };
    let (mut rounds, estimate) = (Vec::new(), |rounds: &[_]| Estimate::of_totals(rounds).unwrap());
    let confidence = loop {
        rounds.push(round());
        let so_far = estimate(&rounds);
        if rounds.len() == MOST_ROUNDS {
            break Confidence::Plain;
        }
        if precise_enough(so_far, 0.01)
            && GATE.standing(so_far, Confidence::AfterEarlyStop) != Standing::Unclear
        {
            break Confidence::AfterEarlyStop;
        }
    };
    let first = rounds.len();
    if GATE.standing(estimate(&rounds), confidence) == Standing::Beyond {
        rounds.extend((0..GATE.fresh_rounds_after(first)).map(|_| round()));
    }
    match GATE.standing(estimate(&rounds), confidence) {
        Standing::Within => Decision::Pass,
        Standing::Beyond if GATE.trips(estimate(&rounds), estimate(&rounds[first..]), CASES) => {
            Decision::Fail
        }
        _ => Decision::Undecided,
    }
}

#[test]
#[ignore = "slow"]
fn slow_fifty_cases_at_the_threshold_rarely_trip_and_fifty_unchanged_ones_pass() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(3);
    let mut share = |cases: usize, ratio: f64, holds: fn(&[Decision]) -> bool| {
        let runs =
            (0..RUNS).filter(|_| holds(&Vec::from_iter((0..cases).map(|_| simulate(ratio, &mut random)))));
        runs.count() as f64 / RUNS as f64
    };
    let trips = share(CASES, GATE.floor(), |all| all.contains(&Decision::Fail));
    let passes = share(CASES, 1.0, |all| all.iter().all(|it| *it == Decision::Pass));
    let catches = share(1, 0.95, |all| all == [Decision::Fail]);
    eprintln!(
        "at the threshold {trips:.3} trip; unchanged {passes:.3} pass; one 5 % slower {catches:.3} trip"
    );
    assert!(trips <= 0.05 && passes >= 0.95 && catches >= 0.9);
}

#[test]
fn only_a_confirmed_slowdown_fails_and_only_a_whole_clear_run_passes() {
    let ruling = |ratio: f64, wobble: f64, change: fn(&mut Run)| {
        let mut run = run(&[ratio, 1.0], wobble);
        run.header.experiment.method.fail_if_slower = Some(GATE.threshold);
        change(&mut run);
        let analysis = Analysis::of(&run).unwrap();
        let ruling = analysis.ruling().unwrap();
        (ruling.decision, ruling.objections.first().map(|(objection, ..)| *objection))
    };
    let confirm = |run: &mut Run| {
        run.cases[0].rounds[4..].iter_mut().for_each(|round| round.conditions.confirms = true)
    };
    assert_eq!(ruling(0.98, 0.003, |_| {}), (Decision::Pass, None));
    assert_eq!(ruling(0.98, 0.03, |_| {}), (Decision::Undecided, Some(Objection::Imprecise)));
    assert_eq!(ruling(0.9, 0.003, |_| {}), (Decision::Undecided, Some(Objection::Unconfirmed)));
    assert_eq!(ruling(0.9, 0.003, confirm), (Decision::Fail, Some(Objection::Slower)));
    assert_eq!(ruling(1.0, 0.003, |run| run.complete = false), (Decision::Undecided, None));
    let die = |run: &mut Run| run.cases[0].ending = Some(Ending::Invalid { cause: String::new() });
    assert_eq!(ruling(1.0, 0.003, die), (Decision::Undecided, Some(Objection::Invalid)));
}

#[test]
fn real_servers_trip_it_pass_it_and_show_their_history() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT pg_sleep(current_setting('a.ms')::float / 1000)");
    let gate = |line: &str, code| sandbox.run(&format!("compare --json {line}")).expect_code(code).json();
    let report = gate("'18 a.ms=2' '18 a.ms=12' -f q.sql --rounds 6 --budget 3s --fail-if-slower 10%", 1);
    assert_eq!(
        (report["gate"]["objections"][0]["reason"].as_str(), report["results"][0]["rounds"].as_u64()),
        (Some("slower"), Some(12))
    );
    assert!(
        sandbox.run("report --markdown -").expect_code(1).stdout.contains("The gate at 10 % fails: q.sql")
    );
    sandbox.run("report --fail-if-slower 95%").expect_code(0);

    let same = "'18 a.ms=5' '18 a.ms=5' -f q.sql --budget 3s --fail-if-slower 50%";
    gate(&format!("{same} --rounds 1"), 3);
    gate(&format!("{same} --rounds 6"), 0);
    let history = sandbox.run("list last --json").json()["history"].take();
    assert!(
        matches!(&history.as_array().unwrap()[..], [old, new] if old["low"].is_null() && new["low"].is_f64()),
        "{history}"
    );

    // However precise it is, a case gets more if it reaches across the threshold, as it must at its own ratio.
    let rounds_with = |threshold: f64| {
        let (id, percent) = (report["run"].as_str().unwrap(), threshold * 100.0);
        let line = format!("resume {id} --fail-if-slower {percent}% --budget 2s --precision 90% --json");
        number(&sandbox.run(&line).json()["results"][0]["rounds"])
    };
    assert_eq!(rounds_with(0.99), 12.0);
    assert!(rounds_with(1.0 - number(&report["results"][0]["ratio"])) > 12.0);

    sandbox.write("rows.sql", "SELECT current_setting('a.ms')");
    assert_eq!(
        gate("'18 a.ms=2' '18 a.ms=3' -f rows.sql -T 0.1 --rounds 1 --fail-if-slower 50%", 1)["gate"]["objections"]
            [0]["reason"],
        "other-rows"
    );
}

/// The script of one of the published workflow's steps.
fn step_of_the_workflow(name: &str) -> String {
    let (_, step) =
        include_str!("../../docs/workflows/gate.yml").split_once(&format!("name: {name}\n")).unwrap();
    let lines =
        step.split_once("run: |\n").unwrap().1.lines().map_while(|line| line.strip_prefix("          "));
    Vec::from_iter(lines).join("\n")
}

#[test]
fn the_workflow_compares_with_what_was_merged_into_and_edits_only_its_own_comment() {
    let sandbox = Sandbox::without_builds();
    // The target has moved on since the pull request was opened.
    shell(
        &sandbox,
        "git init -qb main; git commit -q --allow-empty -m opened; git branch change; git commit -q --allow-empty -m target
         git checkout -q change; git commit -q --allow-empty -m change; git checkout -q --detach main; git merge -q change -m merged",
    );
    let subjects = r#"pgversus() { for side in "$2" "$3"; do ref=${side#*#}; git log -1 --format=%s "${ref%% *}"; done; }"#;
    let compare =
        format!("{subjects}; GITHUB_OUTPUT=output BASE=main~1\n{}", step_of_the_workflow("Compare"));
    assert_eq!(shell(&sandbox, &compare), "target\nmerged\n");

    sandbox.write("summary.md", "slower\n");
    let post = |comments: &str| {
        sandbox.write("listed", comments);
        let gh = r#"gh() { case "$*" in *--paginate*) cat listed;; *) echo "$*";; esac; }"#;
        let variables =
            "GITHUB_STEP_SUMMARY=page GITHUB_REPOSITORY=o/r GITHUB_WORKFLOW=Speed GITHUB_JOB=gate NUMBER=5";
        shell(&sandbox, &format!("{gh}; {variables}\n{}", step_of_the_workflow("Post the summary")))
    };
    let other = "3 github-actions[bot] Coverage fell\n";
    assert!(post(other).contains("POST repos/o/r/issues/5/comments"));
    let comment = shell(&sandbox, "cat comment.md");
    let mark = comment.strip_suffix("slower\n").unwrap();
    let edit = post(&format!("1 github-actions[bot] {mark}2 someone {mark}{other}"));
    assert!(edit.contains("PATCH repos/o/r/issues/comments/1 "), "{edit}");
}
