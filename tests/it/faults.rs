//! Whenever pgversus, a server or the disk gives out, nothing finished is lost and `resume` completes.

use crate::cleanup::{is_running, servers};
use crate::fixture::{column, wait_until, with_server};
use crate::sandbox::{Done, Sandbox, finding};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;
use pgversus::experiment::DATABASE;
use pgversus::server::Server;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

const LINE: &str = "compare 18 18 -f one.sql -T 0.05 --rounds 4 --no-plans";
const SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Install,
    Load,
    Measuring,
    Storing,
}

/// Runs `work` beside a server that is none of pgversus's business.
fn beside_a_bystander(work: impl FnOnce()) {
    with_server(|server: &Server| {
        let mut session = server.administer(DATABASE).unwrap();
        session.query("CREATE TABLE mine AS SELECT 42 AS answer").unwrap();
        work();
        assert_eq!(column(&mut session, "TABLE mine"), ["42"]);
    });
}

/// `before` are the rounds that were stored while it ran.
#[track_caller]
fn recover(sandbox: &Sandbox, before: &[String], rounds: u64) -> serde_json::Value {
    sandbox.run("list").expect_code(0);
    wait_until("the servers are gone", || !servers(sandbox).iter().any(is_running));
    let after = sandbox.rounds();
    assert!(after.starts_with(before) && sandbox.scratch_folders() == 0, "{before:?} {after:?}");
    let report = sandbox.run("resume last --json").expect_code(0).json();
    assert!(report["complete"] == true && report["results"][0]["rounds"] == rounds, "{report}");
    assert!(sandbox.rounds().starts_with(&after) && sandbox.scratch_folders() == 0);
    report
}

fn end_it_in(stage: Stage, signal: Signal, random: &mut StdRng) {
    let sandbox = if stage == Stage::Install { Sandbox::without_builds() } else { Sandbox::new() };
    sandbox.write("one.sql", "SELECT 1");
    let (sign, length) = match stage {
        Stage::Install => ("Fetching", 1500),
        Stage::Load => ("Loading", 500),
        Stage::Measuring | Stage::Storing => ("Measuring", 100),
    };
    let mut child =
        sandbox.start(&format!("{LINE} {}", if stage == Stage::Load { "-s 1 -I dtg" } else { "" }));
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with(sign)));
    let rounds = if sign == "Measuring" { random.random_range(0..3) } else { 0 };
    wait_until("some rounds are stored", || sandbox.rounds().len() >= 2 * rounds);
    std::thread::sleep(Duration::from_millis(random.random_range(0..length)));
    let before = sandbox.rounds();
    let (journal, began) = (sandbox.home().join("results.sqlite-journal"), Instant::now());
    while stage == Stage::Storing && !journal.exists() && began.elapsed() < Duration::from_secs(2) {
        std::thread::sleep(Duration::from_micros(50));
    }
    eprintln!(
        "{signal} in {stage:?}, after {} rounds; a write is open: {}",
        before.len() / 2,
        journal.exists()
    );
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
    child.wait().unwrap();
    let report = recover(&sandbox, &before, 4);
    assert_eq!(finding(&report, "resumed-after-trouble"), None);
}

#[test]
fn a_signal_while_loading_measuring_or_storing_loses_no_finished_round() {
    let mut random = StdRng::seed_from_u64(2026);
    let stages = [Stage::Load, Stage::Measuring, Stage::Storing];
    beside_a_bystander(|| {
        stages.into_iter().zip(SIGNALS).for_each(|(stage, signal)| end_it_in(stage, signal, &mut random))
    });
}

#[test]
#[ignore = "slow: thirty runs, and three downloads"]
fn slow_thirty_signals_at_random_moments_lose_no_finished_round() {
    let mut random = StdRng::seed_from_u64(2026);
    let stages =
        [Stage::Load, Stage::Measuring, Stage::Storing].repeat(3).into_iter().chain([Stage::Install]);
    beside_a_bystander(|| {
        stages.for_each(|stage| SIGNALS.into_iter().for_each(|signal| end_it_in(stage, signal, &mut random)))
    });
}

#[test]
#[ignore = "slow"]
fn slow_a_killed_server_is_made_up_for_and_stays_on_record() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", "SELECT 1");
    beside_a_bystander(|| {
        let mut child = sandbox.start("compare 18 18 -f one.sql -T 0.3 --rounds 8");
        wait_until("a round is stored", || !sandbox.rounds().is_empty());
        let before = sandbox.rounds();
        wait_until("the run has noticed", || {
            let postmasters = servers(&sandbox)
                .into_iter()
                .filter(|it| it.stat().is_ok_and(|it| it.ppid == child.id() as i32));
            for postmaster in postmasters {
                let _ = kill(Pid::from_raw(postmaster.pid), Signal::SIGKILL);
            }
            child.try_wait().unwrap().is_some()
        });
        Done::from(child.wait_with_output().unwrap()).expect_code(4);
        assert!(finding(&recover(&sandbox, &before, 8), "resumed-after-trouble").unwrap().contains("on 18"));
    });
}

/// Where we may not mount a small disk, the run's files may not grow instead. Its writes fail all the same.
fn forbid_writing(pid: u32) {
    let nothing = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the one pointer that is not null is to a live value.
    unsafe { libc::prlimit(pid as i32, libc::RLIMIT_FSIZE, &nothing, std::ptr::null_mut()) };
}

#[test]
#[ignore = "slow"]
fn slow_a_full_disk_is_made_up_for_once_there_is_room() {
    let (sandbox, none) = (Sandbox::new(), None::<&str>);
    let builds = sandbox.home().join("builds").read_link().unwrap();
    // The mount is this thread's own, and its children's.
    let is_small = unshare(CloneFlags::CLONE_NEWNS)
        .and_then(|()| mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none))
        .and_then(|()| {
            mount(Some("tmpfs"), &sandbox.home(), Some("tmpfs"), MsFlags::empty(), Some("size=400m,mode=755"))
        })
        .is_ok();
    if is_small {
        std::os::unix::fs::symlink(builds, sandbox.home().join("builds")).unwrap();
    }

    beside_a_bystander(|| {
        let mut command = sandbox.command("compare 18 18 -b simple-update -s 1 -T 0.3 --rounds 6");
        // SAFETY: the closure makes one system call. It has a write beyond the limit fail, and not kill.
        unsafe { command.pre_exec(|| Ok(signal(Signal::SIGXFSZ, SigHandler::SigIgn).map(drop)?)) };
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("a round is stored", || !sandbox.rounds().is_empty());
        let (before, mut filler) =
            (sandbox.rounds(), std::fs::File::create(sandbox.home().join("filler")).unwrap());
        if !is_small {
            forbid_writing(child.id());
        }
        wait_until("the run gives up", || {
            while is_small && filler.write_all(&[1; 1 << 16]).is_ok() {}
            child.try_wait().unwrap().is_some()
        });
        Done::from(child.wait_with_output().unwrap()).expect_code(4);
        while is_small && filler.write_all(&[1; 1 << 12]).is_ok() {}
        assert!(sandbox.rounds().starts_with(&before));
        filler.set_len(0).unwrap();
        recover(&sandbox, &before, 6);
    });
    if is_small {
        nix::mount::umount2(&sandbox.home(), nix::mount::MntFlags::MNT_DETACH).unwrap();
    }
}
