//! The values of a swept setting against one another.

use super::json_parts::params;
use super::section::Section;
use super::table::{Cell, Column, Table};
use super::{figures, undecided};
use crate::analysis::{Analysis, Code, PointComparison, Verdict};
use crate::words::{self, quoted};
use serde_json::{Value, json};

/// The baseline's first.
fn values(analysis: &Analysis, comparison: &PointComparison) -> [String; 2] {
    comparison
        .cases
        .map(|case| words::printable(&analysis.cases[case].case.point.settings[&comparison.setting]))
}

/// "select-only, 4 clients": the case, without the setting that is compared.
fn rest_of_title(analysis: &Analysis, comparison: &PointComparison) -> String {
    let case = &analysis.cases[comparison.cases[0]];
    let others = case.params.iter().filter(|param| param.name != comparison.setting);
    case.case.workload.name.clone() + &String::from_iter(others.map(|param| format!(", {param}")))
}

/// The largest difference that was shown, or that there is none.
pub fn sentence(analysis: &Analysis) -> Option<String> {
    let (all, experiment) = (&analysis.points, &analysis.run.header.experiment);
    let names = Vec::from_iter(std::collections::BTreeSet::from_iter(all.iter().map(|it| &it.setting)));
    let names = words::list(&names, "and");
    let differing = all.iter().filter(|it| matches!(it.verdict, Verdict::Faster | Verdict::Slower));
    let is_brief = |it: &PointComparison| analysis.has_finding(Code::ShortHorizon, it.cases[1], it.side);
    Some(match differing.max_by(|a, b| a.ratio.ln().abs().total_cmp(&b.ratio.ln().abs())) {
        _ if all.is_empty() => return None,
        Some(largest) => {
            let ([baseline, value], setting) = (values(analysis, largest), &largest.setting);
            let doubt = largest.interval?.touches(experiment.method.margin);
            format!(
                "The sweep's largest difference is in {}: with {setting}={value}, {} {} (95 % interval: {}){}.",
                rest_of_title(analysis, largest),
                quoted(&experiment.sides[largest.side].name),
                words::speed_against(largest.ratio, &format!("with {baseline}")),
                figures::range(largest.ratio, largest.interval?),
                if doubt { ", which may still be within the margin" } else { "" },
            )
        }
        None if all.iter().all(|it| it.verdict == Verdict::Same && !is_brief(it)) => {
            format!(
                "The values of {names} that were compared are as fast to within {}.",
                words::share(experiment.method.margin)
            )
        }
        None => format!("It is undecided whether the values of {names} differ in speed."),
    })
}

pub fn section(analysis: &Analysis) -> Option<Section> {
    let rows = Vec::from_iter(analysis.points.chunk_by(|a, b| a.cases == b.cases));
    let of_side = |(side, named): (usize, &crate::experiment::Side)| {
        let cell = |row: &&[PointComparison]| {
            let Some(it) = row.iter().find(|it| it.side == side) else { return Cell::default() };
            figures::judged(it.ratio, it.interval, it.verdict)
        };
        Column::new(&named.name, rows.iter().map(cell))
    };
    let value = |row: &&[PointComparison]| format!("{}={}", row[0].setting, values(analysis, &row[0])[1]);
    let labels = [
        Column::new("case", rows.iter().map(|row| rest_of_title(analysis, &row[0]))).left(),
        Column::new("value", rows.iter().map(value)).left(),
        Column::new("against", rows.iter().map(|row| values(analysis, &row[0])[0].clone())).left(),
    ];
    let sides = analysis.run.header.experiment.sides.iter().enumerate().map(of_side);
    (!rows.is_empty()).then(|| Section {
        title: "The sweep".to_owned(),
        about: format!(
            "The change in speed from one value to another on the same side, with its 95 % interval.{}",
            undecided::about_chance_in_the_sweep(analysis).map(|it| format!(" {it}")).unwrap_or_default()
        ),
        tables: vec![(String::new(), Table::of(labels.into_iter().chain(sides)))],
    })
}

pub fn json(analysis: &Analysis) -> Value {
    let entry = |it: &PointComparison| {
        let [baseline, case] = it.cases.map(|position| &analysis.cases[position]);
        json!({
            "workload": case.case.workload.name,
            "side": analysis.run.header.experiment.sides[it.side].name,
            "setting": it.setting,
            "baseline_params": params(&baseline.params),
            "params": params(&case.params),
            "ratio": it.ratio,
            "low": it.interval.map(|interval| interval.low),
            "high": it.interval.map(|interval| interval.high),
            "verdict": it.verdict.name(),
            "rounds": it.rounds,
        })
    };
    analysis.points.iter().map(entry).collect()
}
