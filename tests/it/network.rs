//! A scratch server connects to nothing.

use crate::fixture::{OWNED_DATABASE, with_landlord};
use crate::sandbox::{BRIEFLY, Done, Sandbox, finding};
use std::os::unix::process::CommandExt;

#[test]
fn a_scratch_server_reaches_another_only_if_it_is_allowed_to() {
    with_landlord(|other| {
        other.admit("host all all 127.0.0.1/32 trust");
        other.column("CREATE TABLE visits (way text)");
        let (sandbox, folder) = (Sandbox::new(), other.column("SHOW unix_socket_directories").remove(0));
        let visit = |way: &str, host: &str| {
            format!(
                "DO $$ BEGIN
                   PERFORM dblink_exec('host={host} port={} user=postgres dbname={OWNED_DATABASE}',
                                       'INSERT INTO visits VALUES (''{way}'')');
                 EXCEPTION WHEN connection_exception THEN NULL; END $$;\n",
                other.port
            )
        };
        sandbox.write("setup.sql", format!("CREATE EXTENSION dblink; {}", visit("setup", "127.0.0.1")));
        sandbox.write("visit.sql", visit("tcp", "127.0.0.1") + &visit("socket", &folder));
        let ways = || other.column("SELECT DISTINCT way FROM visits ORDER BY 1");

        // Before 15, the statistics need a socket of the postmaster's, and so does --tcp.
        let report = sandbox.compare(&format!("14 18 --tcp --setup setup.sql -f visit.sql {BRIEFLY}"));
        assert_eq!(ways(), [""; 0]);
        assert!(finding(&report, "network-refused").unwrap().contains("--allow-network"));
        assert!(report["results"][0]["metrics"]["buffers_per_op"]["baseline"].is_number());

        let report = sandbox.compare(&format!("18 --setup setup.sql -f visit.sql --allow-network {BRIEFLY}"));
        assert_eq!(ways(), ["setup", "socket", "tcp"]);
        assert_eq!(finding(&report, "network-refused"), None);
    });
}

/// As in a container that forbids further filters.
fn run_without_seccomp(sandbox: &Sandbox, line: &str) -> Done {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_seccomp as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let mut command = sandbox.command(line);
    // SAFETY: two system calls, on memory that the closure owns.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
            nix::sys::prctl::set_no_new_privs()?;
            nix::Error::result(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program))?;
            Ok(())
        });
    }
    command.output().unwrap().into()
}

#[test]
fn where_that_cannot_be_enforced_data_that_could_call_out_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", "SELECT 1");
    sandbox.write(
        "harmless.sql",
        "CREATE EXTENSION pg_trgm; CREATE TABLE t AS SELECT 'create extension dblink'::text",
    );
    sandbox.write("link.sql", "CREATE EXTENSION IF NOT EXISTS\n  \"dblink\";");
    sandbox.write("c.sql", "CREATE FUNCTION f(text) RETURNS text AS 'dblink', 'dblink_exec' LANGUAGE C;");
    sandbox.compare("18 --setup link.sql --job-command 'pg_dump -f link.dump' --rounds 1 --fresh");
    let run = |flags: &str| run_without_seccomp(&sandbox, &format!("compare 18 {flags} {BRIEFLY}"));
    for flags in [
        "--setup link.sql -f one.sql",
        "--setup c.sql -f one.sql",
        "-f link.sql",
        "--restore link.dump -f one.sql",
    ] {
        let refusal = run(flags).expect_code(2).stderr;
        assert!(refusal.contains("--allow-network") && !refusal.contains("Loading data"), "{refusal}");
    }
    run("--setup harmless.sql -f one.sql").expect_code(0);
    run("--setup link.sql -f one.sql --allow-network").expect_code(0);
}
