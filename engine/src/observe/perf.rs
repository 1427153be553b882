//! Samples of a server's call stacks, taken by perf.

use crate::host::child::{self, Child};
use crate::server::{Log, ServerEnv};
use crate::store::Profile;
use anyhow::{Context, Result, bail};
use inferno::collapse::Collapse;
use inferno::collapse::perf::Folder;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// For each busy CPU. It is odd, so that it keeps step with no timer.
const SAMPLES_PER_SECOND: usize = 1999;
/// Each sample copies this much of the stack, since few builds have frame pointers.
const STACK_BYTES: usize = 16_384;
const PATIENCE: Duration = Duration::from_secs(30);

/// Why perf cannot be used, with the cure, in one line.
pub fn obstacle() -> Option<String> {
    let mut case = Command::new("perf");
    case.args(["record", "-q", "-N", "-e", "cpu-clock", "-o", "-", "--", "true"]);
    match case.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).output() {
        Ok(output) if output.status.success() => None,
        Ok(output) if String::from_utf8_lossy(&output.stderr).to_lowercase().contains("permi")
            || String::from_utf8_lossy(&output.stderr).contains("paranoid") => Some(
            "perf may not sample here: run `sysctl kernel.perf_event_paranoid=1` as root, and give a container --cap-add=PERFMON.".into(),
        ),
        Err(error) if error.kind() != ErrorKind::NotFound => Some(format!("perf does not run: {error}.")),
        _ => Some("There is no working perf: install linux-perf (Debian), linux-tools-$(uname -r) (Ubuntu) or perf.".into()),
    }
}

pub struct Recording<'a> {
    perf: Child,
    log: Log,
    data: PathBuf,
    env: &'a ServerEnv,
}

impl<'a> Recording<'a> {
    /// Follows `pids` and any that they start. With `busy_cpus`, each is sampled less often.
    pub fn start(pids: &[Pid], busy_cpus: usize, env: &'a ServerEnv) -> Result<Self> {
        let (data, mut command) = (env.private_file("perf", "")?, Command::new("perf"));
        let pids = Vec::from_iter(pids.iter().map(Pid::to_string)).join(",");
        // -N keeps it from copying every binary into the user's home.
        command.args(["record", "-N", "-B", "-e", "cpu-clock", "-p", &pids, "-o"]).arg(&data);
        command.arg(format!("--call-graph=dwarf,{STACK_BYTES}"));
        command.arg(format!("--freq={}", (SAMPLES_PER_SECOND / busy_cpus.max(1)) | 1)).stdin(Stdio::null());
        let log = Log::of(&mut command, env)?;
        let (mut perf, began) =
            (Child::spawn(&mut command, Signal::SIGKILL).context("cannot run perf")?, Instant::now());
        while fs::metadata(&data).map_or(0, |file| file.len()) == 0 {
            if perf.exit_status()?.is_some() || began.elapsed() > PATIENCE {
                bail!("perf did not start:{}", log.tail(3, |_| true));
            }
            child::pause_since(began);
        }
        Ok(Recording { perf, log, data, env })
    }

    pub fn finish(mut self) -> Result<Profile> {
        self.perf.signal(Signal::SIGINT);
        self.perf
            .wait_for(PATIENCE)?
            .with_context(|| format!("perf did not stop:{}", self.log.tail(3, |_| true)))?;
        let (listing, mut command) = (self.env.private_file("stacks", "")?, Command::new("perf"));
        command.args(["script", "--no-inline", "-F", "comm,tid,time,event,ip,sym,dso", "-i"]).arg(&self.data);
        let log = Log::of(&mut command, self.env)?;
        // Otherwise it may ask a server on the internet for symbols.
        command.env("DEBUGINFOD_URLS", "").stdin(Stdio::null()).stdout(File::create(&listing)?);
        if !Child::spawn(&mut command, Signal::SIGKILL)?.succeeds()? {
            bail!("perf cannot read its samples:{}", log.tail(3, |_| true));
        }
        let mut options = inferno::collapse::perf::Options::default();
        options.annotate_kernel = true;
        let mut folded = Vec::new();
        Folder::from(options).collapse(BufReader::new(File::open(&listing)?), &mut folded)?;
        [&self.data, &listing].into_iter().try_for_each(fs::remove_file)?;
        Ok(Profile::of(&String::from_utf8_lossy(&folded)))
    }
}

impl Profile {
    fn of(folded: &str) -> Self {
        let mut profile = Profile { has_kernel: folded.contains("_[k]"), ..Profile::default() };
        for (stack, samples) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
            let frames = Vec::from_iter(stack.split(';').skip(1).map(plain_name));
            // What leads up to a backend's main loop is renamed from version to version.
            let start = frames.iter().position(|name| *name == "PostgresMain").unwrap_or(0);
            if let (Ok(samples), [_, ..]) = (samples.parse::<u64>(), &frames[start..]) {
                *profile.stacks.entry(frames[start..].join(";")).or_default() += samples;
            }
        }
        profile
    }
}

/// Without the likes of ".isra.0" and "@plt", which differ between builds.
fn plain_name(function: &str) -> String {
    let (name, mark) = function.strip_suffix("_[k]").map_or((function, ""), |name| (name, "_[k]"));
    match name.starts_with('[') {
        true => function.to_owned(),
        false => name.split(['.', '@']).next().unwrap_or(name).to_owned() + mark,
    }
}
