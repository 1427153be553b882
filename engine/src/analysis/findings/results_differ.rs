//! A statement that only reads returns other rows on a side than on the baseline.

use super::sides::{Found, names};
use crate::analysis::case::JudgedCase;
use crate::analysis::{ComparedStatement, Results};
use crate::experiment::Access;
use crate::store::{Checksum, Header};
use crate::words;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    each(header, case, |statement, side| {
        let Results::Differ([a, b]) = statement.results() else { return None };
        let rows = |sum: Checksum| words::count(sum.rows as usize, "row");
        let what = match a.rows == b.rows {
            true if a.matches(&b) => format!(
                "its {} in another order on {} than on {}, which ties do not explain",
                rows(a),
                names(header, &[side]),
                names(header, &[0])
            ),
            true => format!(
                "other values on {} than on {}, in {}",
                names(header, &[side]),
                names(header, &[0]),
                rows(a)
            ),
            false => format!(
                "{} on {} and {} on {}",
                rows(a),
                names(header, &[0]),
                rows(b),
                names(header, &[side])
            ),
        };
        let cause = match statement.shares_data() || statement.has_equal_inputs() {
            true if statement.is_rewritten() => {
                "They have the same data, so the rewrite does not mean the same."
            }
            true => "They have the same data, so look at their settings, collations and the release notes.",
            false => "Look at their data, collations and the release notes.",
        };
        chance_in_the_data(header, case, statement, side).is_none().then(|| {
            format!(
                "{} returns {what}, and did so again. The sides may not be doing the same work. {cause}",
                statement.place
            )
        })
    })
}

/// Other rows that may be right on both sides.
pub fn find_excused(header: &Header, case: &JudgedCase) -> Found {
    each(header, case, |statement, side| {
        let excuse = match (statement.results(), chance_in_the_data(header, case, statement, side)) {
            (Results::Differ(_) | Results::MayDiffer, Some(excuse)) => excuse,
            (Results::Tied, _) => "They are the same once the ties in its order are broken.",
            (Results::MayDiffer, None)
                if statement.records[0].paired_results(statement.records[1]).all(|(a, b)| a.matches(&b)) =>
            {
                "Values of the type real differ a little. That is rounding only if they are sums."
            }
            (Results::MayDiffer, None) => {
                "The statement lets the server choose among rows or their order, in a way that could not be ruled out: \
                 inside a view, in a window with ties, or in a sum of floats. If its order is unique, this is a real difference."
            }
            _ => return None,
        };
        Some(format!(
            "{} returns other rows on {} than on {}, which may be right. {excuse}",
            statement.place,
            names(header, &[side]),
            names(header, &[0])
        ))
    })
}

/// Why the sides' data differs through no choice of the user's, if it does.
pub fn chance_in_the_data(
    header: &Header,
    case: &JudgedCase,
    statement: &ComparedStatement,
    side: usize,
) -> Option<&'static str> {
    let was_written = header.experiment.access == Access::WriteInPlace
        && case.record.plan.as_ref().is_some_and(|plan| plan.writes);
    if statement.shares_data() || statement.has_equal_inputs() {
        None
    } else if header.experiment.dump.is_some()
        && [0, side].iter().any(|side| header.sides[*side].existing.is_some())
    {
        Some("The existing server's data may have changed since the dump was made.")
    } else if was_written {
        Some("The rounds have changed their data unequally.")
    } else {
        header.experiment.has_random_setup(side).then_some(
            "The setup draws values or reads the clock, so each has its own data. Derive them from md5() or arithmetic instead.",
        )
    }
}

fn each(
    header: &Header,
    case: &JudgedCase,
    message: impl Fn(&ComparedStatement, usize) -> Option<String>,
) -> Found {
    let statements = (1..header.sides.len())
        .flat_map(|side| case.statements(side).into_iter().map(move |statement| (statement, side)));
    statements.filter_map(|(statement, side)| Some((vec![0, side], message(&statement, side)?))).collect()
}
