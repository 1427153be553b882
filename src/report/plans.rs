//! A statement, and two plans of it side by side, with the nodes that differ marked.

use super::culprit::millis;
use super::table::{Cell, Column, Table};
use crate::analysis::culprit::Culprit;
use crate::analysis::{Analysis, ComparedStatement, JudgedCase, Plans, Results, Verdict};
use crate::store::{Execution, PlanNode, ReplayRecord, Shape};
use crate::words;
use similar::{Algorithm, DiffTag, capture_diff_slices};

const MARK: &str = "≠";
/// In brief, a larger plan keeps only the nodes around its marks. The page has them all.
const MOST_NODES: usize = 60;
const MOST_STATEMENTS: usize = 3;
const WIDTH: usize = 56;
/// However deep a node lies.
const NARROWEST: usize = 32;

pub struct Shown {
    /// "q.sql:3".
    pub place: String,
    pub differs: bool,
    /// What became of comparing its rows.
    pub results: &'static str,
    /// Whole. It has a column for each side if one has a rewrite.
    pub sql: Table,
    pub table: Table,
}

/// Every statement on every side beside the baseline, but for those that would show nothing new.
pub fn all(analysis: &Analysis, case: &JudgedCase) -> Vec<Shown> {
    let (count, mut all) = (analysis.run.header.sides.len(), Vec::<Shown>::new());
    for side in usize::from(count > 1)..count {
        for statement in case.statements(side) {
            let shown = show(analysis, &statement, side, false);
            let repeats =
                |old: &Shown| !old.differs && (&old.place, old.results) == (&shown.place, shown.results);
            if shown.differs || statement.culprit().is_some() || !all.iter().any(repeats) {
                all.push(shown);
            }
        }
    }
    all
}

/// In brief. Of a long transaction, only the statements that stand out, or else the one that changed most.
pub fn of_side(analysis: &Analysis, case: &JudgedCase, side: usize) -> Vec<Shown> {
    let all = case.statements(side);
    let stands_out = |it: &&ComparedStatement| {
        all.len() <= MOST_STATEMENTS
            || it.plans() != Plans::Same
            || it.is_rewritten()
            || it.records[1].rows == Some(0)
            || matches!(it.results(), Results::Differ(_) | Results::MayDiffer)
    };
    let mut shown = Vec::from_iter(all.iter().filter(stands_out));
    if shown.is_empty() {
        shown.extend(all.iter().max_by(|a, b| a.change_in_ms().abs().total_cmp(&b.change_in_ms().abs())));
    }
    shown.into_iter().map(|statement| show(analysis, statement, side, true)).collect()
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
    let changes = (analysis.run.header.rivals_told())
        .flat_map(|side| case.plan_changes(side).into_iter().map(move |statement| (statement, side)));
    changes
        .filter(|(statement, side)| is_new(statement, *side))
        .map(|(statement, side)| show(analysis, &statement, side, true))
        .collect()
}

pub fn of_shapes(analysis: &Analysis, shapes: [&Shape; 2], side: usize) -> Table {
    side_by_side(analysis, shapes.map(Execution::of_shape).each_ref(), None, side, true)
}

/// Each side's generic plan beside the baseline's.
pub fn of_the_planned(analysis: &Analysis, record: &ReplayRecord) -> Vec<Table> {
    let (plans, none) = (&record.plans, Shape::default());
    let table = |side: usize| {
        let pair = [0, side].map(|side| Execution::of_shape(plans[side].as_ref().unwrap_or(&none)));
        side_by_side(analysis, pair.each_ref(), None, side, false)
    };
    (usize::from(plans.len() > 1)..plans.len()).map(table).collect()
}

/// The baseline's plan and a side's. For the baseline itself, it is shown once. `culprit` is a plan and a node in it.
fn side_by_side(
    analysis: &Analysis,
    plans: [&Execution; 2],
    culprit: Option<(usize, usize)>,
    side: usize,
    in_brief: bool,
) -> Table {
    let rows = align(plans);
    let is_culprit = |plan: usize, node: Option<usize>| {
        culprit.is_some_and(|it| Some(it) == node.map(|node| (plan, node)))
    };
    let stands_out = |(nodes, differs): &([Option<usize>; 2], bool)| {
        *differs || (0..2).any(|plan| is_culprit(plan, nodes[plan]))
    };
    let is_shown = |index: usize| {
        !in_brief
            || rows.len() <= MOST_NODES
            || rows[index.saturating_sub(1)..rows.len().min(index + 2)].iter().any(stands_out)
    };
    let mut columns: [Vec<Cell>; 3] = Default::default();
    for (index, (nodes, differs)) in
        rows.iter().enumerate().filter(|(index, _)| *index == 0 || is_shown(*index) || is_shown(index - 1))
    {
        let cells = |plan: usize| match nodes[plan] {
            Some(node) if is_shown(index) => lines(&plans[plan].nodes[node], is_culprit(plan, Some(node))),
            _ => Vec::from_iter((!is_shown(index)).then(|| "...".to_owned().into())),
        };
        let parts = [cells(0), Vec::from_iter(differs.then(|| MARK.to_owned().into())), cells(1)];
        let height = columns[0].len() + parts.iter().map(Vec::len).max().unwrap_or(0);
        for (column, part) in columns.iter_mut().zip(parts) {
            column.extend(part);
            column.resize(height, Cell::default());
        }
    }
    let sides = &analysis.run.header.experiment.sides;
    let titles = [sides[0].name.as_str(), "", &sides[side].name];
    let columns = titles.into_iter().zip(columns).map(|(title, cells)| Column::new(title, cells).left());
    Table::listing(columns.take(if side == 0 { 1 } else { 3 }))
}

fn lines(node: &PlanNode, is_culprit: bool) -> Vec<Cell> {
    let indent = "  ".repeat(node.depth);
    let rows = match (node.rows, node.estimated_rows.map(words::whole)) {
        _ if node.loops == Some(0.0) => Some("never run".to_owned()),
        (Some(rows), Some(estimate)) => Some(format!("rows {} (estimated {estimate})", words::whole(rows))),
        (_, estimate) => estimate.map(|estimate| format!("rows estimated {estimate}")),
    };
    let counts = [
        (node.loops.filter(|loops| *loops > 1.0).unwrap_or(0.0), "loops"),
        (node.removed_rows, "removed"),
        (node.buffers as f64, "buffers"),
        (node.temp_buffers as f64, "temporary buffers"),
    ];
    let counts = counts
        .into_iter()
        .filter(|(count, _)| *count > 0.0)
        .map(|(count, noun)| format!("{} {noun}", words::whole(count)));
    let figures =
        Vec::from_iter(rows.into_iter().chain(node.ms.filter(|ms| *ms > 0.0).map(millis)).chain(counts))
            .join(", ");
    let width = WIDTH.saturating_sub(indent.len()).max(NARROWEST);
    let details = node.conditions.iter().chain([&figures]).filter(|text| !text.is_empty());
    let details = details.flat_map(|text| textwrap::wrap(text, width)).map(|line| Cell {
        text: format!("{indent}│ {line}"),
        is_dim: true,
        ..Cell::default()
    });
    let title = Cell {
        text: format!("{indent}{}{}", node.title, if is_culprit { "  ◀ the extra work" } else { "" }),
        verdict: is_culprit.then_some(Verdict::Slower),
        ..Cell::default()
    };
    [title].into_iter().chain(details).collect()
}

fn show(analysis: &Analysis, statement: &ComparedStatement, side: usize, in_brief: bool) -> Shown {
    let culprit = statement.culprit().and_then(|(plan, culprit)| match culprit {
        Culprit::Node { own, .. } => Some((plan, own)),
        _ => None,
    });
    let (sides, is_rewritten) = (&analysis.run.header.experiment.sides, statement.is_rewritten());
    let mut texts = statement.sql.each_ref().map(|sql| {
        let options =
            textwrap::Options::new(if is_rewritten { WIDTH } else { 2 * WIDTH }).subsequent_indent("  ");
        let wrapped = |line| textwrap::wrap(line, &options).into_iter().map(String::from);
        let plain = sql.trim().replace('\t', "    ");
        Vec::from_iter(plain.lines().flat_map(wrapped))
    });
    let height = texts[0].len().max(texts[1].len());
    texts.iter_mut().for_each(|lines| lines.resize(height, String::new()));
    let title = |side: usize| {
        if is_rewritten {
            format!("{} on {}", statement.place, sides[side].name)
        } else {
            statement.place.clone()
        }
    };
    let sql = [0, side].into_iter().zip(texts).map(|(side, lines)| Column::new(&title(side), lines).left());
    Shown {
        place: words::printable(&statement.place),
        differs: statement.plans() != Plans::Same,
        results: match statement.results() {
            _ if side == 0 => "",
            Results::Same => "same rows",
            Results::NotCompared => "rows not compared",
            Results::Differ(_) | Results::MayDiffer => "other rows",
            Results::Tied => "other rows among ties",
        },
        sql: Table::listing(sql.take(1 + usize::from(is_rewritten))),
        table: side_by_side(
            analysis,
            statement.executions().each_ref().map(|it| &**it),
            culprit,
            side,
            in_brief,
        ),
    }
}

/// The nodes in each row, and whether they differ. Depth is left out of it, so that one new node does not mark all those below it.
fn align(plans: [&Execution; 2]) -> Vec<([Option<usize>; 2], bool)> {
    let [left, right] = plans.map(|plan| Vec::from_iter(plan.nodes.iter().map(|node| node.title.as_str())));
    let mut rows = Vec::new();
    for change in capture_diff_slices(Algorithm::Myers, &left, &right) {
        let (tag, old, new) = change.as_tag_tuple();
        let row = |index| ([old.clone().nth(index), new.clone().nth(index)], tag != DiffTag::Equal);
        rows.extend((0..old.len().max(new.len())).map(row));
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_that_differ_are_marked() {
        let plan =
            |lines: &[&str]| Execution::of_shape(&Shape(lines.iter().map(|line| line.to_string()).collect()));
        let left = plan(&["Limit", "  Index Scan on a", "  Seq Scan on b"]);
        let right = plan(&["Limit", "  Sort", "    Seq Scan on a", "    Seq Scan on b"]);
        let expected = [
            ([Some(0), Some(0)], false),
            ([Some(1), Some(1)], true),
            ([None, Some(2)], true),
            ([Some(2), Some(3)], false),
        ];
        assert_eq!(align([&left, &right]), expected);
    }
}
