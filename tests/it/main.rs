//! Tests of the whole program, most of them on real PostgreSQL servers. They are one binary, since
//! linking takes longer than many of them do.

mod allocation;
mod bad_input;
mod bench;
mod builds;
mod cleanup;
mod compare;
mod connecting;
mod coverage;
mod data;
mod driving;
mod existing;
mod findings;
mod fixture;
mod language;
mod pooler;
mod sandbox;
mod trouble;
