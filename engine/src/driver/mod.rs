//! The load generator: many clients on one event loop per thread.
//!
//! It knows scripts and connections, and nothing of rounds or verdicts. Its only clock is the one that it is given.

mod abort;
mod arrivals;
mod capture;
mod client;
mod clients;
mod continuous;
mod event_loop;
mod program;
mod reactor;
mod request;
mod script_worker;
mod slice;
mod tally;
mod threads;
mod walk;
mod watchdog;
mod witness;

pub use abort::{Abort, Fault};
pub use clients::Clients;
pub use continuous::{ContinuousLoad, LoadOutcome};
pub use event_loop::{EventLoop, Source};
pub use program::{Options, Program};
pub use reactor::has_io_uring;
pub use slice::Extent;
pub use tally::Tally;
pub use threads::{Threads, Worker, shares};
pub use walk::{Drawn, Walk};
pub use witness::{Operation, OperationOutcome, Witness};
