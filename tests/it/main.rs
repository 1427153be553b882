//! Tests of the whole program, most of them on real PostgreSQL servers. They are one binary, since
//! linking takes longer than many of them do.

mod allocation;
mod bad_input;
mod bench;
mod builds;
mod catalog;
mod cleanup;
mod compare;
mod configuration;
mod connecting;
mod coverage;
mod data;
mod debian;
mod doctor;
mod driving;
mod evidence;
mod existing;
mod experiments;
mod extensions;
mod faults;
mod findings;
mod fixture;
mod gate;
mod guards;
mod insert_benchmark;
mod jobs;
mod language;
mod layers;
mod manual;
mod patches;
mod pooler;
mod reports;
mod resume;
mod sandbox;
mod search;
mod shards;
#[path = "../shop/mod.rs"]
mod shop;
mod slurm;
mod soak;
mod source;
mod statements;
mod stores;
mod trouble;
mod upgrade;
