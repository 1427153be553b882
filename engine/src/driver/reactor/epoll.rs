//! The reactor for any Linux: one system call to send, one to receive, and a share of one to wait.

use super::arrival::Arrival;
use crate::wire::{Connection, Error};
use nix::errno::Errno;
use nix::poll::PollTimeout;
use nix::sys::epoll::{self, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::timerfd::TimerFd;
use std::io;
use std::ops::Range;

const TIMER: u64 = u64::MAX;
const MOST_EVENTS: usize = 256;
const READ_SIZE: usize = 16 * 1024;

pub struct Epoll {
    epoll: epoll::Epoll,
    events: Vec<EpollEvent>,
    pending: Range<usize>,
    /// Watching for writes all the time would wake us whenever the server reads a request.
    watches_writes: Vec<bool>,
    buffer: Vec<u8>,
}

impl Epoll {
    pub fn new(connections: &[Option<Connection>], timer: &TimerFd) -> io::Result<Self> {
        let mut reactor = Epoll {
            epoll: epoll::Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            events: vec![EpollEvent::empty(); MOST_EVENTS.min(connections.len() + 1)],
            pending: 0..0,
            watches_writes: vec![false; connections.len()],
            buffer: vec![0; READ_SIZE],
        };
        reactor.epoll.add(timer, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, TIMER))?;
        for (index, connection) in connections.iter().enumerate() {
            connection.iter().try_for_each(|connection| reactor.watch(index, connection))?;
        }
        Ok(reactor)
    }

    pub fn watch(&mut self, index: usize, connection: &Connection) -> io::Result<()> {
        self.watches_writes[index] = false;
        Ok(self.epoll.add(connection, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?)
    }

    pub fn forget(&mut self, connection: &Connection) {
        // Closing it would not be enough while a child that is just starting holds a copy.
        let _ = self.epoll.delete(connection);
    }

    pub fn send(&mut self, index: usize, connection: &mut Connection) -> io::Result<()> {
        let is_blocked = !connection.try_flush()?;
        if is_blocked != self.watches_writes[index] {
            self.watches_writes[index] = is_blocked;
            let writes = if is_blocked { EpollFlags::EPOLLOUT } else { EpollFlags::empty() };
            self.epoll
                .modify(&*connection, &mut EpollEvent::new(EpollFlags::EPOLLIN | writes, index as u64))?;
        }
        Ok(())
    }

    pub fn wait(&mut self, blocks: bool) -> io::Result<()> {
        let timeout = if blocks { PollTimeout::NONE } else { PollTimeout::ZERO };
        self.pending = match self.epoll.wait(&mut self.events, timeout) {
            Err(Errno::EINTR) => 0..0,
            count => 0..count?,
        };
        Ok(())
    }

    pub fn next(&mut self, connections: &mut [Option<Connection>]) -> Option<Arrival> {
        loop {
            let index = self.events[self.pending.next()?].data() as usize;
            let Some(Some(connection)) = connections.get_mut(index) else { continue };
            match self.serve(index, connection) {
                Ok(false) => {}
                outcome => return Some((index, outcome.map(drop))),
            }
        }
    }

    fn serve(&mut self, index: usize, connection: &mut Connection) -> Result<bool, Error> {
        if self.watches_writes[index] {
            self.send(index, connection)?;
        }
        connection.try_receive(&mut self.buffer)
    }
}
