//! Runs the user's commands so that nothing which they start outlives us.
//!
//! The kernel can signal a child when we are killed, but not that child's children, and those can leave any
//! process group or session. So commands start from a second process of ours, which adopts their orphans and
//! kills them all when its socket closes. It is kept for the next command, so its start is in no measurement.

use super::{child, interrupt};
use anyhow::{Context, Result, anyhow, bail};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{sched_getaffinity, sched_setaffinity};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The argument that makes this program a supervisor.
pub const FLAG: &str = "--supervise";
/// With a program and its arguments after it. See [`adopting`].
pub const ADOPTING_FLAG: &str = "--adopt";
/// How long a wait may keep Ctrl-C waiting.
const TICK: Duration = Duration::from_millis(200);
/// For a psql to cancel its statement, which would otherwise run on in an existing server.
const GRACE: Duration = Duration::from_secs(3);

/// Apart, because the end of a job kills all that its supervisor has adopted.
static IDLE_FOR_JOBS: Mutex<Vec<Supervisor>> = Mutex::new(Vec::new());
static IDLE_FOR_SCRIPTS: Mutex<Vec<Supervisor>> = Mutex::new(Vec::new());

#[derive(Serialize, Deserialize)]
struct CommandRequest {
    program: OsString,
    arguments: Vec<OsString>,
    keeps_output: bool,
    manner: Manner,
}

#[derive(Serialize, Deserialize)]
enum Manner {
    Job {
        environment: Vec<(OsString, OsString)>,
        log: OsString,
        limit: Option<Duration>,
    },
    /// In our process group, where it can ask on the terminal as it could under pgbench.
    Script {
        group: i32,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    status: Option<i32>,
    /// From its start to its exit.
    pub time: Duration,
    /// With that of all it started.
    pub cpu: Duration,
    /// How long its first thread stood in line for a CPU.
    pub waited: Duration,
    /// Empty unless it was to be kept.
    pub output: String,
}

impl Ended {
    /// None if it was killed at the limit.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status.map(ExitStatus::from_raw)
    }
}

/// It gets only the variables that `command` sets, and its errors go to `log`. What it leaves running is killed.
pub fn start_job(
    command: &Command,
    log: &Path,
    keeps_output: bool,
    limit: Option<Duration>,
) -> Result<Supervised> {
    let environment = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
    let request = CommandRequest {
        program: command.get_program().into(),
        arguments: command.get_args().map(OsString::from).collect(),
        keeps_output,
        manner: Manner::Job { environment: environment.collect(), log: log.into(), limit },
    };
    Supervised::start(&IDLE_FOR_JOBS, &request)
}

pub fn run_job(command: &Command, log: &Path, keeps_output: bool, limit: Option<Duration>) -> Result<Ended> {
    start_job(command, log, keeps_output, limit)?.finish()
}

/// A script's `\shell`. What it leaves running may go on until we end.
pub fn run_for_script(line: &OsStr, keeps_output: bool) -> Result<Ended> {
    let (arguments, manner) = (vec!["-c".into(), line.into()], Manner::Script { group: getpgrp().as_raw() });
    Supervised::start(
        &IDLE_FOR_SCRIPTS,
        &CommandRequest { program: "/bin/sh".into(), arguments, keeps_output, manner },
    )?
    .finish()
}

/// A command that has been started. Dropping this kills it.
pub struct Supervised {
    /// Until the command has ended.
    supervisor: Option<Supervisor>,
    idle: &'static Mutex<Vec<Supervisor>>,
    reply: Vec<u8>,
}

impl Supervised {
    fn start(idle: &'static Mutex<Vec<Supervisor>>, request: &CommandRequest) -> Result<Self> {
        interrupt::check()?;
        let spare = idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let supervisor = spare.map_or_else(Supervisor::start, Ok).context("cannot start a supervisor")?;
        // The command is to run on the calling thread's CPUs.
        sched_setaffinity(
            Pid::from_raw(supervisor.process.id() as i32),
            &sched_getaffinity(Pid::from_raw(0))?,
        )?;
        send(supervisor.socket.get_ref(), request)?;
        Ok(Supervised { supervisor: Some(supervisor), idle, reply: Vec::new() })
    }

    /// For a short while at most. None if it is still running then.
    pub fn wait(&mut self) -> Result<Option<Ended>> {
        let supervisor = self.supervisor.as_mut().context("the command has ended")?;
        match supervisor.socket.read_until(b'\n', &mut self.reply) {
            Ok(0) => bail!("the command's supervisor was killed"),
            Ok(_) => {
                let ended =
                    serde_json::from_slice::<Result<_, String>>(&self.reply)?.map_err(|it| anyhow!(it))?;
                self.idle.lock().unwrap_or_else(PoisonError::into_inner).extend(self.supervisor.take());
                Ok(Some(ended))
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(interrupt::check().map(|()| None)?),
            Err(error) => Err(error.into()),
        }
    }

    fn finish(mut self) -> Result<Ended> {
        loop {
            if let Some(ended) = self.wait()? {
                return Ok(ended);
            }
        }
    }
}

struct Supervisor {
    process: std::process::Child,
    socket: BufReader<UnixStream>,
}

impl Supervisor {
    fn start() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(TICK))?;
        // With a name and a group of its own, it survives whoever kills us by ours.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("supervisor").arg(FLAG).process_group(0);
        let process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).spawn()?;
        Ok(Supervisor { process, socket: BufReader::new(ours) })
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    Ok(socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}

/// For a program that leaves daemons, and is to be started as a child of ours. A supervisor runs it, and ends all that it
/// started once it ends or SIGTERM comes.
pub fn adopting(program: &Command) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("supervisor").arg(ADOPTING_FLAG).arg(program.get_program()).args(program.get_args());
    command
        .env_clear()
        .envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .stdin(Stdio::null());
    command
}

/// That supervisor's whole life. Returns whether the program succeeded.
pub fn adopt(program: &OsStr, arguments: &[OsString]) -> Result<bool> {
    nix::sys::prctl::set_child_subreaper(true)?;
    let ((ending, terminated), (exits, exited)) = (UnixStream::pair()?, UnixStream::pair()?);
    signal_hook::low_level::pipe::register(libc::SIGTERM, terminated)?;
    signal_hook::low_level::pipe::register(libc::SIGCHLD, exited)?;
    let pid = Command::new(program).args(arguments).spawn()?.id() as i32;
    let status = wait(pid, None, &ending, &exits, &mut Duration::default());
    // A postmaster that is killed leaves its shared memory behind.
    for child in children()? {
        let _ = kill(child, Signal::SIGQUIT);
    }
    let began = Instant::now();
    while began.elapsed() < GRACE && waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok() {
        child::pause_since(began);
    }
    kill_descendants()?;
    Ok(status? == Some(0))
}

/// The supervisor's whole life.
pub fn serve() -> Result<()> {
    nix::sys::prctl::set_child_subreaper(true)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (exits, alarm) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(libc::SIGCHLD, alarm)?;
    let served = BufReader::new(&socket).lines().try_for_each(|line| {
        let ended = carry_out(serde_json::from_str(&line?)?, &socket, &exits);
        send(&socket, &ended.map_err(|error| format!("{error:#}")))
    });
    kill_descendants().and(served)
}

fn carry_out(request: CommandRequest, socket: &UnixStream, exits: &UnixStream) -> Result<Ended> {
    let mut command = Command::new(request.program);
    command.args(request.arguments).stdin(Stdio::null());
    let limit = match &request.manner {
        Manner::Job { environment, log, limit } => {
            command.env_clear().envs(environment.iter().cloned()).process_group(0);
            command.stderr(File::options().append(true).open(log)?);
            *limit
        }
        Manner::Script { group } => {
            // Our stdout may be carrying JSON.
            command.process_group(*group).stdout(io::stderr());
            None
        }
    };
    let kept = request.keeps_output.then(|| memfd_create("output", MFdFlags::MFD_CLOEXEC)).transpose()?;
    if let Some(file) = &kept {
        command.stdout(file.try_clone()?);
    }
    let (cpu_before, began) = (child::cpu_of_ended()?, Instant::now());
    let deadline = limit.and_then(|limit| began.checked_add(limit));
    let (pid, mut waited) = (Pid::from_raw(command.spawn()?.id() as i32), Duration::ZERO);
    let status = wait(pid.as_raw(), deadline, socket, exits, &mut waited)?;
    let time = began.elapsed();
    if matches!(request.manner, Manner::Job { .. }) {
        if status.is_none() && killpg(pid, Signal::SIGINT).is_ok() {
            let is_running = || waitpid(pid, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive);
            while began.elapsed() < time + GRACE && is_running() {
                child::pause_since(began + time);
            }
        }
        kill_descendants()?;
    }
    let mut output = Vec::new();
    if let Some(mut file) = kept.map(File::from) {
        file.rewind()?;
        file.read_to_end(&mut output)?;
    }
    let cpu = child::cpu_of_ended()?.saturating_sub(cpu_before);
    Ok(Ended { status, time, cpu, waited, output: String::from_utf8_lossy(&output).into_owned() })
}

/// Reaps orphans meanwhile. None if the deadline comes first, or the socket closes.
fn wait(
    pid: i32,
    deadline: Option<Instant>,
    socket: &UnixStream,
    mut exits: &UnixStream,
    waited: &mut Duration,
) -> Result<Option<i32>> {
    loop {
        // It can be read only until the child is reaped.
        let counts = procfs::process::Process::new(pid).and_then(|process| process.schedstat());
        *waited = counts.map_or(*waited, |counts| Duration::from_nanos(counts.run_delay));
        let mut status = 0;
        // SAFETY: it writes only to `status`. nix's wrapper fails on a child that a real-time signal ended.
        match Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) })? {
            ended if ended == pid => return Ok(Some(status)),
            0 => {}
            _ => continue,
        }
        let left = deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
        let mut watched = [socket.as_fd(), exits.as_fd()].map(|end| PollFd::new(end, PollFlags::POLLIN));
        match poll(&mut watched, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)) {
            Ok(_) if left.is_zero() || watched[0].any() == Some(true) => return Ok(None),
            Ok(0) | Err(Errno::EINTR) => {}
            Ok(_) => drop(exits.read(&mut [0; 64])?),
            Err(error) => return Err(error.into()),
        }
    }
}

/// A generation at a time: the children of those that we kill become ours.
fn kill_descendants() -> Result<()> {
    loop {
        let killed = Vec::from_iter(children()?.filter(|pid| kill(*pid, Signal::SIGKILL).is_ok()));
        if killed.is_empty() {
            return Ok(());
        }
        for pid in killed {
            while waitpid(pid, None) == Err(Errno::EINTR) {}
        }
    }
}

fn children() -> Result<impl Iterator<Item = Pid>> {
    let children = procfs::process::Process::myself()?.task_main_thread()?.children()?;
    Ok(children.into_iter().map(|pid| Pid::from_raw(pid as i32)))
}
