//! Readings from the kernel and from a server's own views. They are taken outside timed slices.

pub mod counters;
pub mod machine_load;
pub mod processes;
pub mod settings;
