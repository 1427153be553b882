//! Charts over the time of a soak, a search, or watching a live database. Checkpoints and vacuums are marked on them.

use super::plot::{self, Chart, ChartEvent, ChartSeries, Dot};
use crate::analysis::{Analysis, JudgedCase, Soaked, Swelling};
use crate::store::{Memory, Relation};
use crate::words;
use std::time::Duration;

const MOST_CATALOGS: usize = 3;
const MOST_TABLES: usize = 2;

/// Values at seconds from the start.
type Line = Vec<(f64, f64)>;

/// What all charts of one case share.
struct Canvas<'a> {
    analysis: &'a Analysis<'a>,
    unit: (&'static str, f64),
}

impl<'a> Canvas<'a> {
    fn over(analysis: &'a Analysis, seconds: f64) -> Self {
        let unit = match seconds {
            ..300.0 => ("seconds", 1.0),
            ..18_000.0 => ("minutes", 60.0),
            _ => ("hours", 3600.0),
        };
        Canvas { analysis, unit }
    }

    fn events(&self, name: &'static str, side: usize, moments: Vec<f64>) -> ChartEvent {
        ChartEvent { name, side, places: moments.into_iter().map(|seconds| seconds / self.unit.1).collect() }
    }

    /// None if it would show nothing but zeros.
    fn chart(
        &self,
        caption: String,
        unit: &str,
        lines: Vec<(usize, Line)>,
        events: Vec<ChartEvent>,
    ) -> Option<Chart> {
        let has_any =
            lines.iter().any(|(_, line)| line.len() > 1 && line.iter().any(|(_, value)| *value > 0.0));
        let dot = |(seconds, y): (f64, f64)| Dot {
            x: (seconds / self.unit.1 * 1e4).round() / 1e4,
            y: (y * 1e3).round() / 1e3,
            range: None,
            hover: format!(
                "{} {unit} after {}",
                words::whole(y),
                words::span(Duration::from_secs_f64(seconds))
            ),
        };
        let series = |(side, line): (usize, Line)| ChartSeries {
            side,
            name: self.analysis.run.header.experiment.sides[side].name.clone(),
            points: line.into_iter().map(dot).collect(),
        };
        let layout = plot::layout(plot::axis_from_zero(self.unit.0), plot::axis_from_zero(unit));
        plot::lines_with_events(caption, lines.into_iter().map(series).collect(), events, layout)
            .filter(|_| has_any)
    }

    /// Its size and its dead rows, on each side that has it.
    fn relation(&self, name: &str, sides: &[(usize, &Swelling)]) -> impl Iterator<Item = Chart> + use<> {
        let chart = |what: &str, unit: &str, value: fn(&Relation) -> f64| {
            let line = |it: &Swelling| {
                it.series.points.iter().map(|(seconds, relation)| (*seconds, value(relation))).collect()
            };
            let vacuums = sides
                .iter()
                .map(|(side, it)| self.events("vacuum", *side, it.series.rises(|relation| relation.vacuums)));
            self.chart(
                format!("{name}: {what}"),
                unit,
                sides.iter().map(|(side, it)| (*side, line(it))).collect(),
                vacuums.collect(),
            )
        };
        let size = chart("size with indexes and TOAST", "MB", |relation| relation.all_bytes() as f64 / 1e6);
        size.into_iter().chain(chart("dead rows", "rows", |relation| relation.dead_rows as f64))
    }

    /// Those that grew most on any side.
    fn relations(&self, mut all: Vec<(usize, Swelling)>, most: usize) -> Vec<Chart> {
        all.retain(|(_, it)| it.series.points.iter().any(|(_, relation)| *relation != it.first));
        all.sort_by_key(|(_, it)| std::cmp::Reverse(it.peak_bytes - it.first.all_bytes()));
        let mut names = Vec::new();
        all.iter().for_each(|(_, it)| names.extend((!names.contains(&it.name)).then_some(it.name)));
        let charts = names.into_iter().take(most).flat_map(|name| {
            let mut sides =
                Vec::from_iter(all.iter().filter(|(_, it)| it.name == name).map(|(side, it)| (*side, it)));
            sides.sort_by_key(|(side, _)| *side);
            self.relation(name, &sides)
        });
        charts.collect()
    }
}

/// Empty unless it is a soak.
pub fn of_soak(analysis: &Analysis, case: &JudgedCase) -> Vec<Chart> {
    let sides =
        Vec::from_iter((0..=case.comparisons.len()).filter_map(|side| Some((side, case.soaked(side)?))));
    let canvas = Canvas::over(analysis, sides.iter().map(|(_, soaked)| soaked.seconds()).fold(0.0, f64::max));
    let events = |(side, soaked): &(usize, Soaked)| {
        let relations = soaked.record.catalogs.values().chain(soaked.record.tables.values());
        let mut vacuums =
            Vec::from_iter(relations.flat_map(|series| series.rises(|relation| relation.vacuums)));
        vacuums.sort_by(f64::total_cmp);
        vacuums.dedup();
        [
            canvas.events("checkpoint", *side, soaked.record.checkpoints.rises(|count| *count)),
            canvas.events("vacuum", *side, vacuums),
            canvas.events("stall", *side, soaked.record.stalls.iter().map(|stall| stall.start).collect()),
        ]
    };
    let chart = |caption: &str, unit: &str, line: &dyn Fn(usize, Soaked) -> Line| {
        let lines = sides.iter().map(|(side, soaked)| (*side, line(*side, *soaked))).collect();
        canvas.chart(caption.to_owned(), unit, lines, sides.iter().flat_map(events).collect())
    };
    let memory = |caption: &str, bytes: fn(Memory) -> u64| {
        chart(caption, "MB", &|_, soaked| {
            soaked.memory().map(|(seconds, _, memory)| (seconds, bytes(memory) as f64 / 1e6)).collect()
        })
    };
    let charts = [
        memory("Private memory of the backends", |memory| memory.peak),
        memory("Shared memory that a backend has touched", |memory| memory.shared),
        chart("Throughput", "operations a second", &|side, _| {
            case.course(side).iter().map(|it| (it.seconds, it.rate)).collect()
        }),
        chart("Time to connect and read the catalogs", "ms", &|_, soaked| {
            soaked.record.probes.points.iter().map(|(seconds, worst)| (*seconds, worst.0 * 1e3)).collect()
        }),
    ];
    let catalogs =
        sides.iter().flat_map(|(side, soaked)| soaked.catalogs().into_iter().map(|it| (*side, it)));
    let tables = sides.iter().flat_map(|(side, soaked)| soaked.tables().into_iter().map(|it| (*side, it)));
    let relations = [
        canvas.relations(catalogs.collect(), MOST_CATALOGS),
        canvas.relations(tables.collect(), MOST_TABLES),
    ];
    charts.into_iter().flatten().chain(relations.into_iter().flatten()).collect()
}

/// Empty unless a live database was watched.
pub fn of_watch(analysis: &Analysis) -> Vec<Chart> {
    let Some(watch) = &analysis.run.watch else { return Vec::new() };
    let canvas =
        Canvas::over(analysis, watch.latest.time.duration_since(analysis.run.header.started).as_secs_f64());
    canvas.relations(
        Swelling::of_each(&watch.series).into_iter().map(|it| (0, it)).collect(),
        2 * MOST_CATALOGS,
    )
}

pub fn of_tuning(analysis: &Analysis) -> Option<Chart> {
    let search = analysis.run.header.experiment.tuning()?;
    let best = Vec::from_iter([1.0].into_iter().chain(search.course()));
    let dot = |place: usize, y: f64, what: &str| Dot {
        x: place as f64,
        y: y * 100.0,
        range: None,
        hover: format!("{what}: {}", words::speed_change(y)),
    };
    let tried = search.trials.iter().enumerate();
    let tried = tried.filter_map(|(place, it)| Some(dot(place + 1, best[place] * it.ratio?, &it.label())));
    let so_far = best.iter().enumerate().map(|(place, y)| dot(place, *y, "the best so far"));
    let all = vec![
        ChartSeries { side: 0, name: "each trial".to_owned(), points: tried.collect() },
        ChartSeries { side: 1, name: "the best so far".to_owned(), points: so_far.collect() },
    ];
    let places = Vec::from_iter((0..best.len()).map(|place| place.to_string()));
    let layout =
        plot::layout(plot::axis_of_labels("trial", &places), plot::axis_from_zero("% of the start's speed"));
    plot::lines("The search, by its own figures".to_owned(), all, layout)
        .filter(|_| !search.trials.is_empty())
}
