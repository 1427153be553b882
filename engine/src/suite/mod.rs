//! The workloads by which PostgreSQL's performance is published. Each is a folder here, and an entry in `ALL`.

mod definition;
mod sysbench;
mod tpcc;
mod tpch;

pub use definition::{StepForm, Suite, SuiteStep, TableRows};

pub const ALL: [&Suite; 3] = [&sysbench::SUITE, &tpcc::SUITE, &tpch::SUITE];

/// In any letter case, and with or without its `-like`.
pub fn find(name: &str) -> Option<&'static Suite> {
    let is_meant = |own: &str| own.eq_ignore_ascii_case(name);
    ALL.into_iter().find(|suite| is_meant(suite.name) || is_meant(suite.name.trim_end_matches("-like")))
}
