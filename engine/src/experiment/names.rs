//! The database and the superuser that our servers have.

/// Of the servers that we start.
pub const SUPERUSER: &str = "postgres";

/// Holds the workload's data, on the servers that we start.
pub const DATABASE: &str = "pgversus";
