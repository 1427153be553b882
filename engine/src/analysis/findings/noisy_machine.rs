//! Something else was using the CPUs while we measured.

use super::sides::{Found, all_sides};
use crate::analysis::case::JudgedCase;
use crate::store::{Conditions, Header};

/// A share of the CPUs that we may use. The kernel's own work for our writes counts as others'.
const MOST_OF_OTHERS: f64 = 0.15;
/// A share of the CPU time that was wanted.
const MOST_STOLEN: f64 = 0.05;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let sum = |part: fn(&Conditions) -> f64| {
        case.record.rounds.iter().map(|round| part(&round.conditions)).sum::<f64>()
    };
    let (others, stolen) = (sum(|round| round.cpu_of_others), sum(|round| round.cpu_stolen));
    let totals = || all_sides(header).flat_map(|side| case.record.totals(side));
    let ours: f64 = totals()
        .map(|totals| totals.server_cpu_seconds.unwrap_or_default() + totals.client_cpu_seconds)
        .sum();
    let one_core: f64 = totals().map(|totals| totals.seconds).sum();
    // Nothing is stolen from an idle CPU, so those must not dilute the share.
    let stolen = stolen / one_core.max(ours + others + stolen);
    let others = others / sum(|round| round.cpu_capacity);
    let mut causes = Vec::new();
    // An existing server's work for us cannot be told from anyone else's.
    let has_an_existing_side =
        header.sides.iter().flat_map(|side| &side.existing).any(|existing| existing.on_this_machine);
    if others > MOST_OF_OTHERS && !has_an_existing_side {
        causes.push(format!("other processes took {:.0} %", others * 100.0));
    }
    if stolen > MOST_STOLEN {
        causes.push(format!("the hypervisor withheld {:.0} %", stolen * 100.0));
    }
    if causes.is_empty() {
        return Vec::new();
    }
    let message = format!(
        "While measuring, {} of the CPU time. That widens the intervals and lowers the rates; a quiet machine answers sooner.",
        causes.join(" and ")
    );
    vec![(all_sides(header).collect(), message)]
}
