//! The one thread that looks at the servers while they are measured.
//!
//! It wakes at random moments, so that it keeps step with nothing, and looks only at the side whose turn it is.

use crate::host::clock::SideClock;
use crate::host::{child, threads};
use crate::observe::resources::Census;
use crate::store::{Resources, Waits};
use crate::wire::Connection;
use anyhow::Result;
use nix::unistd::Pid;
use socket2::Socket;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Each is a fixed time and more for each client, which keeps the cost to a small share of one core.
const BETWEEN_LOOKS: [Duration; 2] = [Duration::from_millis(30), Duration::from_micros(500)];
const BETWEEN_READINGS: [Duration; 2] = [Duration::from_millis(400), Duration::from_millis(40)];
/// Then every other one is dropped, and they come half as often.
const MOST_READINGS: usize = 100;
/// For a look that is under way when the work fails. Cutting it off loses the session.
const PATIENCE: Duration = Duration::from_secs(2);

/// A connection that the sampling thread borrows.
#[derive(Clone)]
pub struct SharedConnection(Arc<Mutex<Connection>>);

impl SharedConnection {
    pub fn new(session: Connection) -> Self {
        SharedConnection(Arc::new(Mutex::new(session)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The way to look at one side.
pub struct SampleTarget<'a> {
    /// [`Waits::prepare`] has been done on it.
    pub session: SharedConnection,
    pub clock: SideClock,
    /// To follow resources over time: the postmaster, the session's backend, and the start to count from.
    pub processes: Option<(Pid, Pid, &'a Census)>,
}

#[derive(Default)]
pub struct Samples {
    /// None if the side was not watched, or looking failed.
    pub waits: Option<Waits>,
    pub course: Vec<(f64, Resources)>,
}

/// Whose slice is running.
#[derive(Default)]
pub struct CurrentSide {
    /// Odd during a slice.
    changes: AtomicUsize,
    index: AtomicUsize,
}

impl CurrentSide {
    pub fn during<T>(&self, index: usize, slice: impl FnOnce() -> T) -> T {
        self.index.store(index, SeqCst);
        self.changes.fetch_add(1, SeqCst);
        let outcome = slice();
        self.changes.fetch_add(1, SeqCst);
        outcome
    }
}

/// The samples are in the order of `targets`.
pub fn during<T>(
    targets: &[Option<SampleTarget>],
    clients: usize,
    work: impl FnOnce(&CurrentSide) -> Result<T>,
) -> Result<(T, Vec<Samples>)> {
    let (current, (stop, stopped)) = (&CurrentSide::default(), mpsc::channel());
    let socket = |target: &SampleTarget| target.session.lock().as_fd().try_clone_to_owned().map(Socket::from);
    let sockets = targets.iter().flatten().map(socket).collect::<Result<Vec<_>, _>>()?;
    if sockets.is_empty() {
        return Ok((work(current)?, targets.iter().map(|_| Samples::default()).collect()));
    }
    std::thread::scope(|scope| {
        let sampler = std::thread::Builder::new()
            .name("sampler".into())
            .spawn_scoped(scope, move || sample(targets, clients, current, &stopped))?;
        let outcome = work(current);
        drop::<mpsc::Sender<()>>(stop);
        // A server that hangs would keep the sampler waiting too.
        let ended = Instant::now();
        while outcome.is_err() && !sampler.is_finished() {
            if ended.elapsed() > PATIENCE {
                sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
            }
            child::pause_since(ended);
        }
        let samples = threads::join(sampler);
        Ok((outcome?, samples))
    })
}

fn sample(
    targets: &[Option<SampleTarget>],
    clients: usize,
    current: &CurrentSide,
    stopped: &Receiver<()>,
) -> Vec<Samples> {
    let blank = |target: &Option<SampleTarget>| Samples {
        waits: target.as_ref().map(|_| Waits::default()),
        course: Vec::new(),
    };
    let mut all = Vec::from_iter(targets.iter().map(blank));
    let [between_looks, between_readings] =
        [BETWEEN_LOOKS, BETWEEN_READINGS].map(|[fixed, each]| fixed + each * clients as u32);
    // For each side, its start and the time between its readings.
    let start = |target: &Option<SampleTarget>| target.as_ref().map(|it| it.clock.now()).unwrap_or_default();
    let mut readings = Vec::from_iter(targets.iter().map(|target| (start(target), between_readings)));
    // Exponential, so that the start of a short run is as likely to be seen as its end.
    let pause = || between_looks.mul_f64(-(1.0 - rand::random::<f64>()).ln());
    while stopped.recv_timeout(pause()) == Err(RecvTimeoutError::Timeout) {
        let (changes, index) = (current.changes.load(SeqCst), current.index.load(SeqCst));
        let (target, seen) = (targets[index].as_ref().filter(|_| changes % 2 == 1), &mut all[index]);
        let (began, between_readings) = &mut readings[index];
        if let Some(SampleTarget { clock, processes: Some((postmaster, ours, start)), .. }) = target
            && clock.now() - *began >= *between_readings * (seen.course.len() as u32 + 1)
        {
            let seconds = (clock.now() - *began).as_secs_f64();
            seen.course.extend(Census::take(*postmaster, *ours).map(|now| (seconds, now.since(start))));
            if seen.course.len() == MOST_READINGS {
                seen.course = seen.course.iter().skip(1).step_by(2).copied().collect();
                *between_readings *= 2;
            }
            continue;
        }
        if let Some((target, waits)) = target.zip(seen.waits.as_mut()) {
            match Waits::look(&mut target.session.lock()) {
                Ok(look) if current.changes.load(SeqCst) == changes => waits.note(look),
                Ok(_) => {}
                Err(_) => seen.waits = None,
            }
        }
    }
    all
}
