//! A server that someone else runs can be taken away at any time.

use crate::fixture::{Landlord, ROLE, wait_until, with_landlord};
use crate::sandbox::{Done, Sandbox};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Does `harm` once a long run is under way, and returns the cause that the run gives. No timeout
/// would end it, so it must notice by itself.
pub fn cause_after(landlord: &Landlord, uri: &str, harm: impl FnOnce()) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("wait.sql", "\\set n :n + 1\nSELECT pg_sleep(0.05), :n AS step");
    let run = sandbox.start(&format!("compare --json {uri} -f wait.sql -D n=0 -c 2 -T 3600 --rounds 1 --timeout 0 --in-place --allow-writes"));
    wait_until("it is under way", || landlord.running("[3-9][0-9] AS step") > 0);
    harm();
    let result = &Done::from(run.wait_with_output().unwrap()).expect_code(4).json()["results"][0];
    assert_eq!(result["verdict"], "invalid");
    result["cause"].as_str().unwrap().to_owned()
}

#[test]
fn a_killed_backend_or_a_shutdown_is_invalid_with_its_cause() {
    with_landlord(|landlord| {
        let one = format!(
            "SELECT pg_terminate_backend(max(pid)) FROM pg_stat_activity WHERE usename = '{ROLE}' AND query ~ 'AS step'"
        );
        let cause = cause_after(landlord, &landlord.uri(), || drop(landlord.column(&one)));
        assert!(cause.contains("terminating connection due to administrator command"), "{cause}");
        wait_until("its clients have left", || landlord.running("AS step") == 0);
        let cause =
            cause_after(landlord, &landlord.uri(), || kill(landlord.server.pid(), Signal::SIGQUIT).unwrap());
        assert!(cause.contains("closed the connection"), "{cause}");
    });
}

#[test]
#[ignore = "slow"]
fn slow_a_frozen_server_is_invalid_without_waiting_for_the_timeout() {
    with_landlord(|landlord| {
        let mut frozen = vec![landlord.server.pid()];
        let cause = cause_after(landlord, &landlord.uri(), || {
            let backends =
                landlord.column(&format!("SELECT pid FROM pg_stat_activity WHERE usename = '{ROLE}'"));
            frozen.extend(backends.iter().map(|pid| Pid::from_raw(pid.parse().unwrap())));
            frozen.iter().for_each(|pid| kill(*pid, Signal::SIGSTOP).unwrap());
        });
        frozen.iter().for_each(|pid| kill(*pid, Signal::SIGCONT).unwrap());
        assert!(cause.contains("gave no answer"), "{cause}");
    });
}

#[test]
fn a_hanging_statement_is_named_and_really_cancelled_but_a_slow_one_is_let_be() {
    with_landlord(|landlord| {
        let sandbox = Sandbox::new();
        sandbox.write("hang.sql", "SELECT 1;\nSELECT pg_sleep(:seconds);");
        let line = format!("bench -n -f hang.sql -c 3 -t 1 {}", landlord.uri());
        let done = sandbox.run(&format!("{line} -D seconds=3600 --timeout 1s")).expect_code(2);
        let named =
            "hang.sql:2: cancelled after 1 s, the limit that --timeout sets: SELECT pg_sleep(:seconds);";
        assert_eq!(
            (done.stderr.matches(named).count(), landlord.running("pg_sleep")),
            (3, 0),
            "{}",
            done.stderr
        );
        sandbox.run(&format!("{line} -D seconds=7")).expect_code(0);
    });
}

#[test]
fn a_timeout_that_does_not_recur_is_held_against_no_side() {
    with_landlord(|landlord| {
        let (sandbox, uri) = (Sandbox::new(), landlord.uri());
        landlord.column("CREATE SEQUENCE turns; GRANT ALL ON turns TO public");
        sandbox.write("once.sql", "SELECT pg_sleep(CASE WHEN nextval('turns') = 5 THEN 3600 END)");
        let line = format!("compare --json {uri} {uri} -f once.sql --in-place --allow-writes --timeout 1s");
        let result = &sandbox.run(&line).expect_code(4).json()["results"][0];
        assert!(result["cause"].as_str().unwrap().contains("did not recur"), "{result}");
    });
}
