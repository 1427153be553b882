//! What the driver costs, beside pgbench and at scale.
//!
//! Parts: `cpu` (11 minutes), `one-core` (4 minutes), `real` (2 minutes), `stand-in` (3 minutes), `stall` (1 minute).

mod common;

use anyhow::{Context, Result, ensure};
use common::{is_wanted, median, with_template};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use pgversus::experiment::DATABASE;
use pgversus::host::cpus::Cpus;
use pgversus::server::{Config, Server};
use pgversus::stats::{Confidence, Estimate};
use std::process::{Command, Stdio};
use std::time::Duration;

const TURNS: usize = 24;
const SELECT_ONLY: [&str; 4] = ["-n", "-S", "-M", "prepared"];

/// One run of either program, seen from outside, so that its start and its connecting are included.
struct Run {
    summary: String,
    cpu_seconds: f64,
    peak_megabytes: f64,
}

impl Run {
    fn of(command: &mut Command) -> Result<Run> {
        let cpu = || {
            getrusage(UsageWho::RUSAGE_CHILDREN)
                .map(|usage| (usage.user_time() + usage.system_time()).num_microseconds())
        };
        let before = cpu()?;
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let (process, mut peak_kilobytes) = (procfs::process::Process::new(child.id() as i32)?, 0);
        while child.try_wait()?.is_none() {
            peak_kilobytes = process.status().ok().and_then(|status| status.vmhwm).unwrap_or(peak_kilobytes);
            std::thread::sleep(Duration::from_millis(200));
        }
        let done = child.wait_with_output()?;
        ensure!(done.status.success(), "{command:?} failed");
        Ok(Run {
            summary: String::from_utf8(done.stdout)?,
            cpu_seconds: (cpu()? - before) as f64 / 1e6,
            peak_megabytes: peak_kilobytes as f64 * 1024.0 / 1e6,
        })
    }

    fn figure(&self, after: &str) -> Result<f64> {
        let figure = self
            .summary
            .split_once(after)
            .and_then(|(_, rest)| rest.split([' ', '\n', ',']).next()?.parse().ok());
        figure.with_context(|| format!("no `{after}` in {}", self.summary))
    }

    fn micros_per_transaction(&self) -> Result<f64> {
        Ok(self.cpu_seconds * 1e6 / self.figure("actually processed: ")?)
    }
}

fn ours() -> Command {
    let mut command = common::command();
    command.arg("bench");
    command
}

fn aimed_at(server: &Server) -> Command {
    let mut command = ours();
    command.envs(server.load_environment());
    command
}

fn with_server(config: &Config, work: impl FnOnce(&Server) -> Result<()>) -> Result<()> {
    with_template(|template, build| work(&Server::start(&template.lend()?, build, config)?))
}

fn main() -> Result<()> {
    if is_wanted("cpu") {
        let config = Config::for_clients(64);
        with_server(&config, |server| {
            [1, 8, 64].into_iter().try_for_each(|clients| beside_pgbench(server, clients))
        })?;
    }
    if is_wanted("one-core") {
        let core = Cpus::current()?;
        with_server(&Config { cpus: Some(core.clone()), ..Config::for_clients(1) }, |server| {
            let _confinement = core.confine_thread()?;
            println!("With the server on the same core:");
            beside_pgbench(server, 1)
        })?;
    }
    if is_wanted("real") {
        with_server(&Config::for_clients(2000), many_real_connections)?;
    }
    if is_wanted("stand-in") {
        against_a_stand_in()?;
    }
    if is_wanted("stall") {
        with_server(&Config::for_clients(1), |server| (0..3).try_for_each(|_| behind_a_lock(server)))?;
    }
    Ok(())
}

fn beside_pgbench(server: &Server, clients: usize) -> Result<()> {
    let mut on_epoll = aimed_at(server);
    on_epoll.env("PGVERSUS_EPOLL", "1");
    let mut rivals = [
        ("pgbench", server.client_command("pgbench")),
        ("pgversus", aimed_at(server)),
        ("pgversus on epoll", on_epoll),
    ];
    for (_, command) in &mut rivals {
        command.args(SELECT_ONLY).args([format!("-c{clients}"), "-T3".to_owned()]);
    }
    Run::of(&mut rivals[0].1)?;
    let (mut cpu, mut rates) = ([const { Vec::new() }; 3], [const { Vec::new() }; 3]);
    for turn in 0..TURNS {
        for rival in (0..3).map(|place| (place + turn) % 3) {
            let run = Run::of(&mut rivals[rival].1)?;
            cpu[rival].push(run.micros_per_transaction()?);
            rates[rival].push(run.figure("\ntps = ")?);
        }
    }
    for (rival, (name, _)) in rivals.iter().enumerate() {
        println!(
            "{clients} clients, {name}: {:.1} µs a transaction, {} of pgbench's; {:.0} tps, {} of pgbench's",
            median(cpu[rival].clone()),
            paired(&cpu[rival], &cpu[0])?,
            median(rates[rival].clone()),
            paired(&rates[rival], &rates[0])?
        );
    }
    Ok(())
}

/// The geometric mean of the turns' ratios, with its 95 % interval.
fn paired(values: &[f64], references: &[f64]) -> Result<String> {
    let ratios = Vec::from_iter(values.iter().zip(references).map(|(value, reference)| value / reference));
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let interval = Estimate::around(mean, &ratios)
        .and_then(|estimate| estimate.interval(Confidence::Plain))
        .context("no interval")?;
    Ok(format!("{mean:.2} ({:.2} to {:.2})", interval.low, interval.high))
}

fn many_real_connections(server: &Server) -> Result<()> {
    for seconds in [10, 60] {
        let run = Run::of(aimed_at(server).args(SELECT_ONLY).args(["-c2000", &format!("-T{seconds}")]))?;
        println!(
            "2000 real clients for {seconds} s: {:.1} MB at most, {:.1} µs a transaction, {:.0} tps, connected in {:.0} ms",
            run.peak_megabytes,
            run.micros_per_transaction()?,
            run.figure("\ntps = ")?,
            run.figure("initial connection time = ")?
        );
    }
    Ok(())
}

fn against_a_stand_in() -> Result<()> {
    const CLIENTS: [usize; 4] = [64, 500, 2000, 5000];
    pgversus::host::machine::require_open_files(5000)?;
    let folder = tempfile::tempdir()?;
    common::stand_in::start(folder.path())?;
    let script = folder.path().join("select.sql");
    std::fs::write(&script, pgversus::script::Builtin::SelectOnly.source())?;
    let run = |clients: usize, seconds: u32| {
        let mut command = ours();
        command.env_clear().args(["-n", "-Mextended", &format!("-c{clients}"), &format!("-T{seconds}")]);
        Run::of(command.arg("-h").arg(folder.path()).arg("-f").arg(&script))
    };
    let mut runs = CLIENTS.map(|_| Vec::new());
    for _ in 0..5 {
        for (clients, runs) in CLIENTS.iter().zip(&mut runs) {
            runs.push(run(*clients, 5)?);
        }
    }
    let megabytes = |runs: &[Run]| median(runs.iter().map(|run| run.peak_megabytes).collect());
    for (clients, own) in CLIENTS.iter().zip(&runs) {
        let cpu = median(own.iter().map(Run::micros_per_transaction).collect::<Result<_>>()?);
        let each = (megabytes(own) - megabytes(&runs[0])) * 1e3 / (clients - CLIENTS[0]).max(1) as f64;
        println!(
            "{clients} clients: {cpu:.2} µs a transaction, {:.1} MB, {each:.1} kB for each client past {}",
            megabytes(own),
            CLIENTS[0]
        );
    }
    let long = run(5000, 60)?;
    println!(
        "5000 clients for 60 s: {:.1} MB after {} transactions",
        long.peak_megabytes,
        long.figure("actually processed: ")?
    );
    Ok(())
}

fn behind_a_lock(server: &Server) -> Result<()> {
    let mut session = server.administer(DATABASE)?;
    let holder = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(4));
        session.query("BEGIN; LOCK pgbench_accounts; SELECT pg_sleep(2); COMMIT").map(drop)
    });
    let run = Run::of(aimed_at(server).args(SELECT_ONLY).args(["-R100", "-T10"]))?;
    holder.join().ok().context("the lock's holder crashed")??;
    println!(
        "100 a second, a 2 s lock in 10 s: p50 {} ms, p99 {} ms",
        run.figure("p50 = ")?,
        run.figure("p99 = ")?
    );
    Ok(())
}
