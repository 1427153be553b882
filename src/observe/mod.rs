//! Readings from the kernel and from a server's own views. Only `waits` and `resources` are ever read
//! during a timed slice.

pub mod activity;
pub mod checksum;
pub mod counters;
pub mod machine_load;
pub mod perf;
pub mod plan;
pub mod processes;
pub mod resources;
pub mod server_log;
pub mod settings;
pub mod statement;
pub mod vacuum;
pub mod waits;
