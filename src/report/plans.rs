//! Two plans side by side, with the lines that differ marked.

use super::table::{Column, Table};
use crate::analysis::{Analysis, ComparedStatement, JudgedCase, Plans, Results};
use crate::store::Shape;
use crate::words;
use similar::{Algorithm, DiffTag, capture_diff_slices};

const MARK: &str = "≠";
/// In brief, a longer plan keeps only the lines around its marks.
const MOST_LINES: usize = 16;

pub struct Shown {
    /// "q.sql:3: SELECT ...".
    pub title: String,
    pub differs: bool,
    /// What became of comparing its rows.
    pub results: &'static str,
    pub table: Table,
}

/// Every statement on every side beside the baseline, but for those that would show nothing new.
pub fn all(analysis: &Analysis, case: &JudgedCase) -> Vec<Shown> {
    let (count, mut all) = (analysis.run.header.sides.len(), Vec::<Shown>::new());
    for side in usize::from(count > 1)..count {
        for shown in case.statements(side).iter().map(|statement| show(analysis, statement, side, false)) {
            let repeats =
                |old: &Shown| !old.differs && (&old.title, old.results) == (&shown.title, shown.results);
            if shown.differs || !all.iter().any(repeats) {
                all.push(shown);
            }
        }
    }
    all
}

/// In brief. A plan that is the same on both sides is shown once.
pub fn of_side(analysis: &Analysis, case: &JudgedCase, side: usize) -> Vec<Shown> {
    let brief = |statement: &ComparedStatement| {
        let mut shown = show(analysis, statement, side, statement.plans() != Plans::Same);
        if !shown.differs && side > 0 {
            shown.table.columns.truncate(1);
            shown.table.columns.iter_mut().for_each(|column| column.title = "the plan on both".to_owned());
        }
        shown
    };
    case.statements(side).iter().map(brief).collect()
}

/// Those that differ, in brief, unless an earlier case has shown the very same.
pub fn new_in(analysis: &Analysis, position: usize) -> Vec<Shown> {
    let case = &analysis.cases[position];
    let is_new = |statement: &ComparedStatement, side: usize| {
        let mut earlier = analysis.cases[..position].iter().flat_map(|earlier| earlier.plan_changes(side));
        !earlier.any(|old| {
            old.place == statement.place
                && old.records.map(|it| &it.plan) == statement.records.map(|it| &it.plan)
        })
    };
    let sides =
        1..if analysis.run.header.experiment.inquiry.is_some() { 2 } else { analysis.run.header.sides.len() };
    let changes =
        sides.flat_map(|side| case.plan_changes(side).into_iter().map(move |statement| (statement, side)));
    changes
        .filter(|(statement, side)| is_new(statement, *side))
        .map(|(statement, side)| show(analysis, &statement, side, true))
        .collect()
}

/// The baseline's plan and a side's. For the baseline itself, it is shown once.
pub fn side_by_side(
    analysis: &Analysis,
    [baseline, other]: [&Shape; 2],
    side: usize,
    in_brief: bool,
) -> Table {
    let mut rows = align(&baseline.0, &other.0);
    if in_brief && rows.len() > MOST_LINES {
        let is_near_a_mark = |index: usize| {
            rows[index.saturating_sub(1)..rows.len().min(index + 2)].iter().any(|row| row[1] == MARK)
        };
        let mut kept = Vec::from_iter(
            (0..rows.len()).map(|index| if is_near_a_mark(index) { rows[index] } else { ["...", "", "..."] }),
        );
        kept.dedup_by(|a, b| a == b && a[0] == "...");
        rows = kept
            .iter()
            .take(MOST_LINES)
            .copied()
            .chain((kept.len() > MOST_LINES).then_some(["...", "", "..."]))
            .collect();
    }
    let sides = &analysis.run.header.experiment.sides;
    let titles = [sides[0].name.as_str(), "", &sides[side].name];
    let column =
        |index: usize| Column::new(titles[index], rows.iter().map(|row| row[index].to_owned())).left();
    Table::of((0..if side == 0 { 1 } else { 3 }).map(column))
}

fn show(analysis: &Analysis, statement: &ComparedStatement, side: usize, in_brief: bool) -> Shown {
    Shown {
        title: format!(
            "{}: {}",
            words::printable(&statement.place),
            console::truncate_str(&words::printable(&statement.text), 70, "...")
        ),
        differs: statement.plans() != Plans::Same,
        results: match statement.results() {
            _ if side == 0 => "",
            Results::Same => "same rows",
            Results::NotCompared => "rows not compared",
            Results::Differ(_) | Results::MayDiffer => "other rows",
            Results::Tied => "other rows among ties",
        },
        table: side_by_side(analysis, statement.records.map(|record| &record.plan), side, in_brief),
    }
}

/// Depth is left out of it, so that one new node does not mark all those below it.
fn align<'a>(left: &'a [String], right: &'a [String]) -> Vec<[&'a str; 3]> {
    let [bare_left, bare_right] =
        [left, right].map(|plan| Vec::from_iter(plan.iter().map(|line| line.trim_start())));
    let mut rows = Vec::new();
    for change in capture_diff_slices(Algorithm::Myers, &bare_left, &bare_right) {
        let (tag, old, new) = change.as_tag_tuple();
        let line = |lines: &'a [String], index: usize| lines.get(index).map_or("", String::as_str);
        let mark = if tag == DiffTag::Equal { "" } else { MARK };
        rows.extend(
            (0..old.len().max(new.len()))
                .map(|index| [line(&left[old.clone()], index), mark, line(&right[new.clone()], index)]),
        );
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_that_differ_are_marked() {
        let left = ["Limit", "  Index Scan on a", "  Seq Scan on b"].map(String::from);
        let right = ["Limit", "  Sort", "    Seq Scan on a", "    Seq Scan on b"].map(String::from);
        let expected = [
            ["Limit", "", "Limit"],
            ["  Index Scan on a", MARK, "  Sort"],
            ["", MARK, "    Seq Scan on a"],
            ["  Seq Scan on b", "", "    Seq Scan on b"],
        ];
        assert_eq!(align(&left, &right), expected);
    }
}
