//! A socket with its two buffers. It blocks or not, as its user chooses.

use super::{Address, Error, Frame};
use bytes::{Buf, BytesMut};
use postgres_protocol::message::backend::Header;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

/// Small, because there may be thousands of connections.
const FIRST_BUFFER: usize = 1024;
/// The buffer grows to this for large results, and beyond it only for a single large message.
const STREAMING_BUFFER: usize = 64 * 1024;
const HEADER: usize = 5;

enum Socket {
    Unix(UnixStream),
    Tcp(TcpStream),
}

macro_rules! on_socket {
    ($socket:expr, $stream:ident => $call:expr) => {
        match $socket {
            Socket::Unix($stream) => $call,
            Socket::Tcp($stream) => $call,
        }
    };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Received {
    /// The socket is drained, so asking again would waste a system call.
    All,
    MaybeMore,
}

pub struct Connection {
    socket: Socket,
    /// Messages waiting for `flush`.
    pub outgoing: BytesMut,
    incoming: Vec<u8>,
    unread: std::ops::Range<usize>,
    pub(super) backend_pid: i32,
}

impl Connection {
    pub(super) fn dial(address: &Address) -> io::Result<Self> {
        let socket = match address {
            Address::Socket(path) => Socket::Unix(UnixStream::connect(path)?),
            Address::Tcp(address) => {
                let stream = TcpStream::connect(address)?;
                stream.set_nodelay(true)?;
                Socket::Tcp(stream)
            }
        };
        Ok(Connection {
            socket,
            outgoing: BytesMut::new(),
            incoming: vec![0; FIRST_BUFFER],
            unread: 0..0,
            backend_pid: 0,
        })
    }

    pub fn backend_pid(&self) -> i32 {
        self.backend_pid
    }

    pub fn set_nonblocking(&self) -> io::Result<()> {
        on_socket!(&self.socket, stream => stream.set_nonblocking(true))
    }

    /// Makes the server roll back and release its locks, though we still hold the connection.
    pub fn hang_up(&self) {
        let _ = on_socket!(&self.socket, stream => stream.shutdown(Shutdown::Both));
    }

    /// Wakes the backend with a message that asks for nothing and gets no answer.
    pub fn nudge(&mut self) -> io::Result<()> {
        postgres_protocol::message::frontend::flush(&mut self.outgoing);
        self.flush()
    }

    /// Sends what the socket takes. The rest stays in `outgoing`.
    pub fn flush(&mut self) -> io::Result<()> {
        while !self.outgoing.is_empty() {
            match on_socket!(&mut self.socket, stream => stream.write(&self.outgoing)) {
                Ok(sent) if sent == self.outgoing.len() => self.outgoing.clear(),
                Ok(sent) => self.outgoing.advance(sent),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Reads once from the socket.
    pub fn receive(&mut self) -> Result<Received, Error> {
        self.make_room();
        let room = &mut self.incoming[self.unread.end..];
        match on_socket!(&mut self.socket, stream => stream.read(room)) {
            Ok(0) => Err(Error::Closed),
            Ok(read) => {
                self.unread.end += read;
                Ok(if read < room.len() { Received::All } else { Received::MaybeMore })
            }
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock => Ok(Received::All),
                ErrorKind::Interrupted => Ok(Received::MaybeMore),
                ErrorKind::ConnectionReset => Err(Error::Closed),
                _ => Err(error.into()),
            },
        }
    }

    fn make_room(&mut self) {
        let size = self.incoming.len();
        if self.unread.end == size && (size < STREAMING_BUFFER || self.unread.start == 0) {
            self.incoming.resize(size * 2, 0);
        }
        if self.unread.start > 0 {
            self.incoming.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
    }

    /// The next message, if all of it has been received.
    pub fn next_frame(&mut self) -> io::Result<Option<Frame<'_>>> {
        Ok(self.next_length()?.map(|length| self.take_frame(length)))
    }

    /// The next message, on a blocking connection.
    pub(super) fn wait_for_frame(&mut self) -> Result<Frame<'_>, Error> {
        loop {
            match self.next_length()? {
                Some(length) => return Ok(self.take_frame(length)),
                None => self.receive()?,
            };
        }
    }

    fn next_length(&self) -> io::Result<Option<usize>> {
        let unread = &self.incoming[self.unread.clone()];
        let length = Header::parse(unread)?.map(|header| header.len() as usize + 1);
        Ok(length.filter(|length| *length <= unread.len()))
    }

    fn take_frame(&mut self, length: usize) -> Frame<'_> {
        let bytes = &self.incoming[self.unread.start..][..length];
        self.unread.start += length;
        Frame { tag: bytes[0], body: &bytes[HEADER..] }
    }
}

impl AsRawFd for Connection {
    fn as_raw_fd(&self) -> RawFd {
        on_socket!(&self.socket, stream => stream.as_raw_fd())
    }
}

impl Drop for Connection {
    /// Says goodbye, or the server would log a lost client.
    fn drop(&mut self) {
        if self.outgoing.is_empty() && self.set_nonblocking().is_ok() {
            postgres_protocol::message::frontend::terminate(&mut self.outgoing);
            let _ = self.flush();
        }
    }
}
