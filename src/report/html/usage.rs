//! Charts of what the servers took from the machine: over the time of a measurement, or else round by round.

use super::plot::{self, Chart, ChartSeries, Dot};
use crate::analysis::{Analysis, JudgedCase, UsageStep};
use crate::words;

type UsageFigure = fn(&UsageStep) -> Option<f64>;

const CHARTS: [(&str, &str, UsageFigure); 6] = [
    ("User CPU", "cores", |usage| Some(usage.user_cores)),
    ("System CPU", "cores", |usage| Some(usage.system_cores)),
    ("Context switches", "a second", |usage| usage.context_switches_per_second),
    ("Private memory", "MB", |usage| Some(usage.memory_bytes / 1e6)),
    ("Disk reads", "MB a second", |usage| Some(usage.read_bytes_per_second? / 1e6)),
    ("Disk writes", "MB a second", |usage| Some(usage.write_bytes_per_second? / 1e6)),
];

pub fn of_case(analysis: &Analysis, case: &JudgedCase) -> Vec<Chart> {
    let sides = &analysis.run.header.experiment.sides;
    let is_over_time = (0..sides.len()).any(|side| case.usage_over_time(side).len() > 1);
    let points = |side| match is_over_time {
        true => Vec::from_iter(case.usage_over_time(side).into_iter().map(|usage| (usage.seconds, usage))),
        false => {
            case.usage_by_round(side).into_iter().map(|(round, usage)| (round as f64 + 1.0, usage)).collect()
        }
    };
    let all = Vec::from_iter((0..sides.len()).map(points));
    let chart = |(title, unit, read): (&str, &str, UsageFigure)| {
        let dot = |(x, usage): &(f64, UsageStep)| {
            read(usage).map(|y| Dot { x: *x, y, range: None, hover: format!("{} {unit}", words::figure(y)) })
        };
        let series = |(side, points): (usize, &Vec<_>)| ChartSeries {
            side,
            name: sides[side].name.clone(),
            points: points.iter().filter_map(dot).collect(),
        };
        let series = Vec::from_iter(all.iter().enumerate().map(series));
        let (caption, x) = match is_over_time {
            true => (format!("{title} over time, mean of the rounds"), plot::axis_from_zero("seconds")),
            false => (
                format!("{title}, round by round"),
                plot::axis("round").dtick((case.record.rounds.len() / 10 + 1) as f64),
            ),
        };
        let has_any = series.iter().flat_map(|series| &series.points).any(|dot| dot.y > 0.0);
        plot::lines(caption, series, plot::layout(x, plot::axis_from_zero(unit))).filter(|_| has_any)
    };
    CHARTS.into_iter().filter_map(chart).collect()
}
