//! The list of all kinds.

use super::reader::Reader;
use crate::experiment::{Workload, WorkloadKind};
use crate::measure::Runner;

macro_rules! kinds {
    ($($kind:pat => $runner:expr, $reader:expr;)*) => {
        /// The first that takes a table gets it.
        pub(super) const READERS: &[Reader] = &[$($reader),*];

        pub fn runner(workload: &Workload) -> &dyn Runner {
            match &workload.kind {
                $($kind => $runner,)*
            }
        }
    };
}

kinds! {
    WorkloadKind::Query => &super::queries::Queries, super::queries::READER;
    WorkloadKind::SuiteStep => &super::suite::SuiteSteps, super::suite::READER;
    WorkloadKind::InsertStep(step) => step, super::insert::READER;
    WorkloadKind::Ddl(ddl) => ddl, super::ddl::READER;
    WorkloadKind::Soak(soak) => soak, super::soak::READER;
    WorkloadKind::Job(job) => job, super::job::READER;
    WorkloadKind::Scripts => &super::scripts::Scripts, super::scripts::READER;
}
