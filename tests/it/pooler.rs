//! Debian's PgBouncer in front of an existing server.

use crate::fixture::{Landlord, OWNED_DATABASE, PASSWORD, ROLE, column, wait_until, with_landlord};
use crate::sandbox::{BRIEFLY, Done, Sandbox, finding, require};
use crate::trouble::cause_after;
use nix::sys::signal::Signal;
use pgversus::conninfo::{Conninfo, Password};
use pgversus::host::account::Account;
use pgversus::host::child::Child;
use pgversus::wire::{self, Address, Connection, Pooling, Target};
use std::net::{Ipv4Addr, TcpListener};
use std::process::Stdio;

struct Pooler {
    _process: Child,
    _folder: tempfile::TempDir,
    port: u16,
    uri: String,
}

impl Pooler {
    /// It resets nothing between clients, and drops the startup parameters that could confine us.
    fn start(landlord: &Landlord, mode: &str, size: usize) -> Pooler {
        let folder = tempfile::tempdir().unwrap();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let [config, users] = ["pgbouncer.ini", "users"].map(|name| folder.path().join(name));
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = {}\npool_mode = {mode}\ndefault_pool_size = {size}\nserver_reset_query =\n\
             ignore_startup_parameters = options, search_path, default_transaction_read_only\n",
            landlord.port,
            users.display()
        );
        std::fs::write(&config, settings).unwrap();
        std::fs::write(&users, format!("\"{ROLE}\" \"{PASSWORD}\"\n")).unwrap();
        let account = Account::for_servers().unwrap();
        account.give(folder.path()).unwrap();
        let mut command = crate::debian::program("pgbouncer", "usr/sbin/pgbouncer");
        if let Account::Unprivileged { name, .. } = account {
            command.args(["-u", &name]);
        }
        let mut process = Child::spawn(command.arg(config).stderr(Stdio::null()), Signal::SIGKILL).unwrap();
        wait_until("PgBouncer listens", || {
            assert_eq!(process.exit_status().unwrap(), None);
            std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
        });
        Pooler { _process: process, _folder: folder, port, uri: landlord.uri_on(port) }
    }

    fn version() -> (u32, u32) {
        let output = crate::debian::program("pgbouncer", "usr/sbin/pgbouncer").arg("--version").output();
        let banner = Done::from(output.unwrap()).expect_code(0).stdout;
        let mut numbers = banner.split([' ', '.', '\n']).filter_map(|word| word.parse().ok());
        (numbers.next().unwrap(), numbers.next().unwrap())
    }

    fn neighbour(&self) -> Connection {
        let address = Address::Tcp((Ipv4Addr::LOCALHOST, self.port).into());
        Target::plain(address, ROLE, OWNED_DATABASE, Password::new(PASSWORD)).connect().unwrap()
    }

    /// Takes every backend of the pool at once, as other people might, and looks for traces of us.
    #[track_caller]
    fn assert_clean(&self, size: usize) {
        let mut neighbours = Vec::from_iter((0..size).map(|_| self.neighbour()));
        for neighbour in &mut neighbours {
            let traces = "BEGIN; SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
                          UNION ALL SELECT name FROM pg_prepared_statements";
            assert_eq!(column(neighbour, traces), [""; 0]);
        }
        neighbours.iter_mut().for_each(|neighbour| drop(column(neighbour, "ROLLBACK")));
    }
}

#[test]
fn the_mode_is_found_even_when_the_pool_has_one_connection() {
    with_landlord(|landlord| {
        for (mode, size) in [("session", 1), ("session", 5), ("transaction", 1), ("transaction", 5)] {
            let pooler = Pooler::start(landlord, mode, size);
            let (located, mut connection) = wire::locate(&Conninfo::parse(&pooler.uri).unwrap()).unwrap();
            let found = wire::probe_pooling(&located.target, &mut connection).unwrap();
            assert!(
                found != Pooling::None && (found == Pooling::Session) == (mode == "session"),
                "{mode} {size}: {found:?}"
            );
        }
    });
}

#[test]
fn in_session_mode_everything_works_and_no_setting_stays_behind() {
    with_landlord(|landlord| {
        let (sandbox, before, pooler) =
            (Sandbox::new(), landlord.belongings(), Pooler::start(landlord, "session", 4));
        sandbox.write("setup.sql", "CREATE TABLE orders AS SELECT 1 AS id");
        sandbox.write(
            "check.sql",
            require("current_setting('work_mem') = '7MB' AND (SELECT count(*) FROM orders) = 1"),
        );
        let side = format!("'{} work_mem=7MB'", pooler.uri);
        let report = sandbox.compare(&format!(
            "{side} -s 1 --setup setup.sql -f check.sql -b tpcb-like -M prepared -c 4 {BRIEFLY}"
        ));
        let reconnecting = sandbox.compare(&format!("{side} --setup setup.sql -f check.sql -C {BRIEFLY}"));
        assert!(reconnecting["findings"].to_string().contains("two more round trips"));
        let built_in = sandbox.compare(&format!("{} -s 1 -M simple -b tpcb-like -C {BRIEFLY}", pooler.uri));
        assert!(!built_in["findings"].to_string().contains("round trips"));

        assert_eq!(report["sides"][0]["existing"]["pool_mode"], "session");
        pooler.assert_clean(4);
        assert_eq!(landlord.belongings(), before);
    });
}

#[test]
fn in_transaction_mode_it_works_without_session_state_or_refuses() {
    with_landlord(|landlord| {
        let (sandbox, before, pooler) =
            (Sandbox::new(), landlord.belongings(), Pooler::start(landlord, "transaction", 2));
        let (direct, pooled) = (landlord.uri(), &pooler.uri);
        sandbox.write(
            "check.sql",
            require(
                "current_setting('work_mem') = '7MB' AND (SELECT count(*) FROM pgbench_accounts) = 100000",
            ),
        );
        sandbox.write("delete.sql", "BEGIN;\nCOMMIT;\nDELETE FROM orders");
        sandbox.write("set.sql", "SET work_mem = '7MB'");
        sandbox.compare(&format!("{direct} {pooled} -s 1 -b tpcb-like -M extended -c 5 {BRIEFLY}"));
        let report = sandbox
            .compare(&format!("{direct} {pooled} --set work_mem=7MB -s 1 -f check.sql -c 5 {BRIEFLY}"));
        assert!(
            report["findings"].to_string().contains("began with SET LOCAL")
                && finding(&report, "not-measured").is_some()
        );

        sandbox.refuses(&format!("{pooled} -f delete.sql"), &["\"orders\" does not exist"]);
        sandbox.refuses(&format!("{pooled} -f delete.sql --in-place"), &["read-only transaction"]);
        sandbox.refuses(&format!("{pooled} -f delete.sql -M extended"), &["-M simple"]);
        sandbox.refuses(
            &format!("{pooled} -f set.sql --in-place --allow-writes"),
            &["set.sql:1", "other clients"],
        );
        sandbox.refuses(&format!("{pooled} -M simple --setup delete.sql"), &["session mode"]);
        sandbox.refuses(&format!("{pooled} -M simple --driver pgbench"), &["through a pooler"]);
        // From 1.24 it keeps track of prepared statements by default, and then they must work.
        let keeps_track = Pooler::version() >= (1, 24);
        for (line, refusal) in [
            (format!("compare {pooled} -s 1 -c 5 {BRIEFLY}"), 2),
            (format!("bench {pooled} -n -f read.sql -M prepared -c 5"), 1),
        ] {
            sandbox.write("read.sql", "SELECT count(*) FROM orders");
            let done = sandbox.run(&line);
            let done = done.expect_code(if keeps_track { 0 } else { refusal });
            assert_eq!(done.stderr.contains("-M extended"), !keeps_track, "{}", done.stderr);
        }
        pooler.assert_clean(2);
        assert_eq!(landlord.belongings(), before);
    });
}

#[test]
fn clients_that_a_session_pool_cannot_seat_are_invalid() {
    with_landlord(|landlord| {
        let (sandbox, before, pooler) =
            (Sandbox::new(), landlord.belongings(), Pooler::start(landlord, "session", 2));
        let result = &sandbox.run(&format!("compare --json {} -s 1 -c 3", pooler.uri)).expect_code(4).json()
            ["results"][0];
        assert!(result["cause"].as_str().unwrap().contains("no server connection to spare"), "{result}");
        assert_eq!(landlord.belongings(), before);
    });
}

#[test]
#[ignore = "slow"]
fn slow_clients_that_others_crowd_out_of_a_transaction_pool_are_invalid() {
    with_landlord(|landlord| {
        let pooler = Pooler::start(landlord, "transaction", 1);
        let mut hog = pooler.neighbour();
        let cause = cause_after(landlord, &pooler.uri, || drop(column(&mut hog, "BEGIN")));
        assert!(cause.contains("no server connection to spare"), "{cause}");
    });
}

#[test]
fn our_own_long_statements_may_fill_a_transaction_pool() {
    with_landlord(|landlord| {
        let (sandbox, pooler) = (Sandbox::new(), Pooler::start(landlord, "transaction", 1));
        sandbox.write("long.sql", "SELECT 1;\nSELECT pg_sleep(17)");
        sandbox.run(&format!("bench -n -t 1 -f long.sql {}", pooler.uri)).expect_code(0);
    });
}

#[test]
fn statement_mode_serves_bench_without_prepared_statements_and_nothing_else() {
    with_landlord(|landlord| {
        let (sandbox, pooler) = (Sandbox::new(), Pooler::start(landlord, "statement", 2));
        sandbox.write("one.sql", "SELECT 1");
        let bench = format!("bench -n -c 4 -f one.sql {}", pooler.uri);
        sandbox.run(&bench).expect_code(0);
        assert!(sandbox.run(&format!("{bench} -M prepared")).expect_code(1).stderr.contains("-M extended"));
        sandbox.refuses(&pooler.uri, &["statement mode"]);
    });
}
