//! A study on stand-ins for Slurm's programs, and on a real Slurm of one node, on loopback.

use crate::fixture::wait_until;
use crate::sandbox::{Done, Sandbox, number};
use crate::source::shell;
use nix::sys::signal::Signal;
use pgversus::host::child::Child;
use std::net::TcpListener;
use std::process::{Command, Stdio};

#[test]
fn a_job_is_followed_and_cancelled_on_the_cluster_that_took_it() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "mkdir bin");
    // The task runs while the queue is asked for the second time, unless it is held.
    let squeue = r#"case "$* ${SQUEUE_STATES-}" in *--clusters=far*" 7 ") ;; *) echo 'Invalid job id specified' >&2; exit 1;; esac
        echo 'CLUSTER: far'
        if [ -e held ] || [ ! -e asked ]; then touch asked; echo 'RUNNING None'; exit; fi
        SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=1 sh "$(cat task)" >&2"#;
    let sbatch = "for last; do :; done; echo \"$last\" > task; echo '7;far'";
    for (name, script) in [("sbatch", sbatch), ("squeue", squeue), ("scancel", "echo \"$*\" > cancelled")] {
        sandbox.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    }
    shell(&sandbox, "chmod +x bin/*");
    sandbox.write("q.sql", "SELECT 1");
    sandbox.write("study.toml", "sides = [18]\nmethod = { time = '0.1s', rounds = 1, plans = false }\n[[workloads]]\nfile = 'q.sql'\n");
    let submit = || {
        let mut command = sandbox.command("run study.toml --slurm --sbatch=--clusters=far --json");
        command.env("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
        command.env("PGVERSUS_NODE_HOME", sandbox.path("node")).env("SQUEUE_STATES", "PENDING");
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };

    let done = Done::from(submit().wait_with_output().unwrap()).expect_code(0);
    assert!(
        done.json()["complete"] == true && done.stderr.matches("Submitted").count() == 1,
        "{}",
        done.stderr
    );

    shell(&sandbox, "touch held; rm asked");
    let mut held = submit();
    wait_until("the queue is asked", || sandbox.path("asked").exists());
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(held.id() as i32), Signal::SIGINT).unwrap();
    held.wait().unwrap();
    assert_eq!(shell(&sandbox, "cat cancelled"), "--clusters=far 7\n");
}

#[test]
#[ignore = "needs root, and Debian's slurm-wlm and munge"]
fn a_study_with_a_killed_task_agrees_with_a_local_run() {
    let sandbox = Sandbox::new();
    let [controller, node] =
        [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap().port());
    let (here, host) =
        (sandbox.path("slurm").display().to_string(), shell(&sandbox, "hostname -s").trim().to_owned());
    shell(
        &sandbox,
        "mkdir slurm slurm/state slurm/spool; head -c 128 /dev/urandom > slurm/key; chmod 600 slurm/key",
    );
    sandbox.write(
        "slurm/slurm.conf",
        format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={controller}\nSlurmdPort={node}\n\
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nSlurmUser=root\nAuthInfo=socket={here}/munge\n\
             StateSaveLocation={here}/state\nSlurmdSpoolDir={here}/spool\nSlurmctldPidFile={here}/c.pid\nSlurmdPidFile={here}/d.pid\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nReturnToService=2\n\
             NodeName={host} NodeAddr=127.0.0.1 CPUs=1\nPartitionName=all Nodes=ALL Default=YES State=UP\n"
        ),
    );
    let command = |line: &str| {
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("exec {line}")])
            .env("SLURM_CONF", format!("{here}/slurm.conf"))
            .stderr(Stdio::null());
        command
    };
    let start = |line: &str| Child::spawn(&mut command(line), Signal::SIGTERM).unwrap();
    let _munge = start(&format!(
        "munged -F -f --key-file={here}/key --socket={here}/munge --pid-file={here}/m.pid --seed-file={here}/seed"
    ));
    wait_until("munge is up", || sandbox.path("slurm/munge").exists());
    let _daemons = ["slurmctld -D", "slurmd -D"].map(start);
    let ask = |line: &str| Done::from(command(line).output().unwrap()).stdout;
    wait_until("the node is idle", || ask("sinfo -h -o %T").trim() == "idle");

    sandbox.write("q.sql", "SELECT count(*) FROM generate_series(1, current_setting('a.rows')::int + current_setting('a.more')::int)");
    let study = "sides = ['18 a.more=0', '18 a.more=1000']\nsweep.'a.rows' = [1000, 3000, 9000]\n\
                 method = { budget = '12s', plans = false }\n[[workloads]]\nfile = 'q.sql'\n";
    sandbox.write("study.toml", study);
    let mut submit = sandbox.command("run study.toml --slurm --json");
    submit.env("SLURM_CONF", format!("{here}/slurm.conf")).env("PGVERSUS_NODE_HOME", sandbox.path("node"));
    let submitted = submit.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the second task measures", || {
        shell(&sandbox, "cat pgversus-slurm-*/*-2.log 2>&1 || true").contains("Measuring")
    });
    ask(&format!("scancel --full --signal=KILL {}", ask("squeue -h -t R -o %i").trim()));

    let done = Done::from(submitted.wait_with_output().unwrap()).expect_code(0);
    assert!(
        done.stderr.contains("Submitted 3 shards") && done.stderr.contains("Submitted 1 shard "),
        "{}",
        done.stderr
    );
    let (merged, local) = (done.json(), sandbox.run("run study.toml --json").expect_code(0).json());
    assert_eq!(merged["complete"], true);
    for case in 0..3 {
        let [merged, local] = [&merged, &local]
            .map(|report| ["low", "ratio", "high"].map(|key| number(&report["results"][case][key])));
        eprintln!("on Slurm {merged:.3?}, here {local:.3?}");
        assert!((merged[1] / local[1] - 1.0).abs() < 0.1);
    }
}
