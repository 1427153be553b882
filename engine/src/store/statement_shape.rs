//! What plans are compared by.

use serde::{Deserialize, Serialize};

/// One line for each node, indented by its depth.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape(pub Vec<String>);
