//! The server sat idle, waiting for a saturated driver.

use super::{Found, all_sides, names};
use crate::analysis::JudgedCase;
use crate::experiment::{Case, Placement};
use crate::stats::Quotient;
use crate::store::{CaseRecord, Header};

/// A thread this busy has no time left to send more.
const SATURATED: f64 = 0.9;
/// A thread that shares its core cannot look that busy. There it is enough that it does most of
/// the work, and is not nearly always waiting.
const BUSY: f64 = 0.25;
const TIMES_THE_SERVERS_WORK: f64 = 2.0;

pub fn is_client_bound(header: &Header, case: Case, record: &CaseRecord, side: usize) -> bool {
    saturation(header, case, record, side).is_some()
}

/// The cores used on the first machine where the driver set the pace.
fn saturation(header: &Header, case: Case, record: &CaseRecord, side: usize) -> Option<(f64, Option<f64>)> {
    let is_saturated = |&(driver, server): &(f64, Option<f64>)| {
        let per_thread = driver / most_cores(header, case);
        per_thread >= SATURATED
            || (per_thread >= BUSY && server.is_some_and(|server| driver >= TIMES_THE_SERVERS_WORK * server))
    };
    // A job's program is part of what is measured.
    record
        .views()
        .map(|view| cores_used(&view, side))
        .find(is_saturated)
        .filter(|_| case.workload.job.is_none())
}

/// Threads beyond the CPUs that they may use add nothing.
fn most_cores(header: &Header, case: Case) -> f64 {
    let cpus = match &header.experiment.method.placement {
        Some(Placement::Pinned { driver, .. }) => driver.count(),
        _ => header.machine.cpus,
    };
    case.point.load.threads.min(cpus).max(1) as f64
}

/// By the driver, and by the server.
fn cores_used(record: &CaseRecord, side: usize) -> (f64, Option<f64>) {
    let driver = record.value(side, |totals| Quotient::new(totals.client_cpu_seconds, totals.seconds));
    let server = record.value(side, |totals| {
        totals.server_cpu_seconds.map_or(Quotient::default(), |cpu| Quotient::new(cpu, totals.seconds))
    });
    (driver.unwrap_or(0.0), server)
}

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let sides: Vec<usize> =
        all_sides(header).filter(|side| is_client_bound(header, case.case, case.record, *side)).collect();
    let Some((driver, server)) =
        sides.first().and_then(|side| saturation(header, case.case, case.record, *side))
    else {
        return Vec::new();
    };
    let load = case.case.point.load;
    let cure = match load.threads < load.clients.min(header.machine.cpus) {
        true => "Give the driver more threads with -j.",
        false => "Move work from the script's meta commands into its SQL.",
    };
    let server = server.map(|cores| format!(" while the server used {cores:.2} cores")).unwrap_or_default();
    let message = format!(
        "The driver, not the server, set the pace on {}: its threads were {:.0} % busy{server}. \
         That hides differences. {cure}",
        names(header, &sides),
        driver / most_cores(header, case.case) * 100.0
    );
    vec![(sides, message)]
}
