//! Parts of a report that belong to no single case. Every format lays them out alike.

use super::table::Table;

pub struct Section {
    pub title: String,
    pub about: String,
    /// Each with its caption.
    pub tables: Vec<(String, Table)>,
}
