//! Measurements that must not pass for a plain result.

use crate::findings::{changed, codes, each_total, text, verdict};
use crate::fixture::with_landlord;
use crate::sandbox::{Sandbox, finding, number};
use nix::sys::signal::Signal;
use pgversus::analysis::{Code, Verdict};
use pgversus::experiment::Placement;
use pgversus::host::child::Child;
use pgversus::host::cpus::Cpus;
use pgversus::observe::machine_load::CpuTimes;
use pgversus::store::{Backlog, ExistingRecord, Run, Streak, Waits};
use std::process::Command;
use std::time::{Duration, Instant};

#[test]
fn a_starved_driver_is_client_bound_on_an_existing_server() {
    with_landlord(|landlord| {
        let (sandbox, uri, core) = (Sandbox::new(), landlord.uri(), Cpus::current().unwrap());
        sandbox.write("one.sql", "SELECT 1");
        let mut spin = Command::new("sh");
        core.confine_command(spin.args(["-c", "while :; do :; done"])).unwrap();
        let run = sandbox
            .start(&format!("compare --json {uri} {uri} -f one.sql -c 4 -T 0.5 --rounds 3 --margin 99%"));
        let (pid, account) = (run.id(), pgversus::host::account::Account::Ours);
        // Only the first thread, which drives. Those that it starts take after it.
        core.confine_process(nix::unistd::Pid::from_raw(pid as i32), &account).unwrap();
        // SAFETY: the call takes no pointers.
        assert_eq!(unsafe { libc::setpriority(libc::PRIO_PROCESS, pid, 10) }, 0);
        let _spinner = Child::spawn(&mut spin, Signal::SIGKILL).unwrap();
        let report = crate::sandbox::Done::from(run.wait_with_output().unwrap()).expect_code(0).json();
        let message = finding(&report, "client-bound");
        assert!(
            message.is_some_and(|it| it.contains("waiting for a CPU") && it.contains("the server used")),
            "{report}"
        );
        assert_ne!(report["results"][0]["verdict"], "same");
    });
}

/// Equal sides. The shares are of the driver's time, and `seen` is how many backends were at work.
fn paced(is_local: Option<bool>, busy: f64, waiting: f64, seen: Option<f64>) -> Run {
    changed(1.0, |run| {
        run.header.machine.cpus = 2;
        run.cases[0].plan.as_mut().unwrap().placement = Placement::Unpinned;
        for side in &mut run.header.sides {
            side.existing =
                is_local.map(|on_this_machine| ExistingRecord { on_this_machine, ..Default::default() });
        }
        each_total(run, |totals| {
            (totals.client_cpu_seconds, totals.client_wait_seconds) = (busy, waiting);
            totals.server_cpu_seconds = seen.filter(|_| is_local.is_none());
            totals.evidence.waits =
                seen.map(|seen| Waits { samples: 100, running: (seen * 100.0) as u64, ..Waits::default() });
        });
    })
}

#[test]
fn the_driver_sets_the_pace_when_busy_or_starved_but_not_when_it_waits_for_the_server() {
    let is_bound = |run: Run| {
        let is_found = codes(&run).contains(&Code::ClientBound);
        assert_eq!(verdict(&run), if is_found { Verdict::Undecided } else { Verdict::Same });
        is_found
    };
    for place in [None, Some(true), Some(false)] {
        assert!(is_bound(paced(place, 0.03, 0.95, Some(0.1))), "starved on {place:?}");
        assert!(is_bound(paced(place, 0.7, 0.0, Some(0.2))), "busy on {place:?}");
        assert!(is_bound(paced(place, 0.4, 0.4, None)), "some of both, unwatched, on {place:?}");
        assert!(!is_bound(paced(place, 0.4, 0.05, Some(0.5))), "neither on {place:?}");
    }
    let behind_the_backend = |place| is_bound(paced(place, 0.4, 0.6, Some(0.6)));
    assert_eq!([None, Some(true), Some(false)].map(behind_the_backend), [false, false, true]);

    let mut missed_by_samples = paced(Some(true), 0.3, 0.65, Some(0.05));
    each_total(&mut missed_by_samples, |totals| totals.local_backends_cpu_seconds = Some(0.7));
    assert!(!is_bound(missed_by_samples));

    let on_a_crowded_core = |server| {
        let mut run = paced(None, 0.05, 0.85, Some(server));
        run.cases[0].plan.as_mut().unwrap().placement = Placement::OneCore;
        is_bound(run)
    };
    assert_eq!([0.1, 0.01].map(on_a_crowded_core), [false, true]);

    let at_a_low_rate = |waiting| {
        let mut run = paced(Some(false), 0.01, waiting, Some(0.02));
        each_total(&mut run, |it| (it.backlog, it.latency_seconds) = (Some(Backlog::default()), Some(0.1)));
        is_bound(run)
    };
    assert_eq!([0.005, 0.07].map(at_a_low_rate), [false, true]);
}

#[test]
fn a_side_whose_successes_stop_is_invalid_and_has_no_rate() {
    with_landlord(|landlord| {
        let (sandbox, uri) = (Sandbox::new(), landlord.uri());
        // An existing server is warmed up for a second, which leaves some of the 120 good operations.
        sandbox.write(
            "stop.sql",
            "\\set n :n + 1\nSELECT pg_sleep(0.01);\n\
             DO $$ BEGIN IF :n > 120 AND current_setting('work_mem') = '5MB' THEN RAISE serialization_failure; END IF; END $$;",
        );
        let sides = format!("{uri} '{uri} work_mem=5MB --name=stops'");
        let line = format!("compare --json {sides} -f stop.sql -D n=0 -c 2 -j 2 -T 3 --rounds 1 --no-plans");
        let result = &sandbox.run(&line).expect_code(4).json()["results"][0];
        assert!(result["cause"].as_str().unwrap().starts_with("on stops, successes stopped"), "{result}");
        assert!(
            result["verdict"] == "invalid" && result["rate"].is_null() && result["ratio"].is_null(),
            "{result}"
        );
        assert!(number(&result["baseline_rate"]) > 0.0);
    });
}

#[test]
fn failures_in_a_row_are_a_stop_only_if_they_last_and_are_no_matter_of_luck() {
    let ending = |others: u64, tries, milliseconds| {
        changed(1.0, |run| {
            each_total(run, |totals| (totals.seconds, totals.failed) = (5.0, others));
            let totals = &mut run.cases[0].rounds[3].sides[1].totals;
            totals.failed += tries;
            totals.losing_streak = Streak { tries, time: Duration::from_millis(milliseconds) };
        })
    };
    assert!(
        text(&ending(0, 50, 2000))
            .contains("on 18, successes stopped in 1 of 10 rounds, first after 3.00 s of 5.00 s")
    );
    // A brief spell, a stall, and a side that nearly always loses.
    for run in [ending(0, 50, 30), ending(0, 0, 2000), ending(10_000_000, 50, 2000)] {
        assert_eq!(verdict(&run), Verdict::Same);
    }
}

#[test]
fn idle_time_is_nobodys_load_however_a_container_numbers_its_cpus() {
    // In a second, the first CPU that is listed idles, and the second works half of the time.
    let spent = |listed: [usize; 2], ours: &str| {
        let (start, ticks) = (Instant::now(), procfs::ticks_per_second());
        let [before, after] = [0, 1].map(|second| {
            let rows = [(listed[0], ticks), (listed[1], ticks / 2)]
                .map(|(cpu, idle)| format!("cpu{cpu} 7 0 7 {} 0 0 0 0 0 0\n", 900 + second * idle));
            let stat = format!("cpu  14 0 14 1800 0 0 0 0 0 0\n{}intr 5\n", rows.concat());
            CpuTimes::parse(&stat, &ours.parse().unwrap(), start + Duration::from_secs(second))
        });
        let spent = after.since(&before);
        (spent.busy.as_secs_f64(), spent.capacity.as_secs_f64())
    };
    assert_eq!([spent([0, 2], "0"), spent([0, 2], "2")], [(0.0, 1.0), (0.5, 1.0)]);
    for ours in ["0-1", "6,11", "1-2", "0-63"] {
        assert_eq!(spent([0, 1], ours), (0.5, 2.0), "{ours}");
    }
}
