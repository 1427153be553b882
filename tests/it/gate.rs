//! `--fail-if-slower`. `cargo test --test it gate -- --nocapture` prints the figures in docs/measurements.md.

use crate::findings::run;
use crate::sandbox::Sandbox;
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
fn fifty_cases_at_the_threshold_rarely_trip_and_fifty_unchanged_ones_pass() {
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

    // However precise it is, a case that reaches across the threshold gets more.
    let floor = crate::sandbox::number(&history[1]["ratio"]).min(0.9999);
    let done = sandbox.run(&format!(
        "resume last --fail-if-slower {}% --budget 1s --precision 90% --json",
        (1.0 - floor) * 100.0
    ));
    let was_clear = crate::sandbox::number(&history[1]["low"]) >= floor;
    assert!(was_clear || done.json()["results"][0]["rounds"].as_u64() > Some(6), "{}", done.stderr);

    sandbox.write("rows.sql", "SELECT current_setting('a.ms')");
    assert_eq!(
        gate("'18 a.ms=2' '18 a.ms=3' -f rows.sql -T 0.1 --rounds 1 --fail-if-slower 50%", 1)["gate"]["objections"]
            [0]["reason"],
        "other-rows"
    );
}
