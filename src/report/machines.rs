//! A merged run's machines, each with its own figures.

use super::figures::{self, NO_FIGURE};
use super::section::Section;
use super::table::{Column, Table};
use crate::analysis::{Analysis, JudgedCase};
use crate::stats::Quotient;
use crate::store::Round;
use crate::words;
use serde_json::{Value, json};

fn speed(rounds: &[&Round], side: usize) -> Option<f64> {
    Quotient::total(rounds.iter().map(|round| round.sides[side].totals.speed()))
        .value()
        .filter(|speed| *speed > 0.0)
}

pub fn section(analysis: &Analysis) -> Option<Section> {
    let machines = &analysis.run.merged.as_ref().filter(|merged| merged.machines.len() > 1)?.machines;
    let number = |machine: usize| (machine + 1).to_string();
    let list = Table::of([
        Column::new("machine", (0..machines.len()).map(number)),
        Column::new("", machines.iter().map(ToString::to_string)).left(),
    ]);
    let rows = analysis.cases.iter().flat_map(|case| {
        case.record.by_machine().into_iter().map(move |(machine, rounds)| (case, machine, rounds))
    });
    let rows = Vec::from_iter(rows);
    let of_side = |(side, named): (usize, &crate::experiment::Side)| {
        let cell = |(case, _, rounds): &(&JudgedCase, usize, Vec<&Round>)| {
            let Some(own) = speed(rounds, side) else { return NO_FIGURE.to_owned() };
            let change = speed(rounds, 0)
                .filter(|_| side > 0)
                .map(|baseline| format!(" ({})", words::speed_change(own / baseline)));
            figures::speed(case, own) + &change.unwrap_or_default()
        };
        Column::new(&named.name, rows.iter().map(cell))
    };
    let labels = [
        Column::new("case", rows.iter().map(|(case, ..)| case.title.clone())).left(),
        Column::new("machine", rows.iter().map(|(_, machine, _)| number(*machine))),
        Column::new("rounds", rows.iter().map(|(.., rounds)| rounds.len().to_string())),
    ];
    let by_case = Table::of(
        labels.into_iter().chain(analysis.run.header.experiment.sides.iter().enumerate().map(of_side)),
    );
    Some(Section {
        title: "Machines".to_owned(),
        about: "Where a case ran on several, its ratio is the mean of theirs, and its interval comes from their spread.".to_owned(),
        tables: vec![(String::new(), list), (String::new(), by_case)],
    })
}

/// None unless the run is merged.
pub fn json(analysis: &Analysis, case: &JudgedCase, side: usize) -> Option<Value> {
    let of_machine = |(machine, rounds): (usize, Vec<&Round>)| {
        let rate =
            |side: usize| Quotient::total(rounds.iter().map(|round| round.sides[side].totals.rate())).value();
        let ratio = speed(&rounds, side)
            .zip(speed(&rounds, 0))
            .filter(|_| side > 0)
            .map(|(own, baseline)| own / baseline);
        json!({ "machine": machine, "rounds": rounds.len(), "baseline_rate": rate(0).filter(|_| side > 0), "rate": rate(side), "ratio": ratio })
    };
    analysis.run.merged.as_ref().map(|_| case.record.by_machine().into_iter().map(of_machine).collect())
}
