//! What keeps a ratio from being believed must reach searches, the gate, merged runs and headlines alike.

use crate::findings::{changed, codes, confirming, each_total, run, text, verdict};
use pgversus::analysis::{Analysis, Code, Decision, Verdict};
use pgversus::experiment::inquiry::{Attribution, Bisection, Group, Inquiry};
use pgversus::report;
use pgversus::stats::Quotient;
use pgversus::store::{Relation, *};

fn bisecting(ratio: f64) -> Run {
    let search = Bisection { candidates: 2, first: 0, last: 1, ..Bisection::default() };
    confirming(&[1.0, ratio], Inquiry::Bisection(search))
}

fn json(run: &Run) -> serde_json::Value {
    report::json::run(&Analysis::of(run).unwrap())
}

/// At a fixed rate, with the same speeds as before, and one side skipping 3 % of its operations.
fn let_skip(rounds: &mut [Round], skipper: usize) {
    for (side, measured) in rounds.iter_mut().flat_map(|round| round.sides.iter_mut().enumerate()) {
        let skipped = if side == skipper { measured.totals.succeeded * 3 / 100 } else { 0 };
        (measured.totals.backlog, measured.totals.latency_seconds) =
            (Some(Backlog { skipped, overdue: 0 }), Some(1.0));
    }
}

fn dropout(failed: bool) -> Dropout {
    Dropout { side: 1, failed, cause: "q.sql:1".into(), speed: 5.0, rivals: vec![Some(100.0), None] }
}

#[test]
fn a_setting_that_gains_by_skipping_is_not_recommended() {
    let causes = |skipper| {
        let group = Group { changes: [("a".into(), Some("on".into()))].into(), ..Group::default() };
        let search = Attribution { differing: 1, ground: 0, kept: 1, groups: vec![group] };
        let mut run = confirming(&[1.0, 2.0], Inquiry::Attribution(search));
        let_skip(&mut run.cases[0].rounds, skipper);
        json(&run)["attribution"].as_array().unwrap().len()
    };
    assert_eq!([causes(0), causes(1)], [1, 0]);
}

#[test]
fn a_client_bound_bisection_does_not_deny_a_change() {
    let mut run = bisecting(1.0);
    assert!(text(&run).contains("There is no change to find"));
    each_total(&mut run, |totals| totals.client_cpu_seconds = 0.95);
    assert!(
        !text(&run).contains("There is no change to find")
            && text(&run).contains("the driver or the rate set")
    );
}

#[test]
fn in_a_search_a_timeout_is_a_bound_and_a_failure_has_no_speed() {
    let mut run = bisecting(1.0);
    run.cases[0].dropouts = vec![dropout(false)];
    assert!(
        text(&run).contains(": over 20 times as long.") && json(&run)["bisect"]["step"]["timed_out"] == true
    );
    run.cases[0].dropouts = vec![dropout(true)];
    assert!(text(&run).contains("could not be compared") && json(&run)["bisect"].is_null());
}

#[test]
fn a_baseline_that_skips_cannot_make_the_gate_fail() {
    let decision = |skipper| {
        let run = changed(0.8, |run| {
            run.header.experiment.method.fail_if_slower = Some(0.03);
            run.cases[0].rounds[4..].iter_mut().for_each(|round| round.conditions.confirms = true);
            let_skip(&mut run.cases[0].rounds, skipper);
        });
        Analysis::of(&run).unwrap().ruling().unwrap().decision
    };
    assert_eq!([decision(0), decision(1)], [Decision::Undecided, Decision::Fail]);
}

#[test]
fn trouble_on_an_unlike_machine_counts() {
    let with_trouble = |ratio, plant: fn(&mut [Round])| {
        changed(ratio, |run| {
            for (number, round) in run.cases[0].rounds.iter_mut().enumerate() {
                (round.conditions.machine, round.conditions.is_elsewhere) = (number / 2, number >= 8);
            }
            plant(&mut run.cases[0].rounds[8..]);
        })
    };
    assert_eq!(
        [1.0, 1.5].map(|ratio| verdict(&with_trouble(ratio, |_| {}))),
        [Verdict::Same, Verdict::Faster]
    );
    assert_eq!(verdict(&with_trouble(1.5, |rounds| let_skip(rounds, 1))), Verdict::Undecided);
    let bound = with_trouble(1.0, |rounds| {
        rounds.iter_mut().for_each(|it| it.sides[1].totals.client_cpu_seconds = 0.95)
    });
    assert_eq!((verdict(&bound), codes(&bound)), (Verdict::Undecided, vec![Code::ClientBound]));
    let idle = with_trouble(1.0, |rounds| rounds.iter_mut().for_each(|it| it.sides[1].totals.succeeded = 0));
    assert_eq!(verdict(&idle), Verdict::Invalid);
}

#[test]
fn several_cases_keep_their_caveats_and_their_causes() {
    let mut run = run(&[1.0, 0.976, 1.0], 0.01);
    run.cases[0].plan.as_mut().unwrap().writes = true;
    each_total(&mut run, |totals| totals.upkeep = Some(UpkeepRecord::default()));
    let markdown = |run: &Run| report::markdown::run(&Analysis::of(run).unwrap()).unwrap();
    assert!(
        ["too briefly to include checkpoints", "still be within the margin"]
            .iter()
            .all(|it| markdown(&run).contains(it))
    );
    run.cases[2].dropouts = vec![dropout(false)];
    assert!(markdown(&run).contains("18 timed out at q.sql:1"), "{}", markdown(&run));
    assert!(report::mail::run(&Analysis::of(&run).unwrap()).unwrap().contains("18 timed out at q.sql:1"));
}

#[test]
fn a_rise_does_not_stand_for_a_fall() {
    let mut run = run(&[1.0; 4], 0.003);
    for (case, last) in run.cases.iter_mut().zip([2500.0, 400.0, 300.0, 200.0]) {
        let ends = Some([1000.0, last].map(|count| Quotient::new(count, 1.0)));
        case.rounds.iter_mut().for_each(|round| round.sides[1].totals.evidence.ends = ends);
    }
    let text = text(&run);
    assert!(["rose", "fell", "likewise in 2 more cases"].iter().all(|words| text.contains(words)), "{text}");
}

#[test]
fn each_round_of_a_soak_is_heard_and_an_unfinished_one_gives_no_ratio() {
    let leaky = SoakRecord { reached_limit: true, ..SoakRecord::default() };
    let mut swollen = SoakRecord::default();
    for (seconds, bytes) in [(0.0, 1_000_000), (9.0, 9_000_000)] {
        swollen
            .catalogs
            .entry("pg_class".into())
            .or_default()
            .push(seconds, Relation { bytes, ..Relation::default() });
    }
    let run = changed(1.0, |run| {
        each_total(run, |totals| totals.soak = Some(leaky.clone()));
        run.cases[0].rounds[3].sides[1].totals.soak = Some(swollen);
    });
    assert!(codes(&run).contains(&Code::CatalogGrows) && text(&run).contains("1 catalog swelled"));
    assert_eq!(Analysis::of(&run).unwrap().cases[0].comparisons[0].ratio, None);
}
