//! Servers are private while they run, and gone however pgversus ends.

use crate::fixture::{wait_until, with_server};
use crate::sandbox::{Done, Sandbox};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pgversus::conninfo::Password;
use pgversus::wire::{Address, Target};
use procfs::process::{FDTarget, Process, all_processes};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

/// The sandbox's postmasters with their children.
pub fn servers(sandbox: &Sandbox) -> Vec<Process> {
    let scratch = sandbox.home().join("scratch").display().to_string();
    let processes = || all_processes().unwrap().flatten();
    let is_postmaster = |process: &Process| {
        process.cmdline().is_ok_and(|words| words.concat().contains(&format!("config_file={scratch}")))
    };
    let postmasters: Vec<i32> = processes().filter(is_postmaster).map(|process| process.pid).collect();
    let belongs = |process: &Process| {
        process.stat().is_ok_and(|stat| postmasters.contains(&stat.pid) || postmasters.contains(&stat.ppid))
    };
    processes().filter(belongs).collect()
}

pub fn is_running(process: &Process) -> bool {
    process.stat().is_ok_and(|stat| stat.state != 'Z')
}

/// Starts a run, and returns once one of its backends is stuck in a long statement.
fn start_and_hang(sandbox: &Sandbox, line: &str) -> (Child, Vec<Process>) {
    let child = sandbox.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let hangs = |process: &Process| process.cmdline().is_ok_and(|title| title.concat().contains(" DO"));
    wait_until("a backend hangs", || servers(sandbox).iter().any(hangs));
    (child, servers(sandbox))
}

const HANG: &str = "DO $$ BEGIN LOOP PERFORM pg_sleep(1); END LOOP; END $$;";

#[test]
fn no_signal_leaves_a_server_behind() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        for line in ["compare 18 -f hang.sql", "compare 9.5 -s 1 --setup hang.sql"] {
            let sandbox = Sandbox::new();
            sandbox.write("hang.sql", HANG);
            let (child, processes) = start_and_hang(&sandbox, line);

            kill(Pid::from_raw(child.id() as i32), signal).unwrap();

            assert_eq!(child.wait_with_output().unwrap().status.signal(), Some(signal as i32));
            wait_until("the servers are gone", || !processes.iter().any(is_running));
            assert_eq!(sandbox.scratch_folders(), usize::from(signal == Signal::SIGKILL));
            sandbox.run("list").expect_code(0);
            assert_eq!(sandbox.scratch_folders(), 0);
        }
    }
}

#[test]
fn an_interrupted_run_keeps_and_shows_its_finished_rounds() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", "SELECT 1");
    let child = sandbox
        .command("compare --json 18 18 -f one.sql -T 0.1 --rounds 10000")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("two rounds are stored", || {
        let done = sandbox.run("report last --json");
        done.code == Some(0) && done.json()["results"][0]["rounds"].as_u64() >= Some(2)
    });
    assert!(sandbox.run("builds remove 18").expect_code(2).stderr.contains("in use"));

    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();

    let report = Done::from(child.wait_with_output().unwrap()).json();
    assert_eq!(report["complete"], false);
    assert!(report["results"][0]["rounds"].as_u64() >= Some(2) && report["results"][0]["low"].is_f64());
}

#[test]
fn a_panic_stops_the_server() {
    let mut postmaster = None;
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        with_server(|server| {
            postmaster = Some(Process::new(server.pid().as_raw()).unwrap());
            panic!("planted");
        })
    }));
    assert!(outcome.is_err() && !is_running(&postmaster.unwrap()));
}

#[test]
fn a_server_is_unprivileged_and_closed_to_other_users() {
    for tcp in ["", "--tcp"] {
        let sandbox = Sandbox::new();
        sandbox.write("hang.sql", HANG);
        let (mut child, processes) = start_and_hang(&sandbox, &format!("compare 18 -f hang.sql {tcp}"));
        let postmaster =
            processes.iter().find(|process| process.stat().unwrap().ppid == child.id() as i32).unwrap();
        let words = postmaster.cmdline().unwrap();
        let setting = |name: &str| words.iter().find_map(|word| word.strip_prefix(name)).unwrap().to_owned();

        assert_ne!(postmaster.status().unwrap().euid, 0);
        for folder in ["unix_socket_directories=", "data_directory="].map(setting) {
            assert_eq!(std::fs::metadata(folder).unwrap().mode() & 0o077, 0);
        }
        let inode = |file: procfs::process::FDInfo| {
            if let FDTarget::Socket(inode) = file.target { Some(inode) } else { None }
        };
        let sockets: Vec<u64> = postmaster.fd().unwrap().flatten().filter_map(inode).collect();
        let all_tcp = procfs::net::tcp().unwrap().into_iter().chain(procfs::net::tcp6().unwrap_or_default());
        let ports: Vec<_> =
            all_tcp.filter(|entry| sockets.contains(&entry.inode)).map(|entry| entry.local_address).collect();
        assert_eq!(ports.len(), usize::from(!tcp.is_empty()));
        for address in ports {
            let stranger = Target::plain(Address::Tcp(address), "postgres", "postgres", Password::random());
            let refusal = stranger.connect().err().unwrap().to_string();
            assert!(
                address.ip().is_loopback() && refusal.contains("password authentication failed"),
                "{refusal}"
            );
        }
        child.kill().unwrap();
        child.wait().unwrap();
        wait_until("the servers are gone", || !processes.iter().any(is_running));
    }
}

#[test]
fn nothing_that_a_command_starts_outlives_pgversus() {
    const SCATTER: &str = "sleep 600 & echo $! >> pids
        (setsid env -i sh -c 'echo $$ >> pids; exec sleep 600' &)
        echo $$ >> pids; wait";
    for (signal, workload) in [
        (Signal::SIGKILL, "--job-command 'sh scatter.sh'"),
        (Signal::SIGKILL, "-f shell.sql --allow-shell"),
        (Signal::SIGTERM, "-f shell.sql --allow-shell"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("scatter.sh", SCATTER);
        sandbox.write("shell.sql", "\\shell sh scatter.sh");
        let mut run = sandbox.start(&format!("compare 18 {workload}"));
        let pids = || std::fs::read_to_string(sandbox.path("pids")).unwrap_or_default();
        wait_until("all have started", || pids().lines().count() >= 3);
        let processes = Vec::from_iter(pids().lines().map(|pid| Process::new(pid.parse().unwrap()).unwrap()));

        kill(Pid::from_raw(run.id() as i32), signal).unwrap();

        assert_eq!(run.wait().unwrap().signal(), Some(signal as i32));
        wait_until("they are gone", || !processes.iter().any(is_running));
    }
}
