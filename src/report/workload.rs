//! The report on a captured workload: its total time, what each query adds to that, and what was only planned.

use super::figures::{self, NO_FIGURE};
use super::json_parts::params;
use super::plans;
use super::section::Section;
use super::table::{Cell, Column, Table};
use crate::analysis::{Analysis, Lot, PlannedQuery, WorkloadPart, WorkloadTotal};
use crate::words::{self, quoted};
use serde_json::{Value, json};

fn name(analysis: &Analysis, side: usize) -> String {
    quoted(&analysis.run.header.experiment.sides[side].name)
}

fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.1 => "under 0.1 %".to_owned(),
        percent if percent > 99.9 && percent < 100.0 - 1e-9 => "over 99.9 %".to_owned(),
        percent => format!("{} %", (percent * 10.0).round() / 10.0),
    }
}

/// " with work_mem=4MB", in a sweep.
fn point(analysis: &Analysis, total: &WorkloadTotal) -> String {
    let params = Vec::from_iter(analysis.cases[total.case].params.iter().map(ToString::to_string));
    if params.is_empty() { String::new() } else { format!(" with {}", words::list(&params, "and")) }
}

/// One for each side. It comes first, and so also says what must not be missed beside it.
pub fn leads(analysis: &Analysis) -> Vec<String> {
    let lead = |total: &WorkloadTotal| {
        let (side, baseline) = (name(analysis, total.side), name(analysis, 0));
        let (ratio, is_a_factor) = (total.ratio, words::is_a_factor(total.ratio));
        let interval = total.interval.map(|it| match is_a_factor {
            true => figures::range(ratio, it),
            false => words::change_range(it.high.recip(), it.low.recip()),
        });
        let interval =
            interval.map_or("one round gives no interval".to_owned(), |it| format!("95 % interval: {it}"));
        let (size, way) = (words::change_size(ratio.recip()), if ratio < 1.0 { "more" } else { "less" });
        let outcome = match (total.interval.is_some_and(|it| !it.contains(1.0)), is_a_factor) {
            (true, true) => format!("{} on {side} as on {baseline}", words::speed_predicate(ratio)),
            (true, false) => format!("takes {size} {way} time on {side} than on {baseline}"),
            (false, _) => {
                let size = if is_a_factor { words::speed_difference(ratio) } else { format!("{size} {way}") };
                format!("shows no sure change in time from {baseline} to {side}, at {size}")
            }
        };
        let subject = match total.coverage {
            ..0.999 => format!(
                "The part of the workload that was measured, {} of its calls,",
                percent(total.coverage)
            ),
            _ => "The workload".to_owned(),
        };
        let timed_out =
            total.lost.iter().filter(|it| analysis.cases[**it].record.dropouts.iter().any(|it| !it.failed));
        let troubles = [
            (analysis.count_of(Lot::Broken, total.side), ["is broken", "are broken"]),
            (analysis.count_of(Lot::OtherRows, total.side), ["returns other rows", "return other rows"]),
            (timed_out.count(), ["timed out and is not counted", "timed out and are not counted"]),
        ];
        let troubles = troubles.iter().filter(|(count, _)| *count > 0);
        let troubles = Vec::from_iter(troubles.map(|(count, said)| {
            format!("{} {}", words::count(*count, "query"), said[usize::from(*count > 1)])
        }));
        let troubles = if troubles.is_empty() {
            String::new()
        } else {
            format!(", and {}", words::list(&troubles, "and"))
        };
        format!("{subject} {outcome}{} ({interval}){troubles}.", point(analysis, total))
    };
    analysis.workload_totals().iter().map(lead).collect()
}

pub fn about_the_planned(analysis: &Analysis) -> Option<String> {
    let planned = analysis.planned_only();
    let share = planned.iter().filter_map(|it| it.share_of_calls).reduce(|a, b| a + b);
    let broken = (1..analysis.run.header.sides.len()).filter_map(|side| {
        let names =
            Vec::from_iter(planned.iter().filter(|it| it.breaks_on(side)).map(|it| it.source.name.as_str()));
        let verb = if names.len() == 1 { "is" } else { "are" };
        (!names.is_empty())
            .then(|| format!(" {} {verb} broken on {}.", words::list(&names, "and"), name(analysis, side)))
    });
    (!planned.is_empty()).then(|| {
        format!(
            "{}{} could not be run, and {} only planned.{}",
            words::count(planned.len(), "query"),
            share.map(|share| format!(" with {} of the calls", percent(share))).unwrap_or_default(),
            if planned.len() == 1 { "was" } else { "were" },
            String::from_iter(broken)
        )
    })
}

pub fn ranking(analysis: &Analysis) -> Option<Section> {
    const MOST_SHOWN: usize = 20;
    let totals = analysis.workload_totals();
    let table = |total: &WorkloadTotal| {
        let shown = &total.parts[..total.parts.len().min(MOST_SHOWN)];
        let column =
            |title: &str, cell: &dyn Fn(&WorkloadPart) -> String| Column::new(title, shown.iter().map(cell));
        let comparison = |part: &WorkloadPart| analysis.cases[part.case].comparison(total.side);
        let verdict = |part: &WorkloadPart| figures::verdict(comparison(part).map(|it| it.verdict));
        let query =
            |part: &WorkloadPart| Cell::naming(part.case, &analysis.cases[part.case].case.workload.name);
        let table = Table::of([
            Column::new("query", shown.iter().map(query)).left(),
            column("of the calls", &|part| percent(part.share_of_calls)),
            column(&format!("of the time on {}", name(analysis, 0)), &|part| percent(part.share_of_time)),
            column("its speed", &|part| {
                comparison(part).and_then(figures::change).unwrap_or(NO_FIGURE.into())
            }),
            column("the total time", &|part| format!("{} %", words::change(1.0 + part.added))),
            Column::new("verdict", shown.iter().map(verdict)).left(),
        ]);
        let caption = format!("On {}{}", name(analysis, total.side), point(analysis, total));
        (if totals.len() > 1 { caption } else { String::new() }, table)
    };
    (!totals.is_empty()).then(|| Section {
        title: "What changes the total most".to_owned(),
        about: "Each query's mean time, weighted by its calls.".to_owned(),
        tables: totals.iter().map(table).collect(),
    })
}

pub fn planned_only(analysis: &Analysis) -> Option<Section> {
    let (mut planned, sides) = (analysis.planned_only(), 1..analysis.run.header.sides.len());
    planned.sort_by_key(|it| !sides.clone().any(|side| it.breaks_on(side)));
    let account = |it: &PlannedQuery| {
        let (plans, mut tables) = (&it.record.plans, Vec::new());
        let mut caption =
            format!("{}: {}.", it.source.name, it.record.obstacle.as_deref().unwrap_or_default());
        for side in sides.clone() {
            let side_name = name(analysis, side);
            caption += &match (plans.first(), plans.get(side)) {
                (Some(Ok(_)), Some(Err(cause))) => format!(" It is broken on {side_name}: {cause}."),
                (Some(Err(_)), Some(Ok(_))) => format!(" It can be planned on {side_name}."),
                (Some(Ok(a)), Some(Ok(b))) if a.0.is_empty() || b.0.is_empty() => {
                    format!(" It is valid on {side_name}.")
                }
                (Some(Ok(a)), Some(Ok(b))) if a == b => {
                    format!(" Its generic plan is the same on {side_name}.")
                }
                (Some(Ok(a)), Some(Ok(b))) => {
                    tables.push(plans::of_shapes(analysis, [a, b], side));
                    format!(" Its generic plan differs on {side_name}.")
                }
                _ => String::new(),
            };
        }
        tables.extend(tables.is_empty().then(Table::default));
        let captions = [words::printable(&caption)].into_iter().chain(std::iter::repeat(String::new()));
        Vec::from_iter(captions.zip(tables))
    };
    let advice = [
        (true, "To measure one that can be planned, save values that work as a CSV file beside it."),
        (
            false,
            "One that cannot be planned needs its SQL mended, or what it lacks from --restore or --setup.",
        ),
    ];
    let applies =
        |has_a_plan| planned.iter().any(|it| it.record.plans.iter().any(Result::is_ok) == has_a_plan);
    let advice =
        Vec::from_iter(advice.into_iter().filter_map(|(has_a_plan, it)| applies(has_a_plan).then_some(it)));
    (!planned.is_empty()).then(|| Section {
        title: "Planned only".to_owned(),
        about: advice.join(" "),
        tables: planned.iter().flat_map(account).collect(),
    })
}

pub fn json(analysis: &Analysis) -> Vec<(&'static str, Value)> {
    let (header, totals) = (&analysis.run.header, analysis.workload_totals());
    let side_name = |side: usize| &header.experiment.sides[side].name;
    let part = |part: &WorkloadPart| {
        let workload = &analysis.cases[part.case].case.workload.name;
        json!({ "workload": workload, "share_of_calls": part.share_of_calls, "share_of_time": part.share_of_time, "added": part.added })
    };
    let total = |total: &WorkloadTotal| {
        json!({
            "baseline": side_name(0), "side": side_name(total.side), "params": params(&analysis.cases[total.case].params),
            "ratio": total.ratio, "low": total.interval.map(|it| it.low), "high": total.interval.map(|it| it.high),
            "verdict": total.verdict.name(), "share_of_calls": total.coverage, "queries": Value::from_iter(total.parts.iter().map(part)),
        })
    };
    let planned = |it: &PlannedQuery| {
        let plans = it.record.plans.iter().enumerate().map(|(side, plan)| {
            json!({ "side": side_name(side), "plan": plan.as_ref().ok(), "error": plan.as_ref().err(), "broken": it.breaks_on(side) })
        });
        json!({ "workload": it.source.name, "share_of_calls": it.share_of_calls, "reason": it.record.obstacle, "sides": Value::from_iter(plans) })
    };
    match header.replays.is_empty() {
        true => Vec::new(),
        false => vec![
            ("total", totals.iter().map(total).collect()),
            ("planned_only", analysis.planned_only().iter().map(planned).collect()),
        ],
    }
}
