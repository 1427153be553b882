//! Shows an analysed run. Every format says the same things, from the same `Analysis`.

mod circumstances;
mod conclusion;
pub mod csv;
mod ddl;
pub mod doctor;
mod doubts;
pub mod dry_run;
mod evidence;
mod figures;
mod gate;
pub mod html;
mod insert_benchmark;
pub mod json;
pub mod live;
mod machines;
pub mod mail;
pub mod markdown;
mod plans;
mod queries;
pub mod runs;
mod section;
mod sentence;
mod soak;
mod summary;
pub mod table;
pub mod terminal;
mod why;
