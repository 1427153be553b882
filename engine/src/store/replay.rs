//! What the store holds of a captured query, beside any measurement of it.

use super::statement_shape::Shape;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplayRecord {
    /// The parameters, from 1, for which the data had no values, and that got plain ones.
    pub stand_ins: Vec<usize>,
    /// Those that get a new key in each run.
    pub new_keys: Vec<usize>,
    /// Why it could not be run.
    pub obstacle: Option<String>,
    /// Then, for each side: its generic plans one below the other, or why it has none.
    pub plans: Vec<Result<Shape, String>>,
}
