//! Why a client cannot go on.

use super::Tally;
use crate::wire::{self, ServerError};
use crate::words;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
#[error("{place}{fault}")]
pub struct Abort {
    /// "FILE:LINE: ", or nothing if no command was running.
    pub(super) place: String,
    pub(super) fault: Fault,
    /// The operations that the client had begun since it was made.
    pub operations: u64,
    /// The slice up to then, as if the operations in flight had just succeeded.
    pub so_far: Box<Tally>,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Wire(#[from] wire::Error),
    #[error(transparent)]
    Expression(#[from] crate::script::EvalError),
    #[error("{0}")]
    Script(String),
    #[error("cancelled after {}, the limit that --timeout sets: {statement}", words::span(*.limit))]
    TimedOut { limit: Duration, statement: String },
    #[error(
        "no answer after {}, the limit that --timeout sets, nor to a request to cancel: {statement}\n\
         hint: the backend is stuck, or a pooler had no server connection for it",
        words::span(*.limit)
    )]
    Unanswered { limit: Duration, statement: String },
    #[error("a client on another thread could not go on")]
    Elsewhere,
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Fault::Wire(error.into())
    }
}

impl Abort {
    pub fn at(place: String, fault: Fault) -> Self {
        Abort { place, fault, operations: 0, so_far: Box::default() }
    }

    pub(super) fn outside_script(fault: impl Into<Fault>) -> Self {
        Abort::at(String::new(), fault.into())
    }

    /// As opposed to a server that died, hung up or took too long.
    pub fn is_the_scripts_fault(&self) -> bool {
        matches!(self.fault, Fault::Expression(_) | Fault::Script(_))
            || self.server_error().is_some_and(|error| !error.ends_the_session())
    }

    /// The server was at work on a statement when its time ran out.
    pub fn is_a_timeout(&self) -> bool {
        matches!(self.fault, Fault::TimedOut { .. })
    }

    pub fn server_error(&self) -> Option<&ServerError> {
        if let Fault::Wire(wire::Error::Server(error)) = &self.fault { Some(error) } else { None }
    }
}
