//! What can go wrong on a connection.

use crate::host::interrupt::Interrupted;
use crate::words;
use std::time::Duration;
use std::{fmt, io};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Server(#[from] Box<ServerError>),
    #[error("the server closed the connection")]
    Closed,
    #[error("the server gave no answer for {}", words::span(*.0))]
    Silent(Duration),
    #[error(
        "the pooler had no server connection to spare for {}\nhint: is it paused, or its pool too small for the clients?",
        words::span(*.0)
    )]
    Starved(Duration),
    #[error("the server asks for a password\nhint: give it in PGPASSWORD or ~/.pgpass")]
    NoPassword,
    #[error("the server does not offer TLS, which sslmode asks for")]
    NoTls,
    #[error("TLS failed: {}", tls_reason(.0))]
    Tls(rustls::Error),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error("{0}")]
    Protocol(String),
}

impl From<rustls::Error> for Error {
    fn from(error: rustls::Error) -> Self {
        Error::Tls(error)
    }
}

fn tls_reason(error: &rustls::Error) -> String {
    use rustls::CertificateError::{BadSignature, UnknownIssuer};
    match error {
        rustls::Error::General(reason) => reason.clone(),
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => {
            "the server's certificate is not signed by any root in sslrootcert".to_owned()
        }
        other => other.to_string(),
    }
}

impl Error {
    pub fn from_socket(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::ConnectionReset { Error::Closed } else { Error::Io(error) }
    }
}

/// The transaction lost a race, and nothing is broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    Serialization,
    Deadlock,
    /// Of a constraint, where that is to be expected.
    Violation,
}

/// An ErrorResponse.
#[derive(Debug, Default)]
pub struct ServerError {
    pub severity: String,
    pub sqlstate: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
}

impl ServerError {
    pub fn parse(body: &[u8]) -> Box<Self> {
        let mut error = Box::<Self>::default();
        for (kind, value) in body.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
            let value = String::from_utf8_lossy(value).into_owned();
            match kind {
                // V follows S, and is never translated.
                b'S' | b'V' => error.severity = value,
                b'C' => error.sqlstate = value,
                b'M' => error.message = value,
                b'D' => error.detail = Some(value),
                b'H' => error.hint = Some(value),
                _ => {}
            }
        }
        error
    }

    pub fn ends_the_session(&self) -> bool {
        matches!(self.severity.as_str(), "FATAL" | "PANIC")
    }

    pub fn conflict(&self) -> Option<Conflict> {
        match self.sqlstate.as_str() {
            _ if self.ends_the_session() => None,
            "40001" => Some(Conflict::Serialization),
            "40P01" => Some(Conflict::Deadlock),
            _ => None,
        }
    }

    pub fn violates_a_constraint(&self) -> bool {
        self.sqlstate.starts_with("23")
    }

    /// Of a table, a function or a type.
    pub fn is_an_unknown_name(&self) -> bool {
        matches!(self.sqlstate.as_str(), "42P01" | "42883" | "42704")
    }

    pub fn is_a_failed_login(&self) -> bool {
        self.sqlstate == "28P01"
    }

    pub fn is_cancellation(&self) -> bool {
        self.sqlstate == "57014"
    }

    pub fn is_a_write_in_a_read_only_transaction(&self) -> bool {
        self.sqlstate == "25006"
    }

    pub fn is_in_failed_transaction(&self) -> bool {
        self.sqlstate == "25P02"
    }

    pub fn is_still_starting(&self) -> bool {
        self.sqlstate == "57P03"
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.severity, self.message)?;
        for (label, text) in [("DETAIL", &self.detail), ("HINT", &self.hint)] {
            if let Some(text) = text {
                write!(f, "\n{label}: {text}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for ServerError {}
