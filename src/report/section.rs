//! Parts of a report that belong to no single case. Every format lays them out alike.

use super::table::Table;
use super::{ddl, insert_benchmark, live, machines, queries};
use crate::analysis::Analysis;

pub struct Section {
    pub title: String,
    pub about: String,
    /// Each with its caption.
    pub tables: Vec<(String, Table)>,
}

pub fn all(analysis: &Analysis) -> Vec<Section> {
    let all = queries::sections(analysis)
        .into_iter()
        .chain(insert_benchmark::summaries(analysis))
        .chain(ddl::sections(analysis));
    all.chain(live::section(analysis)).chain(machines::section(analysis)).collect()
}
