//! Intervals, trends and the stopping rule. Nothing here reads a clock, a socket or the store.
//!
//! One round is one observation. The slices of a round share process placement and memory layout,
//! so counting each of them would make the interval too narrow.

mod estimate;
mod gate;
mod shift;
mod spread;
mod stalls;
mod stopping;
mod trend;

pub use estimate::{Confidence, Estimate, Interval, Quotient, holm};
pub use gate::{Gate, Standing};
pub use shift::LevelChange;
pub use stopping::{MIN_ROUNDS, precise_enough};
pub use trend::{Course, Trend};
