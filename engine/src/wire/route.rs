//! The way to one server: its address, and whether to encrypt.

use super::tls::Tls;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub enum Address {
    /// A leading @ means the abstract namespace.
    Socket(PathBuf),
    Tcp(SocketAddr),
}

#[derive(Debug)]
pub(super) struct Route {
    pub address: Address,
    pub tls: Option<Tls>,
    /// The account that must be at the other end of a socket.
    pub peer: Option<String>,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Address::Socket(path) => path.display().fmt(f),
            Address::Tcp(address) => address.fmt(f),
        }
    }
}
