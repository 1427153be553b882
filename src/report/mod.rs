//! Shows an analysed run. Every format says the same things, from the same `Analysis`.

pub mod json;
mod sentence;
pub mod terminal;
