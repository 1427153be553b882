//! A statement's plan has another shape on a side than on the baseline.

use super::{Found, names};
use crate::analysis::{JudgedCase, Plans, Statement};
use crate::store::Header;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    each(header, case, |statement| match statement.plans() {
        Plans::Differ if statement.shares_data() => Some(
            "Both have the same statistics, so the cause is in their settings, or in their protocols if those differ.",
        ),
        Plans::Differ => {
            Some("They still differ after a fresh ANALYZE. The enable_* settings can force one plan on both.")
        }
        Plans::DifferUnconfirmed => Some(
            "An existing server's statistics were left alone, so an old or unlucky ANALYZE may be the cause. Run one, and compare again.",
        ),
        Plans::Same | Plans::DifferByChance => None,
    })
}

/// The difference went away with a fresh ANALYZE.
pub fn find_unstable(header: &Header, case: &JudgedCase) -> Found {
    each(header, case, |statement| {
        (statement.plans() == Plans::DifferByChance).then_some(
            "After a fresh ANALYZE they are alike, so the ratio may be that of two sets of statistics, and not of the sides. \
             Leave out --no-settle, or raise default_statistics_target.",
        )
    })
}

fn each(header: &Header, case: &JudgedCase, remark: fn(&Statement) -> Option<&'static str>) -> Found {
    let on_side = |side: usize| {
        case.statements(side).into_iter().filter_map(move |statement| {
            let [baseline, other] = statement.records.map(|record| &record.plan.0);
            let first =
                (0..).find(|line| baseline.get(*line) != other.get(*line) || *line > baseline.len())?;
            let [from, to] =
                [baseline, other].map(|plan| plan.get(first).map_or("nothing", |line| line.trim()));
            let message = format!(
                "The plans of {} differ: {} has {from} where {} has {to}. {}",
                statement.place,
                names(header, &[0]),
                names(header, &[side]),
                remark(&statement)?
            );
            Some((vec![0, side], message))
        })
    };
    // The other sides of a search would only repeat it.
    (1..if header.experiment.inquiry.is_some() { 2 } else { header.sides.len() }).flat_map(on_side).collect()
}
