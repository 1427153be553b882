//! Runs an experiment's shards as a job array on Slurm, which does all the scheduling.
//!
//! The nodes must see the working folder, this program and its builds under the same paths as we do.

use super::itinerary;
use crate::experiment::{Experiment, description};
use crate::host::child;
use crate::host::home::Home;
use crate::host::interrupt::{self, PendingCleanup};
use crate::progress::{self, Status};
use crate::store::Export;
use crate::{bad_input, builds, password, words};
use anyhow::{Result, anyhow};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const ATTEMPTS: usize = 3;
const ENDING: &str = "share";
/// For which a controller may be out of reach.
const PATIENCE: Duration = Duration::from_secs(1800);

pub struct Harvest {
    /// It holds the shares and the tasks' logs.
    pub folder: PathBuf,
    pub exports: Vec<Export>,
    /// Why some shard is missing.
    pub cut_off_by: Option<anyhow::Error>,
}

/// An id means something only on its own cluster, which sbatch names if it was told to choose one.
struct SlurmJob {
    id: u64,
    cluster: Option<String>,
}

impl SlurmJob {
    /// One of Slurm's programs, aimed at the job's cluster.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.cluster.iter().map(|name| format!("--clusters={name}")));
        // The user's own filters, such as SQUEUE_STATES, could hide tasks that have not ended.
        for (name, _) in std::env::vars_os() {
            if ["SQUEUE_", "SCANCEL_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command
    }
}

/// Without `shards`, each case gets one. `options` go to sbatch.
pub fn execute(
    experiment: &Experiment,
    shards: Option<usize>,
    options: &[String],
    seed: u64,
    home: &Home,
) -> Result<Harvest> {
    let file = experiment.file.as_deref().filter(|file| !file.contains(password::HIDDEN));
    let file = file
        .ok_or_else(|| bad_input!("a script or variable holds a password, which the tasks would not get"))?;
    if let Some(tool) = builds::missing_tools(&["sbatch", "squeue", "scancel"]).first() {
        return Err(bad_input!(
            "--slurm needs {tool}, which cannot be found\nhint: run it where you submit jobs"
        ));
    }
    let shards = shards.unwrap_or(itinerary::units(experiment).len());
    // Here, since nodes may have no network, and all must get the same releases and commits.
    let builds = builds::obtain(&experiment.sides, home)?;
    let exact = Vec::from_iter(
        builds.iter().zip(&experiment.sides).map(|(build, side)| build.info.exact(&side.build)),
    );
    let folder = tempfile::Builder::new().prefix("pgversus-slurm-").tempdir_in(std::env::current_dir()?)?;
    fs::write(folder.path().join("experiment.toml"), description::pinned(file, &exact, seed)?)?;
    fs::write(folder.path().join("task.sh"), task(experiment, shards, folder.path(), home)?)?;

    let _cleanup = PendingCleanup::begin();
    let mut missing = BTreeSet::from_iter(1..=shards);
    let mut job = submit(&missing, options, folder.path()).map_err(|error| bad_input!("{error}"))?;
    let mut harvest = Harvest { folder: folder.keep(), exports: Vec::new(), cut_off_by: None };
    progress::note(&format!(
        "If this process ends, `pgversus merge {}/*.{ENDING}` joins the shares",
        harvest.folder.display()
    ));
    for attempt in 1..=ATTEMPTS {
        let followed = follow(&job, missing.len());
        let id = job.id;
        if followed.is_err() {
            let _ = output(job.command("scancel").arg(id.to_string()));
        }
        for shard in missing.clone() {
            harvest.exports.extend(Export::open(&harvest.folder.join(format!("{id}-{shard}.{ENDING}"))).ok());
        }
        missing = &missing - &harvest.exports.iter().flat_map(Export::finished).collect();
        let Some(first) = missing.first() else { break };
        let log = harvest.folder.join(format!("{id}-{first}.log"));
        let failure = anyhow!(
            "{} did not finish; see {}{}",
            words::count(missing.len(), "shard"),
            log.display(),
            last_error(&log)
        );
        let again = followed.and_then(|()| {
            anyhow::ensure!(attempt < ATTEMPTS, failure);
            progress::note(&format!("{failure}"));
            submit(&missing, options, &harvest.folder)
        });
        match again {
            Ok(next) => job = next,
            Err(error) => return Ok(Harvest { cut_off_by: Some(error), ..harvest }),
        }
    }
    Ok(harvest)
}

/// Scratch clusters and each task's own store must not lie on a shared file system.
fn task(experiment: &Experiment, shards: usize, folder: &Path, home: &Home) -> Result<String> {
    let quote = |path: &Path| anyhow::Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned());
    Ok(format!(
        r#"#!/bin/sh
set -eu
export PGVERSUS_BUILDS={builds} PGVERSUS_HOME="${{PGVERSUS_NODE_HOME:-/var/tmp/pgversus-$(id -u)}}"
mkdir -p "$PGVERSUS_HOME"
[ -O "$PGVERSUS_HOME" ] || {{ echo "error: $PGVERSUS_HOME is someone else's; set PGVERSUS_NODE_HOME" >&2; exit 2; }}
exec {program} run {folder}/experiment.toml --shard "$SLURM_ARRAY_TASK_ID/{shards}" \
  --export {folder}/"$SLURM_ARRAY_JOB_ID-$SLURM_ARRAY_TASK_ID.{ENDING}" {leave}
"#,
        builds = quote(&home.builds()?)?,
        program = quote(&std::env::current_exe()?)?,
        folder = quote(folder)?,
        leave = experiment.required_flags().join(" "),
    ))
}

fn submit(shards: &BTreeSet<usize>, options: &[String], folder: &Path) -> Result<SlurmJob> {
    let array = Vec::from_iter(shards.iter().map(usize::to_string)).join(",");
    let logs = format!("--output={}/%A-%a.log", folder.to_string_lossy().replace('%', "%%"));
    let mut sbatch = Command::new("sbatch");
    sbatch.arg("--job-name=pgversus").args(options);
    sbatch
        .args(["--parsable", "--exclusive", "--nodes=1", &format!("--array={array}"), &logs])
        .arg(folder.join("task.sh"));
    let answer = output(&mut sbatch)?;
    let (id, cluster) = answer.split_once(';').map_or((&*answer, None), |(id, name)| (id, Some(name)));
    let id = id.parse().map_err(|_| anyhow!("sbatch named no job"))?;
    let place = cluster.map(|name| format!(" on {name}")).unwrap_or_default();
    progress::note(&format!("Submitted {} as job {id}{place}", words::count(shards.len(), "shard")));
    Ok(SlurmJob { id, cluster: cluster.map(str::to_owned) })
}

/// Returns once no task is left in the queue.
fn follow(job: &SlurmJob, tasks: usize) -> Result<()> {
    let (began, mut answered, mut status, mut shown) =
        (Instant::now(), Instant::now(), Status::start(), String::new());
    loop {
        let options = ["--noheader", "--array", "--format=%T %r", "--jobs", &job.id.to_string()];
        match output(job.command("squeue").args(options)) {
            Ok(answer) => {
                // Some releases name the cluster in spite of --noheader.
                let states = Vec::from_iter(answer.lines().filter(|line| !line.starts_with("CLUSTER: ")));
                if states.is_empty() {
                    return Ok(());
                }
                let (left, waiting) = (
                    states.len(),
                    Vec::from_iter(states.iter().filter_map(|it| it.strip_prefix("PENDING "))),
                );
                let reason = waiting.first().map(|reason| format!(" ({reason})")).unwrap_or_default();
                let line = format!(
                    "{} ended, {} running, {} waiting{reason}",
                    tasks.saturating_sub(left),
                    left - waiting.len(),
                    waiting.len()
                );
                if std::mem::replace(&mut shown, line) != shown {
                    status.show(1.0 - left as f64 / tasks as f64, &shown);
                }
                answered = Instant::now();
            }
            // Slurm soon forgets a job that has ended.
            Err(error) if error.to_string().contains("Invalid job id") => return Ok(()),
            Err(error) if answered.elapsed() > PATIENCE => return Err(error),
            Err(_) => {}
        }
        interrupt::sleep_until(
            Instant::now() + (began.elapsed() / 20).clamp(Duration::from_secs(1), Duration::from_secs(30)),
        )?;
    }
}

fn last_error(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    text.lines().rfind(|line| line.contains("error:")).map(|line| format!("\n  {line}")).unwrap_or_default()
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    child::output_of(command.stdin(Stdio::null())).map_err(|reason| anyhow!("{program} failed: {reason}"))
}
