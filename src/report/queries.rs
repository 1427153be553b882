//! The report on queries: what broke, what returns other rows and what got slower come first.

use super::figures::{self, NO_FIGURE};
use super::section::Section;
use super::table::{Cell, Column, Table};
use super::{doubts, other_rows, plans, sentence, undecided, why, workload};
use crate::analysis::{Analysis, Code, Doubt, Lot, Results, SortedQuery};
use crate::store::Totals;
use crate::words;
use serde_json::{Map, Value};

/// A lot, its key in JSON, and its heading.
type LotWording = (Lot, &'static str, &'static str);

const LOTS: [LotWording; 10] = [
    (Lot::Broken, "broken", "Broken"),
    (Lot::OtherRows, "other_rows", "Other rows"),
    (Lot::Slower, "slower", "Slower"),
    (Lot::Doubted(Doubt::MaybeOtherRows), "maybe_other_rows", "Other rows, maybe rightly"),
    (Lot::Doubted(Doubt::BypassesRowSecurity), "bypasses_row_security", ""),
    (Lot::Doubted(Doubt::NoRows), "no_rows", "No rows"),
    (Lot::Doubted(Doubt::NotCompared), "not_compared", ""),
    (Lot::Faster, "faster", "Rewritten, and faster"),
    (Lot::Undecided, "undecided", ""),
    (Lot::Same, "same", ""),
];

fn is_rewritten(it: &SortedQuery) -> bool {
    it.case.statements(it.side).iter().any(|statement| statement.is_rewritten())
}

pub fn sections(analysis: &Analysis) -> Vec<Section> {
    let mut all = analysis.queries();
    all.retain(|it| it.side == 0 || analysis.run.header.rivals_told().contains(&it.side));
    let section = |(lot, _, title): LotWording| {
        // Whoever rewrote a query wants to see why it is faster.
        let is_told = |it: &&SortedQuery| it.lot == lot && (lot != Lot::Faster || is_rewritten(it));
        let tables = Vec::from_iter(all.iter().filter(is_told).flat_map(|it| account(analysis, it)));
        (!title.is_empty() && !tables.is_empty()).then(|| Section {
            title: title.to_owned(),
            about: String::new(),
            tables,
        })
    };
    let overview = (!all.is_empty()).then(|| Section {
        title: "All queries".to_owned(),
        about: about(analysis, &all),
        tables: vec![(String::new(), overview(analysis, &all))],
    });
    let lots = workload::ranking(analysis).into_iter().chain(LOTS.into_iter().filter_map(section));
    lots.chain(overview).chain(workload::planned_only(analysis)).collect()
}

/// What became of it in words, and then its plans.
fn account(
    analysis: &Analysis,
    SortedQuery { case, position, side, lot, .. }: &SortedQuery,
) -> Vec<(String, Table)> {
    let of_rows = analysis.findings.iter().filter(|finding| {
        finding.code == Code::ResultsDiffer && finding.case == Some(*position) && finding.sides.contains(side)
    });
    let verdicts = sentence::verdicts(analysis, *position);
    let verdict = verdicts.get(side.saturating_sub(1)).or(verdicts.first()).cloned();
    let reasons = if *lot == Lot::Broken { Vec::new() } else { why::of(analysis, case, *side) };
    let sentences =
        Vec::from_iter(of_rows.map(|finding| finding.message.clone()).chain(verdict).chain(reasons));
    let plans = plans::of_side(analysis, case, *side).into_iter().flat_map(|plan| [plan.sql, plan.table]);
    let tables =
        other_rows::of(analysis, case, *side).into_iter().chain(plans.map(|table| (String::new(), table)));
    let (name, text) = (format!("{}:", case.title), sentences.join(" "));
    [(if text.starts_with(&name) { text } else { format!("{name} {text}") }, Table::default())]
        .into_iter()
        .chain(tables)
        .collect()
}

fn about(analysis: &Analysis, all: &[SortedQuery]) -> String {
    let records =
        || analysis.cases.iter().filter(|case| case.case.workload.is_a_query()).map(|case| case.record);
    let time = std::time::Duration::from_secs_f64(records().map(|record| record.seconds).sum());
    let flag =
        all.iter().find(|it| it.lot == Lot::Undecided).map(|it| undecided::flag_for_more(analysis, it.case));
    format!(
        "The mean time of one run, in a transaction that is rolled back{}. Up to {} in {}.{}",
        if all.iter().any(|it| it.case.case.workload.commits_queries()) {
            " unless it is marked as committed"
        } else {
            ""
        },
        words::count(records().map(|record| record.rounds.len()).max().unwrap_or(0), "round"),
        words::span(time),
        flag.map(|flag| format!(" More time ({flag}) would go to the undecided ones.")).unwrap_or_default()
    )
}

fn overview(analysis: &Analysis, all: &[SortedQuery]) -> Table {
    let sides = &analysis.run.header.experiment.sides[..analysis.run.header.rivals_told().end];
    let column = |title: &str, cell: &dyn Fn(&SortedQuery) -> Option<String>| {
        Column::new(title, all.iter().map(|it| cell(it).unwrap_or_default()))
    };
    let time = |it: &SortedQuery, side: usize| {
        let speed =
            it.case.record.value(side, Totals::speed).filter(|speed| *speed > 0.0 && it.lot != Lot::Broken);
        Some(speed.map_or(NO_FIGURE.into(), |speed| figures::speed(it.case, speed)))
    };
    let verdict = |it: &SortedQuery| {
        let verdict = it.case.comparison(it.side).map(|comparison| comparison.verdict);
        let text =
            if it.lot == Lot::Broken { "broken" } else { verdict.map_or("", |verdict| verdict.name()) };
        Cell { verdict, ..text.to_owned().into() }
    };
    let remarks = |it: &SortedQuery| {
        let replay = analysis.run.header.replays.get(&it.case.case.workload.scripts[0].name);
        let remarks = [
            (it.lot == Lot::OtherRows, "other rows"),
            (
                it.case.has_results(it.side, |results| matches!(results, Results::Tied)),
                "other rows among ties",
            ),
            (it.case.record.plan.as_ref().is_some_and(|plan| plan.warm_up_cut_short), "not warmed up"),
            (it.is_uncompared(), "rows not compared"),
            (
                it.case
                    .comparison(it.side)
                    .is_some_and(|own| undecided::may_be_chance(analysis, it.position, own)),
                "may be chance",
            ),
            (!it.case.plan_changes(it.side).is_empty(), "other plan"),
            (it.case.record.plan.as_ref().is_some_and(|plan| plan.writes), "writes"),
            (it.case.case.workload.commits_queries(), "committed"),
            (replay.is_some_and(|it| !it.new_keys.is_empty()), "new keys"),
            (replay.is_some_and(|it| !it.stand_ins.is_empty()), "stand-in values"),
        ];
        let statements = it.case.statements(it.side);
        let rewritten =
            statements.iter().find(|statement| statement.is_rewritten()).map(|statement| {
                match (statement.results(), statement.records[0].paired_results(statement.records[1]).count())
                {
                    (Results::Same, sets @ 2..) => format!("rewritten, same rows for {sets} sets of values"),
                    (Results::Same, _) => "rewritten, same rows".to_owned(),
                    _ => "rewritten".to_owned(),
                }
            });
        let remarks = rewritten
            .as_deref()
            .into_iter()
            .chain(remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)));
        Some(
            Vec::from_iter(it.doubts.iter().map(|doubt| doubts::wording(*doubt).remark).chain(remarks))
                .join(", "),
        )
    };
    Table::of([
        Column::new("query", all.iter().map(|it| Cell::naming(it.position, &it.case.title))).left(),
        column("side", &|it| (sides.len() > 2).then(|| sides[it.side].name.clone())).left(),
        column(&sides[0].name, &|it| time(it, 0)),
        column(if let [_, only] = sides { &only.name } else { "on the side" }, &|it| {
            time(it, it.side).filter(|_| it.side > 0)
        }),
        column("change in speed", &|it| figures::change(it.case.comparison(it.side)?)),
        column("95 % interval", &|it| figures::interval(it.case.comparison(it.side)?)),
        Column::new("verdict", all.iter().map(verdict)).left(),
        column("", &remarks).left(),
    ])
}

pub fn json(analysis: &Analysis) -> Option<(&'static str, Value)> {
    let (all, sides) = (analysis.queries(), &analysis.run.header.experiment.sides);
    let entry = |it: &SortedQuery| serde_json::json!({ "workload": it.case.case.workload.name, "params": super::json_parts::params(&it.case.params), "side": sides[it.side].name });
    let lots = LOTS
        .map(|(lot, key, ..)| (key.to_owned(), all.iter().filter(|it| it.lot == lot).map(entry).collect()));
    (!all.is_empty()).then(|| ("queries", Map::from_iter(lots).into()))
}
