//! Where to connect, and the handshake up to the first ReadyForQuery.

use super::{Connection, Error, ServerError, tag};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub enum Address {
    Socket(PathBuf),
    Tcp(SocketAddr),
}

/// Has no `Display`, and a `Debug` that hides it, so it cannot slip into a message.
#[derive(Clone)]
pub struct Password(String);

impl Password {
    pub fn random() -> Self {
        Password(format!("{:032x}", rand::random::<u128>()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

#[derive(Clone, Debug)]
pub struct Target {
    pub address: Address,
    pub user: String,
    pub database: String,
    pub password: Password,
    /// Settings for this session alone.
    pub settings: Vec<(String, String)>,
}

mod request {
    pub const OK: i32 = 0;
    pub const MD5: i32 = 5;
    pub const SASL: i32 = 10;
    pub const SASL_CONTINUE: i32 = 11;
    pub const SASL_FINAL: i32 = 12;
}

impl Target {
    /// The connection blocks.
    pub fn connect(&self) -> Result<Connection, Error> {
        let mut connection = Connection::dial(&self.address)?;
        let identity = [
            ("user", self.user.as_str()),
            ("database", &self.database),
            ("application_name", "pgversus"),
            ("client_encoding", "UTF8"),
        ];
        let settings = self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        frontend::startup_message(identity.into_iter().chain(settings), &mut connection.outgoing)?;

        let mut scram = None;
        loop {
            connection.flush()?;
            let frame = connection.wait_for_frame()?;
            match (frame.tag, frame.body.split_first_chunk()) {
                (tag::READY, _) => return Ok(connection),
                (tag::ERROR, _) => return Err(ServerError::parse(frame.body).into()),
                (tag::BACKEND_KEY_DATA, Some((pid, _))) => {
                    connection.backend_pid = i32::from_be_bytes(*pid);
                }
                (tag::AUTHENTICATION, Some((request, data))) => {
                    let (request, data) = (i32::from_be_bytes(*request), data.to_vec());
                    self.authenticate(request, &data, &mut scram, &mut connection)?;
                }
                _ => {}
            }
        }
    }

    fn authenticate(
        &self,
        request: i32,
        data: &[u8],
        scram: &mut Option<ScramSha256>,
        connection: &mut Connection,
    ) -> Result<(), Error> {
        let password = self.password.expose().as_bytes();
        let out = &mut connection.outgoing;
        match (request, scram.as_mut(), data.try_into()) {
            // Not in the middle of SCRAM: there the server has yet to prove itself.
            (request::OK, None, _) => {}
            (request::MD5, None, Ok(salt)) => {
                let hash = md5_hash(self.user.as_bytes(), password, salt);
                frontend::password_message(hash.as_bytes(), out)?;
            }
            (request::SASL, None, _) => {
                let exchange = scram.insert(ScramSha256::new(password, ChannelBinding::unsupported()));
                frontend::sasl_initial_response(SCRAM_SHA_256, exchange.message(), out)?;
            }
            (request::SASL_CONTINUE, Some(exchange), _) => {
                exchange.update(data)?;
                frontend::sasl_response(exchange.message(), out)?;
            }
            (request::SASL_FINAL, Some(exchange), _) => {
                exchange.finish(data)?;
                *scram = None;
            }
            _ => {
                return Err(Error::Protocol(format!(
                    "the server sent authentication request {request}, which is unsupported or out of turn"
                )));
            }
        }
        Ok(())
    }
}
