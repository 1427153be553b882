//! Verdicts and findings from made-up runs, where every figure is known.

use pgversus::analysis::{Analysis, Code, Verdict};
use pgversus::experiment::description::Description;
use pgversus::experiment::inquiry::{Attribution, Bisection, Group, Inquiry};
use pgversus::experiment::insert_benchmark::StatementKind;
use pgversus::experiment::{Files, Job, Placement, Schedule, WorkloadKind};
use pgversus::report;
use pgversus::stats::Quotient;
use pgversus::store::{Contexts, Latencies, Memory, Timeline, *};
use std::time::Duration;

/// Two equal builds. In each case the second side runs at the given ratio, give or take `wobble`.
pub fn run(ratios: &[f64], wobble: f64) -> Run {
    let measurement = |speed: f64| Measurement {
        totals: Totals {
            succeeded: (speed * 1e5) as u64,
            seconds: 1.0,
            server_cpu_seconds: Some(0.7),
            client_cpu_seconds: 0.3,
            ..Totals::default()
        },
        latencies: Latencies::new().unwrap().to_bytes().unwrap(),
        slices: Vec::new(),
    };
    let second = Duration::from_secs(1);
    let case = |ratio: &f64| CaseRecord {
        dropouts: Vec::new(),
        sizes: Vec::new(),
        examinations: Vec::new(),
        setbacks: Vec::new(),
        plan: Some(Plan {
            schedule: Schedule::Sliced,
            schedule_reason: None,
            primed_tables: Vec::new(),
            placement: Placement::OneCore,
            writes: false,
            warm_up: second,
            warm_up_cut_short: false,
            slice: second,
            operations_per_slice: None,
            runs: None,
            measuring: second,
            budget: second * 60,
        }),
        ending: Some(Ending::BudgetSpent),
        seconds: 60.0,
        rounds: Vec::from_iter([1.0, -1.0].repeat(5).into_iter().map(|sign| Round {
            conditions: Conditions { cpu_capacity: 4.0, cpu_of_others: 0.1, ..Conditions::default() },
            sides: vec![measurement(1.0), measurement(ratio + sign * wobble)],
        })),
    };
    let mut side = SideRecord {
        banner: "PostgreSQL 17.1 on x86_64, compiled by gcc (Debian 12.2.0-14) 12.2.0, 64-bit".into(),
        ..SideRecord::default()
    };
    side.build.cflags = Some("-Wall -fwrapv -O2 -fdebug-prefix-map=/a=/b".into());
    let text = format!("sides = [17, 18]\nthreads = 1\nclients = {:?}", Vec::from_iter(1..=ratios.len()));
    let description = Description::parse("made-up", text.as_bytes(), None).unwrap();
    let experiment = description.resolve(Files::default(), false, false).unwrap();
    let blank = Header::new(&experiment, 0).unwrap();
    let header = Header { machine: Default::default(), sides: vec![side; 2], is_preparing: false, ..blank };
    Run {
        id: "test".into(),
        header,
        complete: true,
        watch: None,
        merged: None,
        cases: ratios.iter().map(case).collect(),
    }
}

pub fn changed(ratio: f64, change: impl FnOnce(&mut Run)) -> Run {
    let mut run = run(&[ratio], 0.003);
    change(&mut run);
    run
}

pub fn each_total(run: &mut Run, change: impl Fn(&mut Totals)) {
    run.cases[0]
        .rounds
        .iter_mut()
        .flat_map(|round| &mut round.sides)
        .for_each(|side| change(&mut side.totals));
}

fn set(run: &mut Run, name: &str, category: &str, values: [&str; 2], chosen: bool) {
    for (side, value) in run.header.sides.iter_mut().zip(values) {
        side.settings
            .insert(name.into(), SettingRecord { value: value.into(), category: category.into(), chosen });
    }
}

pub fn codes(run: &Run) -> Vec<Code> {
    Analysis::of(run).unwrap().findings.iter().map(|finding| finding.code).collect()
}

pub fn verdict(run: &Run) -> Verdict {
    Analysis::of(run).unwrap().cases[0].comparisons[0].verdict
}

/// Without the line breaks that a terminal would get.
pub fn text(run: &Run) -> String {
    let text = report::terminal::run(&Analysis::of(run).unwrap());
    console::strip_ansi_codes(&text).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn each_verdict_has_its_sentence() {
    // A wobble of w over ten rounds gives an interval of about ±0.754 w.
    for (ratio, wobble, sentence) in [
        (1.0, 0.004, "18 is as fast as 17 to within 2 % (95 % interval: -0.30 to +0.30 %)."),
        (1.25, 0.04, "18 is 25.0 % faster than 17 (95 % interval: +22.0 to +28.1 %)."),
        (25.9 / 140.0, 0.004, "18 takes 5.4 times as long as 17 (95 % interval: 5.3 to 5.5 times)."),
        (158.0, 4.0, "18 is 158 times as fast as 17 (95 % interval: 155 to 161 times)."),
        (1.01, 0.04, "The rounds so far rule out a loss of over 2.0 % and a gain of over 4.1 %."),
        (
            0.976,
            0.01,
            "18 is 2.4 % slower than 17 (95 % interval: -3.2 to -1.6 %), though the difference may still be within the 2 % margin.",
        ),
        (
            1.01,
            0.04,
            "18 measured 1.0 % faster than 17 (95 % interval: -2.0 to +4.1 %), which may be noise; deciding would take about 18 min",
        ),
    ] {
        let text = text(&run(&[ratio], wobble));
        assert!(text.contains(sentence), "{text}");
    }
}

#[test]
fn a_borderline_difference_counts_alone_but_not_among_many_cases() {
    assert_eq!(verdict(&run(&[1.035], 0.04)), Verdict::Faster);
    let many = run(&[1.035, 1.0, 1.0, 1.0, 1.0, 1.0], 0.04);
    assert_eq!(verdict(&many), Verdict::Undecided);
    assert!(text(&many).contains("may be chance among this many comparisons"));
    assert!(text(&many).contains(
        "Against the baseline (17), 18 is undecided in all 6 cases (which rules out a loss of over 3.0 %"
    ));
    assert!(text(&many).contains(
        "One is still undecided although its interval lies on one side of zero: among 6 comparisons"
    ));
}

#[test]
fn a_borderline_difference_between_swept_values_is_explained_too() {
    let swept = |ratio: f64| {
        let mut run = run(&[1.0, ratio, 1.0], 0.02);
        // Otherwise the points would wobble alike, and their difference not at all.
        run.cases[1].rounds.reverse();
        for (place, (point, case)) in
            run.header.experiment.workloads[0].points.iter_mut().zip(&mut run.cases).enumerate()
        {
            point.load.clients = 1;
            point.settings.insert("work_mem".into(), format!("{}MB", place + 1));
            case.rounds.iter_mut().zip(0..).for_each(|(round, seed)| round.conditions.seed = seed);
        }
        text(&run)
    };
    let reason = "with its 95 % interval. 2 are still undecided although their intervals lie on one side of zero: among 6 comparisons";
    assert!(swept(1.035).contains(reason), "{}", swept(1.035));
    assert!(!swept(1.3).contains("still undecided"));
}

#[test]
fn an_undecided_case_names_a_flag_that_would_give_it_more_rounds() {
    let mut run = run(&[1.01], 0.04);
    assert!(text(&run).contains("about 18 min (--budget)."));
    run.header.experiment.method.rounds = Some(10);
    assert!(text(&run).contains("about 18 min (--budget, without --rounds)."));
    each_total(&mut run, |it| (it.soak, it.latency_seconds) = (Some(SoakRecord::default()), Some(1.0)));
    assert!(text(&run).contains("about 18 min (--rounds)."), "{}", text(&run));
}

#[test]
fn an_early_stop_widens_the_interval() {
    let high = |run: &Run| Analysis::of(run).unwrap().cases[0].comparisons[0].interval.unwrap().high - 1.0;
    let widening =
        high(&changed(1.0, |run| run.cases[0].ending = Some(Ending::Precise))) / high(&changed(1.0, |_| {}));
    // Student's t with 9 degrees of freedom: 2.821 at 98 %, and 2.262 at 95 %.
    assert!((widening - 2.821 / 2.262).abs() < 0.002);
}

#[test]
fn a_side_without_a_single_success_is_invalid() {
    let run = changed(1.0, |run| {
        run.cases[0].rounds.iter_mut().for_each(|round| round.sides[1].totals.succeeded = 0)
    });
    assert_eq!(verdict(&run), Verdict::Invalid);
}

#[test]
fn compilers_and_flags_differ_only_where_they_change_the_code() {
    let flags =
        |flags: &str| codes(&changed(1.0, |run| run.header.sides[1].build.cflags = Some(flags.into())));
    assert_eq!(flags("-O2 -Wextra -fexcess-precision=standard -fdebug-prefix-map=/c=/d"), []);
    assert_eq!(flags("-O2 -march=native"), [Code::CompilerDiffers]);
    assert_eq!(flags("-O2 -O0"), [Code::DebugBuild, Code::CompilerDiffers]);
    let other = changed(1.0, |run| {
        run.header.sides[1].banner = "PostgreSQL 18.0, compiled by clang version 19.1.7, 64-bit".into()
    });
    assert!(text(&other).contains("gcc 12.2.0 (17) against clang version 19.1.7 (18)"));
    assert_eq!(
        codes(&changed(1.0, |run| set(run, "debug_assertions", "", ["off", "on"], false))),
        [Code::DebugBuild]
    );
}

#[test]
fn a_compiled_build_says_how_its_libraries_differ_from_the_others() {
    let configured = |options: [&str; 2]| {
        changed(1.0, |run| {
            for (side, options) in run.header.sides.iter_mut().zip(options) {
                (side.build.version, side.build.source) = ("17.1".into(), Some("src:17.1".into()));
                side.build.configure = Some(options.into());
            }
        })
    };
    assert_eq!(codes(&configured(["'--with-icu' '--with-openssl'", "'--with-ssl=openssl'"])), []);
    let differing = configured(["'--with-lz4'", "'--with-lz4' '--without-icu' '--with-lz4=no'"]);
    assert_eq!(codes(&differing), [Code::CompilerDiffers]);
    assert!(text(&differing).contains("libraries: ICU and lz4 (17) against none (18)"));
}

#[test]
fn defaults_differ_only_if_unchosen_and_bearing_on_speed() {
    let codes =
        |name, category, chosen| codes(&changed(1.0, |run| set(run, name, category, ["1", "2"], chosen)));
    assert_eq!(codes("work_mem", "Resource Usage / Memory", false), [Code::DefaultsDiffer]);
    assert_eq!(codes("work_mem", "Resource Usage / Memory", true), []);
    assert_eq!(codes("wal_buffers", "Write-Ahead Log / Settings", false), []);
    assert_eq!(codes("log_checkpoints", "Reporting and Logging / What to Log", false), []);
}

#[test]
fn rounds_of_one_layout_count_once_and_then_cover_layout() {
    let in_layouts = |layouts: usize| {
        let mut run = run(&[0.98], 0.003);
        run.header.sides[1].build.sha256 = "another".into();
        (run.cases[0].rounds.iter_mut().enumerate())
            .for_each(|(number, round)| round.conditions.layout = Some(number % layouts));
        run
    };
    // With two, the wobble is each layout's own, and five rounds of it prove no more than one.
    assert_eq!([2, 10].map(|layouts| verdict(&in_layouts(layouts))), [Verdict::Undecided, Verdict::Slower]);
    assert_eq!(codes(&in_layouts(10)), []);
}

#[test]
fn only_a_small_difference_between_two_binaries_may_be_layout() {
    let other_binary =
        |ratio| codes(&changed(ratio, |run| run.header.sides[1].build.sha256 = "other".into()));
    assert_eq!(other_binary(0.975), [Code::MayBeLayout]);
    assert_eq!(other_binary(0.9), []);
    assert_eq!(other_binary(1.0), []);
    assert_eq!(codes(&changed(0.975, |_| {})), []);
}

#[test]
fn a_writer_that_met_no_upkeep_has_a_short_horizon_and_its_same_says_so() {
    let writer = |checkpoints, autovacuums| {
        changed(1.0, |run| {
            run.cases[0].plan.as_mut().unwrap().writes = true;
            each_total(run, |totals| {
                totals.upkeep = Some(UpkeepRecord { checkpoints, autovacuums, ..UpkeepRecord::default() })
            });
        })
    };
    assert_eq!(codes(&writer(1, 1)), []);
    assert_eq!(codes(&writer(1, 0)), [Code::ShortHorizon]);
    assert!(text(&writer(0, 0)).contains("%), over a time too short to include checkpoints and autovacuum."));
}

#[test]
fn unequal_checkpoints_get_advice_that_the_kind_of_workload_accepts() {
    for (kind, advice) in [
        (WorkloadKind::Scripts, "or raise -T"),
        (WorkloadKind::Query, "or run the queries as a load, as in --mix"),
        (WorkloadKind::Job(Job::default()), "or give the job more data"),
    ] {
        let run = changed(1.0, |run| {
            run.header.experiment.workloads[0].kind = kind;
            for round in &mut run.cases[0].rounds {
                for (measured, checkpoints) in round.sides.iter_mut().zip([0, 2]) {
                    measured.totals.upkeep = Some(UpkeepRecord { checkpoints, ..UpkeepRecord::default() });
                }
            }
        });
        let findings = Analysis::of(&run).unwrap().findings;
        let message = &findings.iter().find(|it| it.code == Code::BackgroundWork).unwrap().message;
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn a_saturated_driver_is_found_and_forbids_same() {
    let run = changed(1.0, |run| each_total(run, |totals| totals.client_cpu_seconds = 0.95));
    assert_eq!((codes(&run), verdict(&run)), (vec![Code::ClientBound], Verdict::Undecided));
}

#[test]
fn more_threads_than_cpus_do_not_hide_a_saturated_driver() {
    let run = changed(1.0, |run| {
        (run.header.machine.cpus, run.header.experiment.workloads[0].points[0].load.threads) = (2, 16);
        each_total(run, |totals| totals.client_cpu_seconds = 1.5);
    });
    assert_eq!(codes(&run), [Code::ClientBound]);
}

#[test]
fn other_load_and_steal_make_a_noisy_machine() {
    let codes = |change: fn(&mut Conditions)| {
        codes(&changed(1.0, |run| {
            run.cases[0].rounds.iter_mut().for_each(|round| change(&mut round.conditions))
        }))
    };
    assert_eq!(codes(|round| round.cpu_of_others = 1.0), [Code::NoisyMachine]);
    assert_eq!(codes(|round| round.cpu_stolen = 0.15), [Code::NoisyMachine]);
    assert_eq!(codes(|round| round.cpu_stolen = 0.04), []);
}

/// One case in which the sides run at these speeds, confirming `inquiry`.
pub fn confirming(speeds: &[f64], inquiry: Inquiry) -> Run {
    changed(1.0, |run| {
        let experiment = &run.header.experiment;
        run.header.experiment =
            experiment.with_sides(vec![experiment.sides[0].clone(); speeds.len()]).unwrap();
        run.header.experiment.inquiry = Some(inquiry);
        run.header.sides.resize(speeds.len(), run.header.sides[0].clone());
        for (number, round) in run.cases[0].rounds.iter_mut().enumerate() {
            round.sides.resize(speeds.len(), round.sides[0].clone());
            for (side, (measured, speed)) in round.sides.iter_mut().zip(speeds).enumerate() {
                measured.totals.succeeded = (speed * 1e5) as u64 + 200 * ((number + side) % 2) as u64;
            }
        }
    })
}

#[test]
fn a_bisection_is_found_only_if_its_pair_holds_about_the_whole_change() {
    let outcome = |pair: [f64; 2], saw_several_steps| {
        let search = Bisection {
            candidates: 9,
            first: 2,
            last: 3,
            has_searched: true,
            saw_several_steps,
            ..Bisection::default()
        };
        let run = confirming(&[pair[0], pair[1], 1.0, 0.75], Inquiry::Bisection(search));
        report::json::run(&Analysis::of(&run).unwrap())["bisect"]["outcome"].take()
    };
    assert_eq!(outcome([1.0, 0.77], false), "found");
    assert_eq!(outcome([1.0, 0.35], false), "undone");
    assert_eq!([outcome([0.9, 0.83], false), outcome([0.9, 0.9], true)], ["gradual"; 2]);
    assert_eq!([outcome([0.9, 0.9], false), outcome([0.9, 1.0], false)], ["unconfirmed"; 2]);
}

#[test]
fn a_cause_is_not_made_small_by_one_that_overlaps_it_nor_dropped_for_a_slower_build() {
    let group = |name: &str, without| Group {
        changes: [(name.into(), Some("on".into()))].into(),
        without,
        ..Group::default()
    };
    // The base, the changed side, its build alone, that with only a, and that with only b.
    let search = Attribution { differing: 2, ground: 2, kept: 1, groups: vec![group("a", 4), group("b", 3)] };
    let run = confirming(&[8.0, 4.0, 1.0, 4.0, 2.5], Inquiry::Attribution(search));
    let report = report::json::run(&Analysis::of(&run).unwrap());
    assert_eq!(report["smallest_configuration"], serde_json::json!({"a": "on"}));
    assert_eq!(report["attribution"][0]["ratio"].as_f64().unwrap().round(), 4.0);
}

#[test]
fn buffers_that_were_counted_in_one_round_are_not_said_to_be_level_unless_they_are() {
    let with_buffers = |buffers: [u64; 2]| {
        text(&changed(0.5, |run| {
            for (measured, buffers) in run.cases[0].rounds[0].sides.iter_mut().zip(buffers) {
                let activity = Activity { buffers, ..Activity::default() };
                measured.totals.evidence.counted = Some(Counted { activity, operations: 1, flushed: false });
            }
        }))
    };
    assert!(with_buffers([9, 84]).contains("Too little is known of buffers"));
    assert!(!with_buffers([84, 84]).contains("buffers"));
}

#[test]
fn cpu_is_called_the_only_cause_only_if_it_holds_most_of_the_change() {
    assert!(
        text(&run(&[0.5], 0.003))
            .contains("CPU is all that was seen to move. Too little is known of buffers")
    );
    let all_seen = text(&changed(0.5, |run| {
        each_total(run, |totals| {
            let activity = Activity { buffers: 4, ..Activity::default() };
            totals.evidence.counted = Some(Counted { activity, operations: 1, flushed: false });
            totals.evidence.waits = Some(Waits { samples: 100, running: 70, ..Waits::default() });
        })
    }));
    assert!(all_seen.contains("Nothing but CPU moved. --profile names the functions."), "{all_seen}");

    let mostly_unseen = changed(0.5, |run| {
        each_total(run, |totals| (totals.server_cpu_seconds, totals.client_cpu_seconds) = (Some(0.2), 0.0))
    });
    let text = text(&mostly_unseen);
    assert!(
        text.contains("queueing and transit +8.00 µs and server CPU +2.00 µs.")
            && text.contains("For the part that is server CPU, --profile names the functions.")
            && !text.contains("CPU is all"),
        "{text}"
    );
}

#[test]
fn drift_must_be_sure_or_large() {
    let drifting = |last: fn(usize) -> f64| {
        codes(&changed(1.0, |run| {
            for (number, round) in run.cases[0].rounds.iter_mut().enumerate() {
                round.sides[1].totals.evidence.ends =
                    Some([1000.0, last(number)].map(|count| Quotient::new(count, 1.0)));
            }
        }))
    };
    assert_eq!(drifting(|round| 700.0 + round as f64), [Code::NotSteady]);
    assert_eq!(drifting(|round| 950.0 + round as f64), []);
    assert_eq!(drifting(|round| [400.0, 1200.0][round % 2]), []);
}

#[test]
fn a_ratio_is_marked_from_5_percent_and_supported_only_by_its_whole_interval() {
    let mark = |ratio, wobble| {
        let run = run(&[ratio], wobble);
        Analysis::of(&run).unwrap().cases[0].comparisons[0]
            .mark()
            .map(|mark| (mark.is_gain, mark.is_supported))
    };
    assert_eq!([mark(1.04, 0.001), mark(0.956, 0.001)], [None, None]);
    assert_eq!([mark(1.08, 0.01), mark(0.92, 0.01)], [Some((true, true)), Some((false, true))]);
    assert_eq!([mark(1.048, 0.001), mark(0.92, 0.06)], [Some((true, false)), Some((false, false))]);
}

#[test]
fn one_long_round_that_sinks_throughout_is_not_steady_and_one_with_a_dip_is_steady() {
    let is_raised = |seconds: u64, rate: fn(u64) -> u64| {
        let timeline =
            Timeline { step: Duration::from_secs(seconds) / 120, successes: (0..120).map(rate).collect() };
        let run = changed(1.0, |run| {
            run.cases[0].rounds.truncate(1);
            each_total(run, |totals| {
                (totals.evidence.ends, totals.timeline) = (timeline.ends(), Some(timeline.clone()))
            });
        });
        codes(&run).contains(&Code::NotSteady)
    };
    assert!(is_raised(600, |step| 1950 - step * 4));
    assert!(!is_raised(6, |step| 1950 - step * 4));
    assert!(!is_raised(600, |step| if (100..110).contains(&step) { 500 } else { 1950 }));
}

#[test]
fn a_side_whose_writes_fell_behind_is_never_faster_at_its_queries() {
    let with_writes = |ratio, seconds: [f64; 2]| {
        changed(ratio, |run| {
            for (measured, seconds) in
                run.cases[0].rounds.iter_mut().flat_map(|round| round.sides.iter_mut().zip(seconds))
            {
                let latencies = Latencies::new().unwrap().to_text().unwrap();
                let kinds = [(
                    StatementKind::Insert,
                    KindRecord { statements: 2000, rows: 100_000, latencies, ..Default::default() },
                )];
                measured.totals.step = Some(StepRecord {
                    seconds,
                    kinds: kinds.into(),
                    target_rate: Some(1000),
                    ..Default::default()
                });
            }
        })
    };
    let (in_time, late) = (with_writes(1.2, [100.1, 106.2]), with_writes(1.2, [100.1, 106.4]));
    assert_eq!((verdict(&in_time), codes(&in_time)), (Verdict::Faster, vec![]));
    assert_eq!((verdict(&late), codes(&late)), (Verdict::Undecided, vec![Code::RateMissed]));
    assert_eq!(
        [0.8, 1.0].map(|ratio| verdict(&with_writes(ratio, [100.1, 120.0]))),
        [Verdict::Slower, Verdict::Undecided]
    );
}

#[test]
fn growth_in_the_buffers_of_temporary_tables_is_no_leak() {
    let is_a_leak = |context: &str| {
        let mut soak = SoakRecord::default();
        for tick in 0..100 {
            let memory = Memory { private: tick * 100_000, peak: tick * 100_000, ..Memory::default() };
            soak.samples.push(tick as f64, Sample { operations: tick, memory: Some(memory) });
        }
        let at = |bytes| Contexts {
            private_bytes: bytes,
            total_bytes: bytes,
            bytes: [(context.to_owned(), bytes)].into(),
            seconds: 0.0,
        };
        soak.contexts = vec![at(100_000), at(9_900_000)];
        codes(&changed(1.0, |run| each_total(run, |totals| totals.soak = Some(soak.clone()))))
            .contains(&Code::MemoryGrows)
    };
    assert_eq!(["LocalBufferContext", "CacheMemoryContext"].map(is_a_leak), [false, true]);
}
