//! Tests of the whole program, most of them on real PostgreSQL servers. They are one binary, since
//! linking takes longer than many of them do.

mod bad_input;
mod builds;
mod cleanup;
mod compare;
mod coverage;
mod data;
mod findings;
mod language;
mod sandbox;
