//! Ctrl-C, SIGTERM and SIGHUP, and going on after Ctrl-Z.
//!
//! While there is something to clean up, a signal only ends our children and raises a flag.
//! Whatever was waiting for them fails, and the stack unwinds through the usual `Drop`s.

use anyhow::Result;
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use std::cell::Cell;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static STOPS: AtomicUsize = AtomicUsize::new(0);
static CLEANUPS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CLEANING_UP: Cell<bool> = const { Cell::new(false) };
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Until this is dropped, a first signal does not end the process at once.
pub struct PendingCleanup(());

impl PendingCleanup {
    pub fn begin() -> Self {
        CLEANUPS.fetch_add(1, SeqCst);
        PendingCleanup(())
    }
}

impl Drop for PendingCleanup {
    fn drop(&mut self) {
        CLEANUPS.fetch_sub(1, SeqCst);
    }
}

pub fn watch() -> io::Result<()> {
    // SAFETY: with no new action given, sigaction only fills in the zeroed struct.
    let under_nohup = unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    };
    // SAFETY: the handler only adds to an atomic.
    unsafe { signal_hook::low_level::register(SIGCONT, || _ = STOPS.fetch_add(1, SeqCst)) }?;
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain((!under_nohup).then_some(SIGHUP)))?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in &mut signals {
            let repeated = RECEIVED.swap(signal, SeqCst) != 0;
            end_all();
            if repeated || CLEANUPS.load(SeqCst) == 0 {
                die_if_interrupted();
            }
        }
    })?;
    Ok(())
}

/// How often we have gone on after being stopped.
pub fn stops() -> usize {
    STOPS.load(SeqCst)
}

pub fn check() -> Result<(), Interrupted> {
    if RECEIVED.load(SeqCst) == 0 || CLEANING_UP.get() { Ok(()) } else { Err(Interrupted) }
}

/// Runs a clean-up that has to wait for a server, which a first signal must not cut short.
pub fn regardless<T>(work: impl FnOnce() -> T) -> T {
    let before = CLEANING_UP.replace(true);
    let outcome = work();
    CLEANING_UP.set(before);
    outcome
}

/// Ends the process by the signal it received, so that a shell loop around us stops too.
pub fn die_if_interrupted() {
    if let signal @ 1.. = RECEIVED.load(SeqCst) {
        let _ = emulate_default_handler(signal);
    }
}

pub fn sleep_until(end: Instant) -> Result<(), Interrupted> {
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        check()?;
        std::thread::sleep(left.min(Duration::from_millis(100)));
    }
    check()
}

/// Children are reaped only under this lock, so a listed pid is never someone else's.
static LIVING: Mutex<Vec<(Pid, Signal)>> = Mutex::new(Vec::new());

fn end_all() {
    for (pid, ending) in living().iter() {
        let _ = signal::kill(*pid, *ending);
    }
}

/// Our children, each with the signal that ends it.
pub(super) fn living() -> MutexGuard<'static, Vec<(Pid, Signal)>> {
    LIVING.lock().unwrap_or_else(PoisonError::into_inner)
}
