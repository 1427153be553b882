//! The load generator: many clients on one event loop per thread.
//!
//! It knows scripts and connections, and nothing of sides, rounds or verdicts.

mod abort;
mod capture;
mod client;
pub mod insert_benchmark;
mod latency;
mod pool;
mod program;
mod reactor;
mod request;
mod schedule;
mod shard;
mod slice;
mod tally;
mod timeline;
mod turn;
mod vigil;
mod walk;
mod watchdog;

pub use abort::Abort;
pub use latency::Latencies;
pub use pool::{Clients, Threads};
pub use program::{Options, Program};
pub use reactor::has_io_uring;
pub use slice::Extent;
pub use tally::{CommandTally, Operation, Outcome, Streak, Tally, Witness};
pub use timeline::Timeline;
pub use vigil::Vigil;
pub use walk::{Drawn, Walk};

use abort::Fault;
