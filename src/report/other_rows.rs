//! The parameters for which two sides return other rows, and a few of those rows.

use super::table::{Column, Table};
use crate::analysis::{Analysis, ComparedStatement, JudgedCase, Results};
use crate::words::{self, quoted};

/// Each with its caption. There are none unless the run is still at hand, or was asked to keep them.
pub fn of(analysis: &Analysis, case: &JudgedCase, side: usize) -> Vec<(String, Table)> {
    let names = [0, side].map(|side| quoted(&analysis.run.header.experiment.sides[side].name));
    let shown = |statement: &ComparedStatement| {
        let is_in_doubt = matches!(statement.results(), Results::Differ(_) | Results::MayDiffer);
        let difference = statement.difference().filter(|_| is_in_doubt)?;
        let parameters =
            Vec::from_iter(difference.parameters.iter().map(|(name, value)| format!("{name} = {value}")));
        let with = if parameters.is_empty() {
            String::new()
        } else {
            format!(" with {}", words::list(&parameters, "and"))
        };
        let rows = names
            .iter()
            .zip(&difference.rows)
            .flat_map(|(name, rows)| rows.iter().map(move |row| (name, row)));
        let values = difference.columns.iter().enumerate().map(|(place, title)| {
            Column::new(title, rows.clone().map(|(_, row)| row.get(place).cloned().unwrap_or_default()))
                .left()
        });
        let table = Table::of(
            [Column::new("only on", rows.clone().map(|(name, _)| name.clone())).left()]
                .into_iter()
                .chain(values),
        );
        let ending =
            if table.is_empty() { "the results differ." } else { "these rows differ, among any others:" };
        (!table.is_empty() || !with.is_empty())
            .then(|| (format!("In {}{with}, {ending}", statement.place), table))
    };
    case.statements(side).iter().filter_map(shown).collect()
}
