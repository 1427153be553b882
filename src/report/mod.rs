//! Shows an analysed run. Every format says the same things, from the same `Analysis`.

mod circumstances;
pub mod csv;
pub mod doctor;
pub mod dry_run;
mod figures;
pub mod html;
pub mod json;
pub mod markdown;
mod sentence;
mod summary;
pub mod table;
pub mod terminal;
