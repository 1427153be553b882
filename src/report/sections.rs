//! The sections that a run has, in their order.

use super::section::Section;
use crate::analysis::Analysis;
use crate::report::{cure, ddl, insert_benchmark, live, machines, queries, suite, sweep, tuning, upgrade};

pub fn all(analysis: &Analysis) -> Vec<Section> {
    let all = tuning::sections(analysis)
        .into_iter()
        .chain(cure::sections(analysis))
        .chain(queries::sections(analysis))
        .chain(suite::matrix(analysis))
        .chain(upgrade::section(analysis))
        .chain(insert_benchmark::summaries(analysis))
        .chain(sweep::section(analysis))
        .chain(ddl::sections(analysis));
    all.chain(live::section(analysis)).chain(machines::section(analysis)).collect()
}
