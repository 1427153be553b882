//! A side's clients can be left with requests in flight, and their time stands still with the side's clock.

use crate::fixture::with_server;
use pgversus::driver::{Clients, Extent, Options, Program, Threads};
use pgversus::experiment::{DATABASE, Driving, Load, Protocol, ScriptSource};
use pgversus::host::clock::{SideClock, SideTime};
use std::sync::Arc;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(2);

fn program(text: &str) -> Arc<Program> {
    let driving = Driving { timeout: Some(TIMEOUT), ..Driving::default() };
    let options = Options {
        protocol: Protocol::Simple,
        scale: 1,
        variables: &[],
        allow_shell: false,
        driving,
        preamble: "",
    };
    Arc::new(Program::compile(&[ScriptSource { text: text.into(), ..Default::default() }], &options).unwrap())
}

#[test]
fn a_client_that_sleeps_while_its_clock_is_stopped_wakes_afterwards() {
    with_server(|server| {
        let (clock, (done, ended)) = (SideClock::start(), std::sync::mpsc::channel());
        let mut clients =
            Clients::open(&server.target(DATABASE), &program("\\sleep 50 ms"), Load::ONE, 1, &clock).unwrap();
        clock.stop();
        std::thread::spawn(move || {
            done.send(clients.run(&Threads::start(1).unwrap(), Extent::Operations(1)).unwrap().succeeded)
        });
        assert!(ended.recv_timeout(Duration::from_millis(500)).is_err());
        clock.resume();
        assert_eq!(ended.recv_timeout(Duration::from_secs(30)).unwrap(), 1);
    });
}

#[test]
fn a_pause_counts_in_no_latency_and_no_timeout() {
    with_server(|server| {
        let (target, clock) = (server.target(DATABASE), SideClock::start());
        let mut holder = target.connect().unwrap();
        holder.query("SELECT pg_advisory_lock(1)").unwrap();
        let program = program("SELECT pg_advisory_xact_lock_shared(1)");
        let mut clients =
            Clients::open(&target, &program, Load { clients: 2, threads: 2 }, 1, &clock).unwrap();
        let threads = Threads::start(2).unwrap();
        let advance_for = |clients: &mut Clients, millis| {
            clients.advance(&threads, clock.now() + Duration::from_millis(millis)).unwrap()
        };

        clients.begin(Extent::Operations(1), &Default::default());
        assert!(advance_for(&mut clients, 50).is_none());
        clock.stop();
        std::thread::sleep(TIMEOUT + Duration::from_millis(200));
        clock.resume();
        // By the wall, the statements are overdue now.
        assert!(advance_for(&mut clients, 150).is_none());
        holder.query("SELECT pg_advisory_unlock(1)").unwrap();
        let tally = clients.advance(&threads, SideTime::NEVER).unwrap().unwrap();
        assert!(tally.succeeded >= 2 && tally.latency < TIMEOUT * 2, "{tally:?}");
    });
}
