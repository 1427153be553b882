//! Shows an analysed run. Every format says the same things, from the same `Analysis`.

mod circumstances;
mod conclusion;
pub mod csv;
pub mod doctor;
pub mod dry_run;
mod evidence;
mod figures;
pub mod html;
mod insert_benchmark;
pub mod json;
pub mod markdown;
mod plans;
mod sentence;
mod summary;
pub mod table;
pub mod terminal;
mod why;
