//! What the reader must know before trusting a ratio. Each finding has a file of its own.

mod background_work;
mod catalog_grows;
mod client_bound;
mod compiler_differs;
mod connection_differs;
mod data_differs;
mod debug_build;
mod defaults_differ;
mod index_cleanup_skipped;
mod machines_differ;
mod may_be_layout;
mod memory_grows;
mod missing_evidence;
mod network_refused;
mod noisy_machine;
mod not_cold;
mod not_measured;
mod not_steady;
mod plan_differs;
mod rate_missed;
mod reads_are_writing;
mod restore_failed;
mod results_differ;
mod resumed;
mod server_warned;
mod setting_ignored;
mod short_horizon;
mod sides;
mod stalled;
mod unlike_the_application;

pub use compiler_differs::{code_flags, compiler};
pub use defaults_differ::bears_on_speed;
pub(super) use missing_evidence::unexamined;
pub(super) use not_cold::COLD_ENOUGH;
pub(super) use results_differ::chance_in_the_data;

use super::case::JudgedCase;
use crate::experiment::Method;
use crate::store::{Header, Run};
use sides::Found;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    SettingIgnored,
    DebugBuild,
    CompilerDiffers,
    DefaultsDiffer,
    NoisyMachine,
    ClientBound,
    ShortHorizon,
    MayBeLayout,
    RateMissed,
    ConnectionDiffers,
    DataDiffers,
    NotCold,
    NotSteady,
    NotMeasured,
    ResultsDiffer,
    PlanDiffers,
    PlanUnstable,
    IndexCleanupSkipped,
    ReadsAreWriting,
    BackgroundWork,
    ServerWarned,
    MemoryGrows,
    CatalogGrows,
    CatalogBloated,
    Stalled,
    RestoreFailed,
    CollationUnknown,
    ResumedAfterTrouble,
    MachinesDiffer,
    RowSecurityBypassed,
    NoRows,
    NetworkRefused,
}

impl Code {
    /// Scripts depend on these, so they never change.
    pub fn name(self) -> &'static str {
        match self {
            Code::SettingIgnored => "setting-ignored",
            Code::DebugBuild => "debug-build",
            Code::CompilerDiffers => "compiler-differs",
            Code::DefaultsDiffer => "defaults-differ",
            Code::NoisyMachine => "noisy-machine",
            Code::ClientBound => "client-bound",
            Code::ShortHorizon => "short-horizon",
            Code::MayBeLayout => "may-be-layout",
            Code::RateMissed => "rate-missed",
            Code::ConnectionDiffers => "connection-differs",
            Code::DataDiffers => "data-differs",
            Code::NotCold => "not-cold",
            Code::NotSteady => "not-steady",
            Code::NotMeasured => "not-measured",
            Code::ResultsDiffer => "results-differ",
            Code::PlanDiffers => "plan-differs",
            Code::PlanUnstable => "plan-unstable",
            Code::IndexCleanupSkipped => "index-cleanup-skipped",
            Code::ReadsAreWriting => "reads-are-writing",
            Code::BackgroundWork => "background-work",
            Code::ServerWarned => "server-warned",
            Code::MemoryGrows => "memory-grows",
            Code::CatalogGrows => "catalog-grows",
            Code::CatalogBloated => "catalog-bloated",
            Code::Stalled => "stalled",
            Code::RestoreFailed => "restore-failed",
            Code::CollationUnknown => "collation-unknown",
            Code::ResumedAfterTrouble => "resumed-after-trouble",
            Code::MachinesDiffer => "machines-differ",
            Code::RowSecurityBypassed => "row-security-bypassed",
            Code::NoRows => "no-rows",
            Code::NetworkRefused => "network-refused",
        }
    }

    /// Whether its message may name a statement, and so cannot stand for another message.
    pub fn is_about_statements(self) -> bool {
        matches!(
            self,
            Code::ResultsDiffer
                | Code::PlanDiffers
                | Code::PlanUnstable
                | Code::NotMeasured
                | Code::NoRows
                | Code::RowSecurityBypassed
        )
    }
}

#[derive(Debug)]
pub struct Finding {
    pub code: Code,
    pub sides: Vec<usize>,
    /// The position of the case it concerns, or None for the whole run.
    pub case: Option<usize>,
    pub message: String,
    /// It has no bearing on the verdict, so reports fold it away.
    pub is_minor: bool,
}

type RunCheck = fn(&Header) -> Found;
type CaseCheck = fn(&Header, &JudgedCase) -> Found;

const OF_THE_RUN: [(Code, RunCheck); 10] = [
    (Code::NetworkRefused, network_refused::find),
    (Code::RestoreFailed, restore_failed::find),
    (Code::CollationUnknown, restore_failed::find_unknown_collation),
    (Code::DataDiffers, data_differs::find),
    (Code::ConnectionDiffers, connection_differs::find),
    (Code::SettingIgnored, setting_ignored::find),
    (Code::DebugBuild, debug_build::find),
    (Code::CompilerDiffers, compiler_differs::find),
    (Code::DefaultsDiffer, defaults_differ::find),
    (Code::NotMeasured, not_measured::find),
];

const MINOR_OF_THE_RUN: [(Code, RunCheck); 2] = [
    (Code::SettingIgnored, setting_ignored::find_harmless),
    (Code::NotMeasured, missing_evidence::of_the_run),
];

const OF_A_CASE: [(Code, CaseCheck); 18] = [
    (Code::ResumedAfterTrouble, resumed::find),
    (Code::ResultsDiffer, results_differ::find),
    (Code::RowSecurityBypassed, unlike_the_application::find_bypass),
    (Code::NoRows, unlike_the_application::find_no_rows),
    (Code::PlanDiffers, plan_differs::find),
    (Code::PlanUnstable, plan_differs::find_unstable),
    (Code::IndexCleanupSkipped, index_cleanup_skipped::find),
    (Code::ReadsAreWriting, reads_are_writing::find),
    (Code::BackgroundWork, background_work::find),
    (Code::ServerWarned, server_warned::find),
    (Code::NotCold, not_cold::find),
    (Code::NotSteady, not_steady::find),
    (Code::RateMissed, rate_missed::find),
    (Code::NoisyMachine, noisy_machine::find),
    (Code::ClientBound, client_bound::find),
    (Code::ShortHorizon, short_horizon::find),
    (Code::MayBeLayout, may_be_layout::find),
    (Code::NotMeasured, missing_evidence::of_a_case),
];

/// They stand even if the case is invalid, since they may say why.
const OF_A_SOAK: [(Code, CaseCheck); 4] = [
    (Code::MemoryGrows, memory_grows::find),
    (Code::CatalogGrows, catalog_grows::find),
    (Code::Stalled, stalled::find),
    (Code::NotMeasured, memory_grows::find_unknown),
];

pub(super) fn find_all(run: &Run, cases: &[JudgedCase]) -> Vec<Finding> {
    let (header, mut findings) = (&run.header, Vec::new());
    let mut add = |code, case, is_minor, found: Found| {
        let finding = |(sides, message)| Finding { code, sides, case, message, is_minor };
        findings.extend(found.into_iter().map(finding));
    };
    if let Some(merged) = &run.merged {
        add(Code::MachinesDiffer, None, false, machines_differ::find(header, merged));
    }
    if let Some(watch) = &run.watch {
        add(Code::CatalogBloated, None, false, catalog_grows::find_bloated(header, watch));
        add(Code::CatalogGrows, None, false, catalog_grows::find_live(header, watch));
    }
    for (position, case) in cases.iter().enumerate() {
        OF_A_SOAK.into_iter().for_each(|(code, find)| add(code, Some(position), false, find(header, case)));
    }
    add(Code::NotMeasured, None, false, missing_evidence::of_an_interruption(run, cases));
    for (checks, is_minor) in [(&OF_THE_RUN[..], false), (&MINOR_OF_THE_RUN[..], true)] {
        // The others are about speed.
        for (code, find) in
            checks.iter().filter(|(code, _)| !cases.is_empty() || *code == Code::SettingIgnored)
        {
            add(*code, None, is_minor, find(header));
        }
    }
    for (position, case) in cases.iter().enumerate().filter(|(_, case)| case.cause_of_invalidity().is_none())
    {
        let workload = case.case.workload;
        // A query has a tenth of a second on a new connection, and keeps nothing that it writes. A suite's step
        // is too brief for a trend too.
        let applies = |code: Code| match code {
            Code::NotSteady => !workload.is_a_query() && !workload.is_a_suite_step(),
            Code::ShortHorizon => !workload.is_a_query(),
            _ => true,
        };
        let is_minor = |code: Code| match code {
            // The opening of a report on queries says as much.
            Code::PlanDiffers => workload.is_a_query(),
            // It is about a far smaller difference than their margin.
            Code::MayBeLayout => {
                workload.is_a_query() && header.experiment.method.margin >= Method::MARGIN_FOR_QUERIES
            }
            _ => false,
        };
        for (code, find) in OF_A_CASE.into_iter().filter(|(code, _)| applies(*code)) {
            add(code, Some(position), is_minor(code), find(header, case));
        }
    }
    findings
}
