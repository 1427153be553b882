//! What can go wrong on a connection.

use std::{fmt, io};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Server(#[from] Box<ServerError>),
    #[error("the server closed the connection")]
    Closed,
    #[error("{0}")]
    Protocol(String),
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

    /// A serialization failure or a deadlock: the transaction lost a race, and nothing is broken.
    pub fn is_conflict(&self) -> bool {
        matches!(self.sqlstate.as_str(), "40001" | "40P01") && !self.ends_the_session()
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
