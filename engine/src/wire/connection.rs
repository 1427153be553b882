//! A socket with its buffers, and TLS if that was agreed.
//!
//! The socket never blocks. The driver moves the bytes itself, through [`Connection::unsent`] and
//! [`Connection::feed`]; everything else waits in `poll`, where it can time out and be interrupted.

use super::route::Route;
use super::{Error, Frame};
use crate::host::interrupt;
use anyhow::Result;
use bytes::{Buf, BufMut, BytesMut};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use postgres_protocol::message::backend::Header;
use postgres_protocol::message::frontend;
use rustls::ClientConnection;
use socket2::Socket;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

const HEADER: usize = 5;
const READ_SIZE: usize = 16 * 1024;
/// How long a wait may keep Ctrl-C waiting.
const TICK_MILLISECONDS: u8 = 200;
const TIME_BETWEEN_KNOCKS: Duration = Duration::from_secs(10);
const PATIENCE_FOR_GOODBYE: Duration = Duration::from_secs(2);

type LifeCheck = dyn Fn() -> Result<(), Error> + Send + Sync;

struct Encryption {
    session: ClientConnection,
    /// Records that wait to be sent.
    sealed: BytesMut,
}

pub struct Connection {
    socket: Socket,
    encryption: Option<Box<Encryption>>,
    /// Messages that wait to be sent.
    pub outgoing: BytesMut,
    incoming: Vec<u8>,
    /// How much of `incoming` has been handed out.
    taken: usize,
    /// How long a blocking call waits for a silent server. None is without end.
    pub patience: Option<Duration>,
    /// How to look for a sign of life during a long wait.
    pub(super) watched: Option<Box<LifeCheck>>,
    pub(super) route: Arc<Route>,
    /// The process id and secret that a cancel request needs; None until the server has sent them.
    pub(super) key: Option<(i32, i32)>,
    /// We changed the session, and a pooler will hand it on to others.
    pub(super) needs_reset: bool,
}

impl Connection {
    pub(super) fn over(socket: Socket, route: Arc<Route>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Connection {
            socket,
            encryption: None,
            outgoing: BytesMut::new(),
            incoming: Vec::new(),
            taken: 0,
            patience: None,
            watched: None,
            route,
            key: None,
            needs_reset: false,
        })
    }

    pub(super) fn encrypt(&mut self, mut session: ClientConnection) -> Result<(), Error> {
        session.set_buffer_limit(None);
        self.encryption = Some(Box::new(Encryption { session, sealed: BytesMut::new() }));
        while self.tls().is_some_and(|session| session.is_handshaking()) {
            self.flush()?;
            self.receive()?;
        }
        self.flush()
    }

    pub(super) fn tls(&self) -> Option<&ClientConnection> {
        self.encryption.as_ref().map(|encryption| &encryption.session)
    }

    /// Behind a pooler, this is made up.
    pub fn backend_pid(&self) -> i32 {
        self.key.map_or(0, |(pid, _)| pid)
    }

    /// Makes the server roll back and release its locks, though we still hold the connection.
    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Wakes the backend with a message that asks for nothing and gets no answer.
    pub fn nudge(&mut self) -> Result<(), Error> {
        frontend::flush(&mut self.outgoing);
        self.flush()
    }

    /// The bytes that are to go to the socket next.
    pub fn unsent(&mut self) -> io::Result<&[u8]> {
        let Some(encryption) = &mut self.encryption else {
            return Ok(&self.outgoing);
        };
        if !self.outgoing.is_empty() {
            encryption.session.writer().write_all(&self.outgoing)?;
            self.outgoing.clear();
        }
        while encryption.session.wants_write() {
            encryption.session.write_tls(&mut (&mut encryption.sealed).writer())?;
        }
        Ok(&encryption.sealed)
    }

    /// The socket took this many bytes of [`Self::unsent`].
    pub fn sent(&mut self, count: usize) {
        let buffer = self.encryption.as_mut().map_or(&mut self.outgoing, |encryption| &mut encryption.sealed);
        if count >= buffer.len() { buffer.clear() } else { buffer.advance(count) }
    }

    /// Sends what the socket takes now, and returns whether that was all.
    ///
    /// If the server has hung up, the bytes are dropped: reading will bring its last words.
    pub fn try_flush(&mut self) -> io::Result<bool> {
        while !self.unsent()?.is_empty() {
            let bytes = self.encryption.as_ref().map_or(&self.outgoing, |encryption| &encryption.sealed);
            match self
                .socket
                .send_with_flags(bytes, libc::MSG_NOSIGNAL)
                .map_err(|error| (error.kind(), error))
            {
                Ok(count) => self.sent(count),
                Err((ErrorKind::WouldBlock, _)) => return Ok(false),
                Err((ErrorKind::Interrupted, _)) => {}
                Err((ErrorKind::BrokenPipe | ErrorKind::ConnectionReset, _)) => self.sent(usize::MAX),
                Err((_, error)) => return Err(error),
            }
        }
        Ok(true)
    }

    /// Takes in bytes that came from the socket. None at all means that it is closed.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        if bytes.is_empty() {
            return Err(Error::Closed);
        }
        self.incoming.drain(..self.taken);
        self.taken = 0;
        let Some(encryption) = &mut self.encryption else {
            self.incoming.extend_from_slice(bytes);
            return Ok(());
        };
        // After the server's close_notify, rustls reads no more.
        while !bytes.is_empty() && encryption.session.read_tls(&mut bytes)? > 0 {
            encryption.session.process_new_packets()?;
            let mut reader = encryption.session.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                let length = plain.len();
                self.incoming.extend_from_slice(plain);
                reader.consume(length);
            }
        }
        Ok(())
    }

    /// Reads once from the socket through `buffer`, and returns whether anything came.
    pub fn try_receive(&mut self, buffer: &mut [u8]) -> Result<bool, Error> {
        match (&self.socket).read(buffer) {
            Ok(count) => self.feed(&buffer[..count]).map(|()| true),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(false),
            Err(error) => Err(Error::from_socket(error)),
        }
    }

    /// The next message, if all of it has been received.
    pub fn next_frame(&mut self) -> io::Result<Option<Frame<'_>>> {
        Ok(self.next_length()?.map(|length| self.take_frame(length)))
    }

    fn next_length(&self) -> io::Result<Option<usize>> {
        let unread = &self.incoming[self.taken..];
        let length = Header::parse(unread)?.map(|header| header.len() as usize + 1);
        Ok(length.filter(|length| *length <= unread.len()))
    }

    fn take_frame(&mut self, length: usize) -> Frame<'_> {
        let bytes = &self.incoming[self.taken..][..length];
        self.taken += length;
        Frame { tag: bytes[0], body: &bytes[HEADER..] }
    }

    /// Whether the server has finished a statement by now. It uses up what has come.
    pub fn has_become_ready(&mut self) -> bool {
        let _ = self.try_receive(&mut [0; READ_SIZE]);
        let mut last = None;
        while let Ok(Some(frame)) = self.next_frame() {
            last = Some(frame.tag);
        }
        last == Some(super::tag::READY)
    }

    pub(super) fn flush(&mut self) -> Result<(), Error> {
        while !self.try_flush()? {
            self.wait_until(PollFlags::POLLOUT)?;
        }
        Ok(())
    }

    pub(super) fn receive(&mut self) -> Result<(), Error> {
        self.wait_until(PollFlags::POLLIN)?;
        self.try_receive(&mut [0; READ_SIZE]).map(drop)
    }

    pub(super) fn wait_for_frame(&mut self) -> Result<Frame<'_>, Error> {
        loop {
            match self.next_length()? {
                Some(length) => return Ok(self.take_frame(length)),
                None => self.receive()?,
            }
        }
    }

    /// All that has come so far, once there is something.
    pub(super) fn wait_for_bytes(&mut self) -> Result<Vec<u8>, Error> {
        while self.incoming.is_empty() {
            self.receive()?;
        }
        Ok(std::mem::take(&mut self.incoming))
    }

    pub(super) fn wait_until(&self, ready: PollFlags) -> Result<(), Error> {
        let start = Instant::now();
        let (mut knocked, mut life) = (start, Ok(()));
        loop {
            interrupt::check()?;
            match poll(&mut [PollFd::new(self.socket.as_fd(), ready)], TICK_MILLISECONDS) {
                Ok(1..) => return Ok(()),
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(io::Error::from(errno).into()),
            }
            // Only after one more look at the socket, since the answer may have come meanwhile.
            std::mem::replace(&mut life, Ok(()))?;
            if let Some(check_alive) =
                self.watched.as_ref().filter(|_| knocked.elapsed() >= TIME_BETWEEN_KNOCKS)
            {
                (life, knocked) = (check_alive(), Instant::now());
            }
            if let Some(patience) = self.patience.filter(|patience| start.elapsed() >= *patience) {
                return Err(Error::Silent(patience));
            }
        }
    }

    pub(super) fn socket(&self) -> &Socket {
        &self.socket
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Connection {
    /// Says goodbye, or the server would log a lost client.
    fn drop(&mut self) {
        if self.key.is_some() && self.unsent().is_ok_and(<[u8]>::is_empty) {
            if self.needs_reset {
                self.patience = Some(PATIENCE_FOR_GOODBYE);
                let _ = interrupt::regardless(|| self.query("DISCARD ALL"));
            }
            frontend::terminate(&mut self.outgoing);
            let _ = self.try_flush();
        }
        // An io_uring may keep the socket itself open for a while.
        self.hang_up();
    }
}
