//! Moves bytes between a thread's sockets and their connections, with io_uring or else epoll.

mod arrival;
mod buffer_ring;
mod epoll;
mod uring;

use crate::host::clock::{SideClock, SideTime};
use crate::wire::Connection;
use arrival::Arrival;
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use std::io;

enum Backend {
    Uring(Box<uring::Uring>),
    Epoll(epoll::Epoll),
}

pub struct Reactor {
    backend: Backend,
    /// Unlike a timeout on each wait, it is exact, and costs nothing until its time changes.
    timer: TimerFd,
    /// With the time that the side's clock had lost by then. The timer goes on while that clock stands.
    timer_set_for: Option<(SideTime, u64)>,
}

pub fn has_io_uring() -> bool {
    Reactor::new(&[]).is_ok_and(|reactor| matches!(reactor.backend, Backend::Uring(_)))
}

impl Reactor {
    /// io_uring needs Linux 6.1, and many containers forbid it. It would gain nothing for
    /// connections that come and go, which are the missing ones here.
    pub fn new(connections: &[Option<Connection>]) -> io::Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let wants_epoll =
            std::env::var_os("PGVERSUS_EPOLL").is_some() || connections.iter().any(Option::is_none);
        let backend = match (!wants_epoll).then(|| uring::Uring::new(connections, &timer)) {
            Some(Ok(uring)) => Backend::Uring(Box::new(uring)),
            _ => Backend::Epoll(epoll::Epoll::new(connections, &timer)?),
        };
        Ok(Reactor { backend, timer, timer_set_for: None })
    }

    /// For a connection that was missing at first.
    pub fn watch(&mut self, index: usize, connection: &Connection) -> io::Result<()> {
        match &mut self.backend {
            Backend::Uring(_) => Err(io::ErrorKind::Unsupported.into()),
            Backend::Epoll(epoll) => epoll.watch(index, connection),
        }
    }

    /// For a connection that is about to be dropped.
    pub fn forget(&mut self, connection: &Connection) {
        if let Backend::Epoll(epoll) = &mut self.backend {
            epoll.forget(connection);
        }
    }

    /// Sees to it that the connection's messages are sent, by the next wait or during later ones.
    pub fn send(&mut self, index: usize, connection: &mut Connection) -> io::Result<()> {
        match &mut self.backend {
            Backend::Uring(uring) => uring.send(index, connection),
            Backend::Epoll(epoll) => epoll.send(index, connection),
        }
    }

    /// Returns when something has arrived, at `until`, or sooner. `lately` is a recent time.
    pub fn wait(&mut self, until: SideTime, lately: SideTime, clock: &SideClock) -> io::Result<()> {
        let mut blocks = until > lately;
        let wanted = clock.time_lost().map(|lost| (until, lost));
        if blocks && (wanted.is_none() || self.timer_set_for != wanted) {
            let remaining = until - clock.now();
            // A time of zero would disarm it.
            blocks = !remaining.is_zero();
            if blocks {
                self.timer.set(Expiration::OneShot(TimeSpec::from(remaining)), TimerSetTimeFlags::empty())?;
                self.timer_set_for = wanted;
            }
        }
        match &mut self.backend {
            Backend::Uring(uring) => uring.wait(blocks),
            Backend::Epoll(epoll) => epoll.wait(blocks),
        }
    }

    /// Feeds one connection with what the last wait brought for it.
    pub fn next(&mut self, connections: &mut [Option<Connection>]) -> Option<Arrival> {
        match &mut self.backend {
            Backend::Uring(uring) => uring.next(connections),
            Backend::Epoll(epoll) => epoll.next(connections),
        }
    }
}
