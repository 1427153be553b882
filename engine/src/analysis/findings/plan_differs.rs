//! A statement's plan has another shape on a side than on the baseline.

use super::sides::{Found, names};
use crate::analysis::case::JudgedCase;
use crate::analysis::{ComparedStatement, Plans};
use crate::store::Header;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let is_a_step = case.case.workload.step().is_some();
    let has_own_setups = header
        .experiment
        .sides
        .windows(2)
        .all(|two| two[0].setup != two[1].setup && two[0].is_built_like(&two[1]));
    each(header, case, |statement| match statement.plans() {
        Plans::Differ if is_a_step => {
            Some("They differed in the next round too, with other rows and statistics.")
        }
        Plans::DifferUnconfirmed if is_a_step => {
            Some("A second round would show whether that is the luck of one ANALYZE.")
        }
        Plans::Differ if has_own_setups => {
            Some("They still differ after a fresh ANALYZE, and the sides have different setups.")
        }
        Plans::Differ if statement.shares_data() => Some(
            "Both have the same statistics, so the cause is in their settings, or in their protocols if those differ.",
        ),
        Plans::Differ => {
            Some("They still differ after a fresh ANALYZE. The enable_* settings can force one plan on both.")
        }
        Plans::DifferUnconfirmed if header.sides.iter().all(|side| side.existing.is_none()) => Some(
            "A fresh ANALYZE needs a copy of the data, which could not be made, so an unlucky one may be the cause.",
        ),
        Plans::DifferUnconfirmed => Some(
            "An existing server's statistics were left alone, so an old or unlucky ANALYZE may be the cause. Run one, and compare again.",
        ),
        Plans::Same | Plans::DifferByChance => None,
    })
}

/// The difference went away with a fresh ANALYZE.
pub fn find_unstable(header: &Header, case: &JudgedCase) -> Found {
    let remark = match case.case.workload.step() {
        Some(_) => "In the next round they were alike, so the plan depends on the luck of the statistics.",
        None if !header.experiment.no_settle => {
            "After a fresh ANALYZE they are alike, so the ratio may be that of two sets of statistics, and not of the sides. \
             A higher default_statistics_target makes plans steadier."
        }
        None => {
            "After a fresh ANALYZE they are alike, so the ratio may be that of two sets of statistics, and not of the sides. \
             Leave out --no-settle."
        }
    };
    each(header, case, |statement| (statement.plans() == Plans::DifferByChance).then_some(remark))
}

fn each(
    header: &Header,
    case: &JudgedCase,
    remark: impl Fn(&ComparedStatement) -> Option<&'static str> + Copy,
) -> Found {
    let on_side = |side: usize| {
        case.statements(side).into_iter().filter_map(move |statement| {
            // A rewrite is meant to have another plan.
            let remark = remark(&statement).filter(|_| !statement.is_rewritten())?;
            let [baseline, other] = [0, side].map(|side| names(header, &[side]));
            let what = match statement.differing_nodes() {
                [Some(from), Some(to)] => format!("{baseline} has {from} where {other} has {to}"),
                [Some(node), None] => format!("only {baseline} has {node}"),
                [None, Some(node)] => format!("only {other} has {node}"),
                [None, None] => format!("{baseline} and {other} have the same nodes in another order"),
            };
            let message = format!("The plans of {} differ: {what}. {remark}", statement.place);
            Some((vec![0, side], message))
        })
    };
    header.rivals_told().flat_map(on_side).collect()
}
