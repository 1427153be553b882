//! The reactor on io_uring: one system call sends every client's request and waits for replies.
//!
//! With several clients this also saves context switches, since a backend that we wake cannot take
//! our core before the other requests are out. The kernel touches only buffers that live here.

use super::arrival::Arrival;
use super::buffer_ring::BufferRing;
use crate::wire::{Connection, Error};
use io_uring::types::{Fd, Fixed};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use nix::sys::timerfd::TimerFd;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};

const QUEUE_LENGTH: u32 = 256;
/// The least that an idle socket takes at once. A larger request is sent with system calls of its own.
const LARGEST_QUEUED_REQUEST: usize = 2048;
const ROOM_FOR_REQUESTS: usize = 64 * 1024;

/// What a completion is about. The connection's place is in the bits above.
const RECEIVED: u64 = 0;
const SENT: u64 = 1;
const WRITABLE: u64 = 2;
const TIMER: u64 = 3;
const KIND_BITS: u32 = 2;

pub struct Uring {
    /// First, so that it is closed before the buffers are freed. Its requests run only while we
    /// are inside `enter`, so none can run after that.
    ring: IoUring,
    replies: BufferRing,
    /// Copies of the requests in the queue. It never grows, so they never move.
    requests: Vec<u8>,
    /// Completions that the last wait brought. Later ones stay for the next, so that a pass ends.
    ready: usize,
    timer: RawFd,
    timer_is_watched: bool,
    flags: u32,
}

impl Uring {
    /// No connection may be missing.
    pub fn new(connections: &[Option<Connection>], timer: &TimerFd) -> io::Result<Self> {
        let mut ring = IoUring::builder();
        ring.setup_single_issuer().setup_defer_taskrun().setup_submit_all().setup_clamp();
        let ring =
            ring.setup_cqsize((4 * connections.len() as u32).max(2 * QUEUE_LENGTH)).build(QUEUE_LENGTH)?;
        let sockets = connections.iter().flatten().map(|connection| connection.as_fd().as_raw_fd());
        // The kernel refuses an empty list.
        if !connections.is_empty() {
            ring.submitter().register_files(&Vec::from_iter(sockets))?;
        }
        // Waiting for a server is not waiting for a disk, and must not show as such.
        let waiting =
            if ring.params().is_feature_no_iowait() { EnterFlags::NO_IOWAIT } else { EnterFlags::empty() };
        let mut reactor = Uring {
            // SAFETY: the order of the fields keeps the buffers until the ring is closed.
            replies: unsafe { BufferRing::register(&ring, connections.len())? },
            ring,
            requests: Vec::with_capacity(ROOM_FOR_REQUESTS),

            ready: 0,
            timer: timer.as_fd().as_raw_fd(),
            timer_is_watched: false,
            flags: (EnterFlags::GETEVENTS | waiting).bits(),
        };
        (0..connections.len()).try_for_each(|index| reactor.receive(index))?;
        Ok(reactor)
    }

    /// One request that goes on receiving, until the buffers run out.
    fn receive(&mut self, index: usize) -> io::Result<()> {
        self.queue(opcode::RecvMulti::new(Fixed(index as u32), BufferRing::GROUP).build(), index, RECEIVED)
    }

    pub fn send(&mut self, index: usize, connection: &mut Connection) -> io::Result<()> {
        let request = connection.unsent()?;
        let length = request.len();
        if length > LARGEST_QUEUED_REQUEST {
            return self.send_directly(index, connection);
        }
        if self.requests.len() + length > ROOM_FOR_REQUESTS || self.ring.submission().is_full() {
            self.enter(0)?;
        }
        let start = self.requests.len();
        self.requests.extend_from_slice(request);
        connection.sent(length);
        // It is over when the call that submits it returns, and is heard of again only if it falls short.
        let send = opcode::Send::new(Fixed(index as u32), self.requests[start..].as_ptr(), length as u32)
            .flags(libc::MSG_DONTWAIT | libc::MSG_WAITALL | libc::MSG_NOSIGNAL);
        self.queue(send.build().flags(squeue::Flags::SKIP_SUCCESS), index, SENT)
    }

    fn send_directly(&mut self, index: usize, connection: &mut Connection) -> io::Result<()> {
        if connection.try_flush()? {
            return Ok(());
        }
        self.queue(opcode::PollAdd::new(Fixed(index as u32), libc::POLLOUT as u32).build(), index, WRITABLE)
    }

    fn queue(&mut self, entry: squeue::Entry, index: usize, kind: u64) -> io::Result<()> {
        let entry = entry.user_data((index as u64) << KIND_BITS | kind);
        // SAFETY: an entry points at nothing but `requests`, which stays as it is until the entry
        // has been submitted, and `replies`, which outlives the ring.
        while unsafe { self.ring.submission().push(&entry) }.is_err() {
            self.enter(0)?;
        }
        Ok(())
    }

    pub fn wait(&mut self, blocks: bool) -> io::Result<()> {
        if !self.timer_is_watched {
            self.queue(
                opcode::PollAdd::new(Fd(self.timer), libc::POLLIN as u32).multi(true).build(),
                0,
                TIMER,
            )?;
            self.timer_is_watched = true;
        }
        self.enter(blocks.into())?;
        self.ready = self.ring.completion().len();
        Ok(())
    }

    fn enter(&mut self, completions: u32) -> io::Result<()> {
        let queued = self.ring.submission().len() as u32;
        // SAFETY: the flags ask for no argument, and none is given.
        match unsafe { self.ring.submitter().enter::<libc::sigset_t>(queued, completions, self.flags, None) }
        {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ if !self.ring.submission().is_empty() => return Err(io::ErrorKind::OutOfMemory.into()),
            _ => self.requests.clear(),
        }
        Ok(())
    }

    pub fn next(&mut self, connections: &mut [Option<Connection>]) -> Option<Arrival> {
        loop {
            self.ready = self.ready.checked_sub(1)?;
            let completion = self.ring.completion().next()?;
            let index = (completion.user_data() >> KIND_BITS) as usize;
            let outcome = self.complete(&completion, index, connections[index].as_mut());
            if let Some(buffer) = cqueue::buffer_select(completion.flags()) {
                self.replies.give_back(buffer);
            }
            if !matches!(outcome, Ok(false)) {
                return Some((index, outcome.map(drop)));
            }
        }
    }

    /// Returns whether the connection was fed.
    fn complete(
        &mut self,
        completion: &cqueue::Entry,
        index: usize,
        connection: Option<&mut Connection>,
    ) -> Result<bool, Error> {
        let (kind, result) = (completion.user_data() & ((1 << KIND_BITS) - 1), completion.result());
        let goes_on = cqueue::more(completion.flags());

        match (kind, connection) {
            (TIMER, _) => self.timer_is_watched = goes_on,
            (_, None) => {}
            (RECEIVED, _) if result == -libc::ENOBUFS => self.receive(index)?,
            (RECEIVED, Some(_)) if result < 0 => {
                return Err(Error::from_socket(io::Error::from_raw_os_error(-result)));
            }
            (RECEIVED, Some(connection)) => {
                let buffer = cqueue::buffer_select(completion.flags());
                connection.feed(buffer.map_or(&[], |buffer| self.replies.filled(buffer, result as usize)))?;
                if !goes_on {
                    self.receive(index)?;
                }
                return Ok(true);
            }
            // Reading will bring the server's last words.
            (SENT, _) if [libc::EPIPE, libc::ECONNRESET].contains(&-result) => {}
            (SENT, _) if result < 0 => return Err(io::Error::from_raw_os_error(-result).into()),
            (SENT, _) => return Err(io::Error::from(io::ErrorKind::WriteZero).into()),
            (_, Some(connection)) => self.send_directly(index, connection)?,
        }
        Ok(false)
    }
}
