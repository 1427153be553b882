//! Finding a server and logging in, by libpq's rules. The build's own psql is the judge of those.

use crate::fixture::{Landlord, OWNED_DATABASE, PASSWORD, ROLE, wait_until, with_landlord};
use crate::sandbox::{BRIEFLY, Done, Sandbox};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

/// Fails unless the connection is encrypted as `-D tls` says.
const CHECK_TLS: &str =
    "SELECT 1 / (ssl = :tls)::int FROM pg_stat_ssl WHERE pid = pg_backend_pid();\nSELECT repeat('x', 200000)";

fn write_private(sandbox: &Sandbox, name: &str, contents: &str) {
    sandbox.write(name, contents);
    std::fs::set_permissions(sandbox.path(name), std::fs::Permissions::from_mode(0o600)).unwrap();
}

/// We must get in exactly when psql does, and encrypt exactly when it does. Returns whether that is so.
#[track_caller]
fn like_psql(
    landlord: &Landlord,
    sandbox: &Sandbox,
    conninfo: &str,
    environment: &[(&str, &str)],
) -> Option<bool> {
    let run = |mut command: Command| {
        command.envs(environment.iter().copied()).env("HOME", sandbox.path("")).current_dir(sandbox.path(""));
        Done::from(command.arg(conninfo).output().unwrap())
    };
    let mut psql = landlord.server.build.command("psql");
    psql.args(["-XAtwc", "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()"]);
    let theirs = run(psql);
    let encrypted = theirs.stdout.trim().parse().ok();
    sandbox.write("tls.sql", CHECK_TLS);
    let ours =
        run(sandbox.command(&format!("bench -n -f tls.sql -c 2 -t 2 -D tls={}", encrypted.unwrap_or(true))));
    assert_eq!(
        ours.code,
        Some(if encrypted.is_some() { 0 } else { 1 }),
        "{conninfo}\npsql: {}we: {}",
        theirs.stderr,
        ours.stderr
    );
    assert!(!(ours.stdout + &ours.stderr).contains("hunter"));
    encrypted
}

#[test]
fn an_awkward_password_works_from_every_source_and_by_every_method() {
    with_landlord(|landlord| {
        let (sandbox, port) = (Sandbox::without_builds(), landlord.port.to_string());
        let bare = format!("postgres://bench%40srv@127.0.0.1:{port}/{OWNED_DATABASE}");
        let gets_in = |conninfo: &str, environment: &[(&str, &str)]| {
            like_psql(landlord, &sandbox, conninfo, environment).is_some()
        };
        assert!(
            gets_in(&landlord.uri(), &[("PGPASSWORD", "wrong")])
                && !gets_in(&bare, &[])
                && !gets_in(&bare, &[("PGPASSWORD", "hunter")])
        );
        let variables =
            [("PGHOST", "127.0.0.1"), ("PGPORT", &port), ("PGUSER", ROLE), ("PGPASSWORD", PASSWORD)];
        assert!(gets_in(OWNED_DATABASE, &variables));
        sandbox.write("one.sql", "SELECT 1");
        Done::from(
            sandbox.command("bench -n -f one.sql").env("PGDATABASE", landlord.uri()).output().unwrap(),
        )
        .expect_code(0);
        let quoted = PASSWORD.replace('\\', r"\\").replace('\'', r"\'");
        assert!(gets_in(
            &format!(
                "host=/nowhere,127.0.0.1 port={port} user={ROLE} dbname={OWNED_DATABASE} password='{quoted}'"
            ),
            &[]
        ));
        assert!(!gets_in(&format!("{}?target_session_attrs=standby", landlord.uri()), &[]));

        sandbox.write(
            ".pg_service.conf",
            format!("[old]\nport=1\n[new]\nhost=127.0.0.1\nport={port}\nuser={ROLE}\npassword={PASSWORD}\n"),
        );
        assert!(
            gets_in("postgres:///My-DB?service=new", &[("PGPORT", "1")])
                && gets_in(OWNED_DATABASE, &[("PGSERVICE", "new")])
        );
        let escaped = PASSWORD.replace('\\', r"\\").replace(':', r"\:");
        write_private(
            &sandbox,
            ".pgpass",
            &format!("# note\r\n*:1:*:*:wrong\r\n127.0.0.1:{port}:*:{ROLE}:{escaped}\r\n"),
        );
        assert!(gets_in(&bare, &[]));
        write_private(&sandbox, "typed", &format!("# note\r*:*:*:*:{escaped} \r"));
        let refused = sandbox.run(&format!("bench {bare}?passfile=typed")).expect_code(1).stderr;
        assert!(refused.contains("from typed:2, whose last space"), "{refused}");

        landlord.column(&format!(
            "SET password_encryption = md5; ALTER ROLE \"{ROLE}\" PASSWORD $p${PASSWORD}$p$"
        ));
        for method in ["md5", "password"] {
            landlord.admit(&format!("host all all 127.0.0.1/32 {method}"));
            assert!(
                gets_in(&format!("{bare}?require_auth={method}"), &[])
                    && !gets_in(&format!("{bare}?require_auth=!{method}"), &[])
            );
        }
        std::fs::set_permissions(sandbox.path(".pgpass"), std::fs::Permissions::from_mode(0o644)).unwrap();
        assert!(!gets_in(&bare, &[]));
    });
}

#[test]
fn a_password_is_in_no_output_store_or_command_line() {
    with_landlord(|landlord| {
        let sandbox = Sandbox::new();
        sandbox.write("setup.sql", "SELECT pg_sleep(1) AS by_psql");
        sandbox.write("one.sql", "SELECT pg_sleep(0.1) AS by_driver");
        let run = sandbox.start(&format!(
            "compare {} --setup setup.sql -f one.sql --driver pgbench -T 2 --rounds 1",
            landlord.uri()
        ));
        for program in ["psql", "pgbench"] {
            let mut lines = Vec::new();
            wait_until("the child runs", || {
                let parent =
                    |pid: i32| procfs::process::Process::new(pid).ok()?.stat().ok().map(|it| it.ppid);
                let family = procfs::process::all_processes().unwrap().flatten().filter(|process| {
                    std::iter::successors(Some(process.pid), |pid| parent(*pid))
                        .any(|pid| pid == run.id() as i32)
                });
                lines =
                    Vec::from_iter(family.flat_map(|process| process.cmdline()).map(|words| words.join(" ")));
                lines.iter().any(|line| line.contains(&format!("bin/{program} ")))
            });
            assert!(lines.len() >= 2 && !lines.concat().contains("hunter"), "{lines:?}");
        }
        let done = Done::from(run.wait_with_output().unwrap()).expect_code(0);
        let failed = sandbox.run(&format!("compare {}x {BRIEFLY}", landlord.uri())).expect_code(2);
        let store = String::from_utf8_lossy(&std::fs::read(sandbox.home().join("results.sqlite")).unwrap())
            .into_owned();
        assert!(store.contains(OWNED_DATABASE));
        for text in [
            done.stdout,
            done.stderr,
            failed.stderr,
            store,
            sandbox.run("report --json").stdout,
            sandbox.run("list").stdout,
        ] {
            assert!(!text.contains("hunter"), "{text}");
        }
    });
}

/// Makes NAME.crt and NAME.key with the build's own openssl.
fn certify(landlord: &Landlord, sandbox: &Sandbox, name: &str, options: &str) {
    sandbox.write("openssl.cnf", "[req]\ndistinguished_name = none\n[none]\n");
    let line =
        format!("req -config openssl.cnf -x509 -days 2 -nodes -keyout {name}.key -out {name}.crt {options}");
    let mut openssl = landlord.server.build.command("openssl");
    Done::from(openssl.args(line.split(' ')).current_dir(sandbox.path("")).output().unwrap()).expect_code(0);
}

fn serve(landlord: &Landlord, sandbox: &Sandbox, chain: &[&str], rules: &str) {
    let read = |name: String| std::fs::read_to_string(sandbox.path(&name)).unwrap();
    let certificates = String::from_iter(chain.iter().map(|name| read(format!("{name}.crt"))));
    for (name, contents) in [
        ("server.crt", certificates),
        ("server.key", read(format!("{}.key", chain[0]))),
        ("root.crt", read("root.crt".into())),
    ] {
        let path = landlord.data_file(name);
        std::fs::write(&path, contents).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600)).unwrap();
        landlord.server.account().give(&path).unwrap();
    }
    for setting in ["ssl = on", "ssl_ca_file = 'root.crt'"] {
        landlord.column(&format!("ALTER SYSTEM SET {setting}"));
    }
    landlord.admit(rules);
}

#[test]
fn every_sslmode_means_what_it_means_to_libpq() {
    const CURVE: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
    const AUTHORITY: &str = "-addext basicConstraints=CA:TRUE";
    const BY_ROOT: &str = "-CA root.crt -CAkey root.key";
    const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
    with_landlord(|landlord| {
        let sandbox = Sandbox::new();
        for (name, options) in [
            ("root", format!("{CURVE} -subj /CN=root {AUTHORITY}")),
            ("impostor", format!("{CURVE} -subj /CN=root {AUTHORITY}")),
            ("middle", format!("{CURVE} -subj /CN=middle {AUTHORITY} {BY_ROOT}")),
            (
                "modern",
                format!(
                    "{CURVE} -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1,DNS:*.example.test -sha384 {BY_ROOT}"
                ),
            ),
            ("lone", format!("-newkey rsa:2048 -subj /CN=localhost {AUTHORITY}")),
            ("old", format!("{CURVE} -subj /CN=localhost -x509v1 -CA middle.crt -CAkey middle.key")),
            ("forged", format!("{CURVE} -subj /CN=localhost -x509v1 -CA modern.crt -CAkey modern.key")),
            ("client", format!("{CURVE} -subj /CN={ROLE} -x509v1 {BY_ROOT}")),
        ] {
            certify(landlord, &sandbox, name, &options);
        }
        let with = |parameters: &str| {
            like_psql(landlord, &sandbox, &format!("{}?hostaddr=127.0.0.1&{parameters}", landlord.uri()), &[])
        };
        let modes = |parameters: &str| MODES.map(|mode| with(&format!("sslmode={mode}{parameters}")));
        let (no, plain, tls) = (None, Some(false), Some(true));
        assert_eq!(modes("&sslrootcert=root.crt"), [plain, plain, plain, no, no, no]);
        assert_eq!(with("channel_binding=require"), no);

        serve(landlord, &sandbox, &["modern"], "host all all 127.0.0.1/32 scram-sha-256");
        assert_eq!(modes(""), [plain, plain, tls, tls, no, no]);
        assert_eq!(modes("&sslrootcert=root.crt"), [plain, plain, tls, tls, tls, tls]);
        assert_eq!(modes("&sslrootcert=impostor.crt"), [plain, plain, plain, no, no, no]);
        let as_host = |host| with(&format!("sslmode=verify-full&sslrootcert=root.crt&host={host}"));
        assert_eq!(["db.example.test", "a.db.example.test", "localhost"].map(as_host), [tls, no, no]);
        assert_eq!(with("sslmode=require&sslnegotiation=direct&channel_binding=require"), tls);
        assert_eq!(with("sslrootcert=system"), no);

        // The certificates that PostgreSQL's manual describes.
        for (chain, root, expected) in [
            (&["lone"][..], "lone", tls),
            (&["old", "middle"], "root", tls),
            (&["forged", "modern"], "root", no),
        ] {
            serve(landlord, &sandbox, chain, "hostssl all all 127.0.0.1/32 scram-sha-256");
            assert_eq!(modes("&ssl_max_protocol_version=TLSv1.2"), [no, tls, tls, tls, no, no]);
            assert_eq!(modes(&format!("&sslrootcert={root}.crt"))[4..], [expected, no]);
            assert_eq!(with(&format!("sslmode=verify-full&sslrootcert={root}.crt&host=localhost")), expected);
            assert_eq!(with("sslmode=verify-ca&sslrootcert=impostor.crt"), no);
        }

        serve(landlord, &sandbox, &["modern"], "hostssl all all 127.0.0.1/32 cert");
        assert_eq!((with("sslmode=require"), with("sslcert=client.crt&sslkey=client.key")), (no, tls));
        sandbox.write("nothing.sql", "SELECT 1");
        let side = format!(
            "{}?sslmode=verify-full&sslrootcert=root.crt&sslcert=client.crt&sslkey=client.key",
            landlord.uri()
        );
        let report = sandbox.compare(&format!("{side} -s 1 --setup nothing.sql {BRIEFLY}"));
        assert_eq!(report["sides"][0]["existing"]["tls"], true);
    });
}

#[test]
fn psql_and_pgbench_are_as_strict_as_the_uri_whatever_their_version() {
    with_landlord(|landlord| {
        let sandbox = Sandbox::new();
        sandbox.write("one.sql", "SELECT 1");
        let uri = landlord.uri();
        for name in ["root", "impostor"] {
            let options = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -addext basicConstraints=CA:TRUE";
            certify(landlord, &sandbox, name, &format!("{options} -subj /CN=127.0.0.1"));
        }
        let rules = "hostssl all all 127.0.0.1/32 scram-sha-256";
        serve(landlord, &sandbox, &["root"], rules);
        // Fetching needs the real roots.
        sandbox.run("builds install 15").expect_code(0);
        let beside_15 = |rest: &str| {
            let mut command = sandbox.command(&format!("compare 15 -f one.sql -T 1 --rounds 1 {rest}"));
            command.env("SSL_CERT_FILE", sandbox.path("root.crt")).env_remove("SSL_CERT_DIR");
            command
        };
        // Another server takes its place between two runs of psql.
        sandbox.write("first.sql", "\\! touch waiting; until test -e swapped; do sleep 0.1; done");
        sandbox.write("second.sql", "\\! touch connected");
        let side = format!("'{uri}?sslrootcert=system --setup=first.sql --setup=second.sql' --allow-shell");
        let run = beside_15(&side).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("psql has connected", || sandbox.path("waiting").exists());
        serve(landlord, &sandbox, &["impostor"], rules);
        sandbox.write("swapped", "");
        let message = Done::from(run.wait_with_output().unwrap()).stderr;
        assert!(
            !sandbox.path("connected").exists() && message.contains("certificate verify failed"),
            "{message}"
        );

        serve(landlord, &sandbox, &["root"], rules);
        // 15 does not know require_auth.
        let strict = format!("{uri}?sslrootcert=system&require_auth=scram-sha-256 --driver pgbench");
        Done::from(beside_15(&strict).output().unwrap()).expect_code(0);
        let report = sandbox.run("report last --markdown -").stdout;
        assert!(report.contains("pgbench 18"), "{report}");
    });
}

#[test]
fn pgrequiressl_and_a_vendors_version_and_service_file_are_known() {
    with_landlord(|landlord| {
        let sandbox = Sandbox::new();
        sandbox.write("one.sql", "SELECT 1");
        let uri = landlord.uri();
        assert_eq!(like_psql(landlord, &sandbox, &uri, &[("PGREQUIRESSL", "1")]), None);
        assert_eq!(like_psql(landlord, &sandbox, &format!("{uri}?requiressl=1"), &[]), None);
        let overruled = [("PGREQUIRESSL", "1"), ("PGSSLMODE", "prefer")];
        assert_eq!(like_psql(landlord, &sandbox, &uri, &overruled), Some(false));

        landlord.column(&format!(
            "CREATE FUNCTION public.current_setting(text) RETURNS text LANGUAGE sql
               RETURN CASE $1 WHEN 'server_version' THEN '18.1.0.7' ELSE pg_catalog.current_setting($1) END;
             ALTER ROLE \"{ROLE}\" SET search_path = public, pg_catalog"
        ));
        let report = sandbox.compare(&format!("{uri} --in-place -f one.sql {BRIEFLY}"));
        assert_eq!(report["sides"][0]["version"], "18.1.0.7");
        sandbox.refuses("postgres://?service=pgversus-none", &["/etc/sysconfig/pgsql/pg_service.conf"]);
    });
}
