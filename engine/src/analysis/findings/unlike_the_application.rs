//! The workload did not do the work that the application does: row security did not apply, or it found no rows.

use super::sides::{Found, all_sides, group_by, names};
use crate::analysis::case::JudgedCase;
use crate::store::{Header, StatementRecord};
use crate::words;

const MOST_NAMED: usize = 5;

pub fn find_bypass(header: &Header, case: &JudgedCase) -> Found {
    let describe = |(tables, sides): (&std::collections::BTreeSet<String>, Vec<usize>)| {
        let mut named = Vec::from_iter(tables.iter().take(MOST_NAMED).map(|name| words::printable(name)));
        named.extend((tables.len() > MOST_NAMED).then(|| format!("{} more", tables.len() - MOST_NAMED)));
        let cure = match sides.iter().all(|side| header.sides[*side].existing.is_some()) {
            true => "Connect as the application's role, and name it with --role too",
            false => "Pass --role NAME with the application's role",
        };
        let message = format!(
            "On {}, the row security of {} did not apply, so the plans and rows are not those of a role under its \
             policies. {cure}. Unless it is a superuser, whatever it sees is then taken for right.",
            names(header, &sides),
            words::list(&named, "and")
        );
        (sides, message)
    };
    group_by(header, |side| case.bypassed(side)).into_iter().map(describe).collect()
}

pub fn find_no_rows(header: &Header, case: &JudgedCase) -> Found {
    let Some(baseline) = case.record.examinations.first() else { return Vec::new() };
    let describe = |record: &StatementRecord| {
        let on = |side: usize| record.among(&case.record.examinations.get(side)?.statements);
        let sides =
            Vec::from_iter(all_sides(header).filter(|side| on(*side).is_some_and(|it| it.rows == Some(0))));
        let draws = on(*sides.first()?)?.draws;
        let message = format!(
            "{} {} on {}{}, so its speed and result say little. Give it parameters that match the data. Under row \
             security, check --role and the settings that the policies read.",
            case.command_labels().get(record.command)?.0,
            if record.plan.changes_or_locks_rows() { "touches no row" } else { "finds no rows" },
            names(header, &sides),
            if draws > 1 { format!(" for any of {draws} draws") } else { String::new() },
        );
        Some((sides, message))
    };
    baseline.statements.iter().filter_map(describe).collect()
}
