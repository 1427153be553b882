//! Readings from the kernel and from a server's own views. Outside a soak, only `waits` and `resources`
//! are ever read during a timed slice.

pub mod activity;
pub mod bloat;
pub mod checksum;
pub mod contexts;
pub mod counters;
pub mod execution;
pub mod footprint;
pub mod locks;
pub mod machine_load;
pub mod maintenance;
pub mod memory;
pub mod perf;
pub mod plan;
pub mod processes;
pub mod relations;
pub mod resources;
pub mod row_sample;
pub mod row_security;
pub mod server_log;
pub mod settings;
pub mod statement;
pub mod ties;
pub mod vacuum;
pub mod waits;
