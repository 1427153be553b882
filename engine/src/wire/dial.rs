//! Opens a connection by a route, also to cancel a statement.

use super::route::{Address, Route};
use crate::host::interrupt;
use crate::wire::{Connection, Error};
use anyhow::Result;
use nix::poll::PollFlags;
use postgres_protocol::message::frontend;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

/// A server that has lost its power or network is noticed after about half a minute.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(15))
    .with_interval(Duration::from_secs(5))
    .with_retries(3);

const PATIENCE_FOR_CANCELLING: Duration = Duration::from_secs(3);

impl Route {
    /// The connection is ready for its first packet.
    pub fn dial(self: &Arc<Self>, patience: Duration) -> Result<Connection, Error> {
        let mut connection = match &self.address {
            Address::Socket(path) => self.dial_socket(path.to_string_lossy().into_owned(), patience)?,
            Address::Tcp(address) => self.dial_tcp(*address, patience)?,
        };
        connection.patience = Some(patience);
        let Some(tls) = &self.tls else {
            return Ok(connection);
        };
        if !tls.direct {
            frontend::ssl_request(&mut connection.outgoing);
            connection.flush()?;
            // Anything after the one byte would be unencrypted, and could be anyone's.
            match connection.wait_for_bytes()?[..] {
                [b'S'] => {}
                [b'N'] => return Err(Error::NoTls),
                _ => return Err(Error::Protocol("the answer to a TLS request is not PostgreSQL's".into())),
            }
        }
        connection.encrypt(tls.session()?)?;
        Ok(connection)
    }

    fn dial_socket(self: &Arc<Self>, path: String, patience: Duration) -> Result<Connection, Error> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        let address =
            SockAddr::unix(path.strip_prefix('@').map_or(path.clone(), |name| format!("\0{name}")))?;
        // It blocks only while the server's queue is full.
        socket.set_write_timeout(Some(patience))?;
        while let Err(error) = socket.connect(&address) {
            match error.kind() {
                io::ErrorKind::Interrupted => interrupt::check()?,
                io::ErrorKind::WouldBlock => return Err(Error::Silent(patience)),
                _ => return Err(error.into()),
            }
        }
        if let Some(wanted) = &self.peer {
            use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
            let uid = getsockopt(&socket, PeerCredentials).map_err(io::Error::from)?.uid();
            if !nix::unistd::User::from_uid(uid.into())
                .is_ok_and(|user| user.is_some_and(|user| user.name == *wanted))
            {
                return Err(Error::Protocol(format!(
                    "the server does not run as {wanted}, as requirepeer asks"
                )));
            }
        }
        Ok(Connection::over(socket, self.clone())?)
    }

    fn dial_tcp(self: &Arc<Self>, address: SocketAddr, patience: Duration) -> Result<Connection, Error> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&KEEPALIVE)?;
        let mut connection = Connection::over(socket, self.clone())?;
        connection.patience = Some(patience);
        match connection.socket().connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error.into()),
            _ => connection.wait_until(PollFlags::POLLOUT)?,
        }
        connection.socket().take_error()?.map_or(Ok(connection), |error| Err(error.into()))
    }
}

impl Connection {
    /// Asks the server, over a second connection, to cancel what this one is running.
    pub fn cancel(&self) -> Result<(), Error> {
        let Some((pid, secret)) = self.key else {
            return Ok(());
        };
        interrupt::regardless(|| {
            let mut messenger = self.route.dial(PATIENCE_FOR_CANCELLING)?;
            frontend::cancel_request(pid, secret, &mut messenger.outgoing);
            messenger.flush()?;
            // It hangs up when it is done. A pooler forgets the request if we do so first.
            match messenger.wait_for_bytes() {
                Ok(_) | Err(Error::Closed) => Ok(()),
                Err(error) => Err(error),
            }
        })
    }
}
