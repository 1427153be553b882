//! What the report's charts show.

use super::plot::{self, Chart, ChartSeries, Dot};
use crate::analysis::{Analysis, Comparison, JudgedCase, Moment, PERCENTILES, Verdict};
use crate::experiment::Param;
use crate::report::figures;
use crate::store::Totals;
use crate::words;
use plotly::common::{Anchor, DashType, ErrorData, ErrorType, HoverInfo, Mode};
use plotly::layout::{Annotation, Axis, Shape, ShapeLayer, ShapeLine, ShapeType};
use plotly::{Plot, Scatter};

/// For each workload. A sweep over several things has more curves than anyone would read.
const MOST_CURVES: usize = 12;
const ROW_HEIGHT: usize = 44;

fn each_side(analysis: &Analysis, points: impl Fn(usize) -> Vec<Dot>) -> Vec<ChartSeries> {
    let sides = analysis.run.header.experiment.sides.iter().enumerate();
    sides.map(|(side, named)| ChartSeries { side, name: named.name.clone(), points: points(side) }).collect()
}

fn by_workload<'a>(analysis: &'a Analysis) -> impl Iterator<Item = &'a [JudgedCase<'a>]> {
    analysis.cases.chunk_by(|a, b| a.case.workload.name == b.case.workload.name)
}

/// "+4.1 % (+2.0 to +6.3 %): faster".
fn outcome(comparison: &Comparison) -> String {
    let interval = figures::interval(comparison).map(|interval| format!(" ({interval})"));
    format!(
        "{}{}: {}",
        figures::change(comparison).unwrap_or_default(),
        interval.unwrap_or_default(),
        comparison.verdict.name()
    )
}

/// Changes in percent, or factors on a logarithmic scale once they are large.
struct RatioScale {
    is_wide: bool,
    /// The lowest and the highest of what must fit: every interval's ends, and 1.
    reach: [f64; 2],
}

impl RatioScale {
    fn of<'a>(comparisons: impl Iterator<Item = &'a Comparison>) -> Self {
        let ends = |comparison: &Comparison| {
            comparison
                .interval
                .map_or([comparison.ratio.unwrap_or(1.0); 2], |interval| [interval.low, interval.high])
        };
        let reach = comparisons.map(ends).fold([1.0; 2], |all, own| [own[0].min(all[0]), own[1].max(all[1])]);
        RatioScale { is_wide: reach.into_iter().any(words::is_a_factor), reach }
    }

    fn place(&self, ratio: f64) -> f64 {
        if self.is_wide { ratio } else { (ratio - 1.0) * 100.0 }
    }

    fn axis(&self, analysis: &Analysis) -> Axis {
        let baseline = &analysis.run.header.experiment.sides[0].name;
        let title = format!("speed against {}", console::truncate_str(baseline, 24, "…"));
        match self.is_wide {
            true => plot::axis_of_factors(&title, self.reach),
            false => plot::axis(&title).tick_suffix(" %").tick_format("+~g"),
        }
    }

    /// The line of no difference, in the band of the margin.
    fn margin(&self, analysis: &Analysis, is_upright: bool) -> Vec<Shape> {
        let margin = analysis.run.header.experiment.method.margin;
        let across = |shape: Shape, low: f64, high: f64| match is_upright {
            true => shape.x0(self.place(low)).x1(self.place(high)).y_ref("paper").y0(0).y1(1),
            false => shape.y0(self.place(low)).y1(self.place(high)).x_ref("paper").x0(0).x1(1),
        };
        let band = Shape::new()
            .shape_type(ShapeType::Rect)
            .fill_color("#00000012")
            .line(ShapeLine::new().width(0.0));
        let line =
            Shape::new().shape_type(ShapeType::Line).line(ShapeLine::new().color("#888888").width(1.0));
        [across(band, 1.0 - margin, 1.0 + margin), across(line, 1.0, 1.0)]
            .map(|shape| shape.layer(ShapeLayer::Below))
            .into()
    }
}

/// Every ratio with its interval. Workloads that are swept get a chart each.
pub fn ratios(analysis: &Analysis) -> Vec<Chart> {
    match by_workload(analysis).all(|cases| cases.len() == 1) {
        true => Vec::from_iter(forest(analysis, &analysis.cases)),
        false => by_workload(analysis).filter_map(|cases| forest(analysis, cases)).collect(),
    }
}

fn forest(analysis: &Analysis, cases: &[JudgedCase]) -> Option<Chart> {
    let (sides, workload) = (&analysis.run.header.experiment.sides, &cases.first()?.case.workload.name);
    let rows = cases.iter().flat_map(|case| {
        case.comparisons.iter().filter_map(move |comparison| Some((case, comparison, comparison.ratio?)))
    });
    let rows = Vec::from_iter(rows);
    let is_one_workload = cases.iter().all(|case| case.case.workload.name == *workload);
    let scale = RatioScale::of(rows.iter().map(|(_, comparison, _)| *comparison));
    let (mut plot, mut labels, mut shapes) = (Plot::new(), Vec::new(), scale.margin(analysis, true));
    for (row, (case, comparison, ratio)) in rows.iter().enumerate() {
        let point = if is_one_workload {
            Vec::from_iter(case.params.iter().map(Param::to_string)).join(", ")
        } else {
            case.title.clone()
        };
        let parts = [
            (sides.len() > 2 || cases.len() == 1).then(|| sides[comparison.side].name.clone()),
            (cases.len() > 1).then_some(point),
        ];
        let name = plot::short_label(&Vec::from_iter(parts.into_iter().flatten()).join(", "));
        let verdict = match comparison.verdict {
            Verdict::Faster | Verdict::Slower => format!("<b>{}</b>", comparison.verdict.name()),
            other => other.name().to_owned(),
        };
        let (x, y) = (scale.place(*ratio), -(row as f64));
        let (low, high) = comparison
            .interval
            .map_or((x, x), |interval| (scale.place(interval.low), scale.place(interval.high)));
        let bar =
            ErrorData::new(ErrorType::Data).symmetric(false).array(vec![high - x]).array_minus(vec![x - low]);
        let dot =
            Scatter::new(vec![x], vec![y]).mode(Mode::Markers).marker(plot::marker(comparison.side).size(10));
        let dot = dot.error_x(bar.color(plot::colour(comparison.side)).thickness(2.0).width(4));
        plot.add_trace(
            dot.hover_text(format!("{name}<br>{}", outcome(comparison))).hover_info(HoverInfo::Text),
        );
        // Above its row, where a narrow screen has room for it too.
        let label = Annotation::new()
            .text(format!("{name}: {verdict}"))
            .show_arrow(false)
            .x_ref("paper")
            .x(0)
            .x_anchor(Anchor::Left);
        labels.push(label.y(y + 0.4).background_color("#ffffffc0"));
        let rule =
            Shape::new().shape_type(ShapeType::Line).line(ShapeLine::new().color("#cccccc").width(1.0));
        shapes.push(rule.x_ref("paper").x0(0).x1(1).y0(y - 0.3).y1(y - 0.3).layer(ShapeLayer::Below));
    }
    let y = Axis::new().visible(false).fixed_range(true).range(vec![0.6 - rows.len() as f64, 0.8]);
    let layout = plot::layout(scale.axis(analysis), y).show_legend(false).annotations(labels).shapes(shapes);
    let caption = match cases {
        [only] => only.title.clone(),
        _ if is_one_workload => workload.clone(),
        _ => "All workloads".to_owned(),
    };
    (!rows.is_empty()).then(|| plot::finish(caption, plot, layout, 90 + ROW_HEIGHT * rows.len()))
}

/// Over each swept value, with the others held: the sides' speeds, and their ratios.
pub fn curves(analysis: &Analysis) -> Vec<Chart> {
    let mut charts = Vec::new();
    for cases in by_workload(analysis) {
        let mut sweeps: Vec<(usize, Vec<&JudgedCase>)> = Vec::new();
        for axis in 0..cases[0].params.len() {
            let others = |case: &JudgedCase| [&case.params[..axis], &case.params[axis + 1..]].concat();
            for case in cases.iter().filter(|case| case.cause_of_invalidity().is_none()) {
                match sweeps
                    .iter_mut()
                    .find(|(own, members)| *own == axis && others(members[0]) == others(case))
                {
                    Some((_, members)) => members.push(case),
                    None => sweeps.push((axis, vec![case])),
                }
            }
        }
        for (axis, members) in sweeps.iter().filter(|(_, members)| members.len() > 1).take(MOST_CURVES) {
            charts.extend(curve(analysis, *axis, members));
        }
    }
    charts
}

fn curve(analysis: &Analysis, axis: usize, cases: &[&JudgedCase]) -> impl Iterator<Item = Chart> {
    let (first, swept) = (cases[0], &cases[0].params[axis].name);
    let held = first.params.iter().filter(|param| param.name != *swept).map(|param| format!(", {param}"));
    let subject = format!("{}{}", first.case.workload.name, String::from_iter(held));
    let x = || {
        plot::axis_of_labels(swept, &Vec::from_iter(cases.iter().map(|case| case.params[axis].value.clone())))
    };
    // Sides of like speed would hide one another's markers, so they stand side by side.
    let sides = analysis.run.header.sides.len() as f64;
    let apart = (0.025 * cases.len() as f64).min(0.6 / sides);
    let along = |side: usize, dot: &dyn Fn(&JudgedCase) -> Option<Dot>| {
        let placed = |(place, case): (usize, &&JudgedCase)| {
            dot(case).map(|dot| Dot {
                x: place as f64 + apart * (side as f64 - (sides - 1.0) / 2.0),
                hover: format!("{}: {}", case.params[axis], dot.hover),
                ..dot
            })
        };
        cases.iter().enumerate().filter_map(placed).collect()
    };

    let speeds = each_side(analysis, |side| {
        along(side, &|case| {
            let estimate = case.record.own_estimate(side, Totals::speed)?;
            let interval = estimate.interval(case.record.confidence());
            let range = interval.map(|interval| (height(case, interval.low), height(case, interval.high)));
            let ends = interval
                .map(|it| if case.is_judged_by_time() { [it.high, it.low] } else { [it.low, it.high] });
            let ends = ends.map(|ends| {
                format!(" (95 % interval: {})", ends.map(|it| figures::speed(case, it)).join(" to "))
            });
            Some(Dot {
                x: 0.0,
                y: height(case, estimate.ratio()),
                range,
                hover: figures::speed(case, estimate.ratio()) + &ends.unwrap_or_default(),
            })
        })
    });
    let scale = RatioScale::of(cases.iter().flat_map(|case| &case.comparisons));
    let ratios = each_side(analysis, |side| {
        along(side, &|case| {
            let comparison = case.comparison(side)?;
            let range =
                comparison.interval.map(|interval| (scale.place(interval.low), scale.place(interval.high)));
            Some(Dot { x: 0.0, y: scale.place(comparison.ratio?), range, hover: outcome(comparison) })
        })
    });
    let relative = plot::layout(x(), scale.axis(analysis)).shapes(scale.margin(analysis, false));
    let absolute =
        plot::lines(format!("{subject}: over {swept}"), speeds, plot::layout(x(), speed_axis(first)));
    absolute.into_iter().chain(plot::lines(format!("{subject}: ratios over {swept}"), ratios, relative))
}

/// Where a speed lies on [`speed_axis`].
fn height(case: &JudgedCase, speed: f64) -> f64 {
    if case.is_judged_by_time() { 1.0 / speed } else { speed }
}

fn speed_axis(case: &JudgedCase) -> Axis {
    let in_seconds = |title| plot::axis_from_zero(title).tick_format("~s").tick_suffix("s");
    match (case.is_judged_by_time(), case.case.workload.job()) {
        (true, Some(_)) => in_seconds("time of one run"),
        (true, None) => in_seconds("mean latency"),
        (false, _) => plot::axis_from_zero("operations a second"),
    }
}

fn dots(course: Vec<Moment>, start: f64) -> Vec<Dot> {
    let dot = |moment: Moment| {
        let hover = format!("{}/s after {} s", words::figure(moment.rate), words::figure(moment.seconds));
        Dot { x: start + moment.seconds, y: moment.rate, range: None, hover }
    };
    course.into_iter().map(dot).collect()
}

fn over_time() -> plotly::Layout {
    plot::layout(plot::axis_from_zero("seconds"), plot::axis_from_zero("operations a second"))
}

/// Each sequence's steps on one time axis.
pub fn sequences(analysis: &Analysis) -> Vec<Chart> {
    let mut charts = Vec::new();
    let workloads = Vec::from_iter(by_workload(analysis));
    // The Insert Benchmark's steps count different things, and last differently on each side.
    let is_a_step =
        |cases: &[JudgedCase]| cases[0].case.workload.in_sequence && cases[0].case.workload.step().is_none();
    for steps in workloads.chunk_by(|a, b| is_a_step(a) && is_a_step(b)).filter(|steps| is_a_step(steps[0])) {
        for point in 0..steps[0].len() {
            let (mut start, mut series, mut labels, mut borders) = (0.0, Vec::new(), Vec::new(), Vec::new());
            for case in steps.iter().filter_map(|cases| cases.get(point)) {
                series.extend(each_side(analysis, |side| dots(case.course(side), start)));
                let label =
                    Annotation::new().text(plot::short_label(&case.case.workload.name)).show_arrow(false);
                labels
                    .push(label.x(start).x_anchor(Anchor::Left).y_ref("paper").y(1).y_anchor(Anchor::Bottom));
                let border = Shape::new()
                    .shape_type(ShapeType::Line)
                    .line(ShapeLine::new().color("#888888").width(1.0).dash(DashType::Dot));
                borders.push(border.x0(start).x1(start).y_ref("paper").y0(0).y1(1));
                start += case
                    .record
                    .value(0, |totals| crate::stats::Quotient::new(totals.seconds, 1.0))
                    .unwrap_or_default();
            }
            let point = String::from_iter(steps[0][point].params.iter().map(|param| format!(", {param}")));
            let layout = over_time().annotations(labels).shapes(borders);
            charts.extend(plot::lines(
                format!("Throughput over time, mean of the rounds{point}"),
                series,
                layout,
            ));
        }
    }
    charts
}

/// Throughput over time, each round's speed, and latency percentiles.
pub fn of_case(analysis: &Analysis, case: &JudgedCase) -> Vec<Chart> {
    let courses = each_side(analysis, |side| dots(case.course(side), 0.0));
    // A single burst makes no line.
    let mut writes = each_side(analysis, |side| dots(case.course_of_writes(side), 0.0));
    writes.retain(|series| series.points.len() > 1);
    let rounds = each_side(analysis, |side| {
        let speeds =
            case.record.totals(side).map(|totals| totals.speed().value().filter(|speed| *speed > 0.0));
        let dot = |(index, speed): (usize, Option<f64>)| {
            let hover = format!("round {}: {}", index + 1, figures::speed(case, speed?));
            Some(Dot { x: index as f64 + 1.0, y: height(case, speed?), range: None, hover })
        };
        speeds.enumerate().filter_map(dot).collect()
    });
    // With few operations, the high percentiles are not known.
    let is_known = |index: &usize| {
        (0..=case.comparisons.len()).any(|side| case.metrics.percentiles(side)[*index].is_some())
    };
    let known = Vec::from_iter((0..PERCENTILES.len()).filter(is_known));
    let names = Vec::from_iter(known.iter().map(|index| words::percentile(PERCENTILES[*index])));
    let percentiles = each_side(analysis, |side| {
        let dot = |(place, index): (usize, &usize)| {
            let micros = case.metrics.percentiles(side)[*index]?;
            Some(Dot {
                x: place as f64,
                y: micros,
                range: None,
                hover: format!("{}: {}", names[place], words::micros(micros)),
            })
        };
        known.iter().enumerate().filter_map(dot).collect()
    });
    let by_round =
        plot::layout(plot::axis("round").dtick((case.record.rounds.len() / 10 + 1) as f64), speed_axis(case));
    let latency = plot::log_axis(
        "latency",
        percentiles.iter().flat_map(|series| &series.points).map(|dot| dot.y),
        words::micros,
    );
    let over_rounds =
        if case.is_judged_by_time() { "Time, round by round" } else { "Throughput, round by round" };
    let charts = [
        plot::lines("Throughput over time, mean of the rounds".into(), courses, over_time()),
        plot::lines("Rows inserted beside the queries, mean of the rounds".into(), writes, over_time()),
        plot::lines(over_rounds.into(), rounds, by_round),
        plot::lines(
            "Latency percentiles".into(),
            percentiles,
            plot::layout(plot::axis_of_labels("percentile", &names), latency),
        ),
    ];
    charts.into_iter().flatten().collect()
}
