//! The one thread that looks at the servers while they are measured.
//!
//! It wakes at random moments, so that it keeps step with nothing, and looks only at the side whose turn it is.

use crate::host::{child, threads};
use crate::observe::resources::{Census, Resources};
use crate::observe::waits::Waits;
use crate::wire::Connection;
use anyhow::Result;
use nix::unistd::Pid;
use socket2::Socket;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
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

/// A connection that the watching thread borrows.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Connection>>);

impl Shared {
    pub fn new(session: Connection) -> Self {
        Shared(Arc::new(Mutex::new(session)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The way to look at one side.
pub struct Lookout<'a> {
    /// [`Waits::prepare`] has been done on it.
    pub session: Shared,
    /// To follow resources over time: the postmaster, the session's backend, and the start to count from.
    pub processes: Option<(Pid, Pid, &'a Census)>,
}

#[derive(Default)]
pub struct Sightings {
    /// None if the side was not watched, or looking failed.
    pub waits: Option<Waits>,
    pub course: Vec<(f64, Resources)>,
}

/// Whose slice is running.
#[derive(Default)]
pub struct Turn {
    /// Odd during a slice.
    changes: AtomicUsize,
    index: AtomicUsize,
}

impl Turn {
    pub fn of<T>(&self, index: usize, slice: impl FnOnce() -> T) -> T {
        self.index.store(index, SeqCst);
        self.changes.fetch_add(1, SeqCst);
        let outcome = slice();
        self.changes.fetch_add(1, SeqCst);
        outcome
    }
}

/// The sightings are in the order of `lookouts`.
pub fn during<T>(
    lookouts: &[Option<Lookout>],
    clients: usize,
    work: impl FnOnce(&Turn) -> Result<T>,
) -> Result<(T, Vec<Sightings>)> {
    let (turn, (stop, stopped)) = (&Turn::default(), mpsc::channel());
    let socket = |lookout: &Lookout| lookout.session.lock().as_fd().try_clone_to_owned().map(Socket::from);
    let sockets = lookouts.iter().flatten().map(socket).collect::<Result<Vec<_>, _>>()?;
    if sockets.is_empty() {
        return Ok((work(turn)?, lookouts.iter().map(|_| Sightings::default()).collect()));
    }
    std::thread::scope(|scope| {
        let watcher = std::thread::Builder::new()
            .name("watcher".into())
            .spawn_scoped(scope, move || watch(lookouts, clients, turn, &stopped))?;
        let outcome = work(turn);
        drop::<mpsc::Sender<()>>(stop);
        // A server that hangs would keep the watcher waiting too.
        let ended = Instant::now();
        while outcome.is_err() && !watcher.is_finished() {
            if ended.elapsed() > PATIENCE {
                sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
            }
            child::pause_since(ended);
        }
        let sightings = threads::join(watcher);
        Ok((outcome?, sightings))
    })
}

fn watch(
    lookouts: &[Option<Lookout>],
    clients: usize,
    turn: &Turn,
    stopped: &Receiver<()>,
) -> Vec<Sightings> {
    let blank = |lookout: &Option<Lookout>| Sightings {
        waits: lookout.as_ref().map(|_| Waits::default()),
        course: Vec::new(),
    };
    let (mut all, began) = (Vec::from_iter(lookouts.iter().map(blank)), Instant::now());
    let [between_looks, mut between_readings] =
        [BETWEEN_LOOKS, BETWEEN_READINGS].map(|[fixed, each]| fixed + each * clients as u32);
    let mut next_reading = began + between_readings;
    // Exponential, so that the start of a short run is as likely to be seen as its end.
    let pause = || between_looks.mul_f64(-(1.0 - rand::random::<f64>()).ln());
    let mut next_look = began + pause();
    while stopped.recv_timeout(next_look.min(next_reading).saturating_duration_since(Instant::now()))
        == Err(RecvTimeoutError::Timeout)
    {
        let (changes, index) = (turn.changes.load(SeqCst), turn.index.load(SeqCst));
        let (lookout, seen) = (lookouts[index].as_ref().filter(|_| changes % 2 == 1), &mut all[index]);
        if next_reading < next_look {
            let reading =
                lookout.and_then(|lookout| lookout.processes).and_then(|(postmaster, ours, start)| {
                    Some((began.elapsed().as_secs_f64(), Census::take(postmaster, ours).ok()?.since(start)))
                });
            seen.course.extend(reading);
            if seen.course.len() == MOST_READINGS {
                seen.course = seen.course.iter().skip(1).step_by(2).copied().collect();
                between_readings *= 2;
            }
            next_reading = Instant::now() + between_readings;
            continue;
        }
        if let Some((lookout, waits)) = lookout.zip(seen.waits.as_mut()) {
            match Waits::look(&mut lookout.session.lock()) {
                Ok(look) if turn.changes.load(SeqCst) == changes => waits.note(look),
                Ok(_) => {}
                Err(_) => seen.waits = None,
            }
        }
        next_look = Instant::now() + pause();
    }
    all
}
