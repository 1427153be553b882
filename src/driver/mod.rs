//! The load generator: many clients on one event loop per thread.
//!
//! It knows scripts and connections, and nothing of sides, rounds or verdicts.

mod capture;
mod client;
mod latency;
mod pool;
mod program;
mod request;
mod shard;

pub use latency::Latencies;
pub use pool::{Clients, Threads};
pub use program::Program;
pub use shard::{Extent, Tally};

use crate::wire;

/// Why a client cannot go on.
#[derive(Debug, thiserror::Error)]
#[error("{place}{fault}")]
pub struct Abort {
    /// "FILE:LINE: ", or nothing if no command was running.
    place: String,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Wire(#[from] wire::Error),
    #[error(transparent)]
    Expression(#[from] crate::script::EvalError),
    #[error("{0}")]
    Script(String),
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Fault::Wire(error.into())
    }
}

impl Abort {
    fn outside_script(fault: impl Into<Fault>) -> Self {
        Abort { place: String::new(), fault: fault.into() }
    }

    /// As opposed to a server that died or hung up.
    pub fn is_the_scripts_fault(&self) -> bool {
        match &self.fault {
            Fault::Wire(wire::Error::Server(error)) => !error.ends_the_session(),
            Fault::Wire(_) => false,
            Fault::Expression(_) | Fault::Script(_) => true,
        }
    }
}
