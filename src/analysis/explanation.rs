//! Why a side is faster or slower: what moved beyond its own noise, and by enough to matter.

use super::breakdown::{Event, Part};
use super::waits::WaitKind;
use super::{JudgedCase, Metric, Verdict};
use crate::stats::Shift;

/// Of the change in time. What could not account for this much is left out.
const SMALLEST_SHARE: f64 = 0.1;
/// A counter that changed by less tells nothing, however sure the change.
const SMALLEST_CHANGE: f64 = 0.03;
const MOST_MEASURES: usize = 4;

pub struct Explanation {
    /// Of one operation in microseconds, on the baseline and the side. None after a timeout.
    pub time: Option<[f64; 2]>,
    /// Largest first, as are the measures.
    pub parts: Vec<MovedPart>,
    pub measures: Vec<(Metric, Shift)>,
    /// The places of the statements whose plans differ.
    pub plans: Vec<String>,
}

pub struct MovedPart {
    pub part: Part,
    /// In microseconds.
    pub from: f64,
    pub to: f64,
    /// For a wait, the event that moved most.
    pub event: Option<String>,
}

impl Explanation {
    /// None unless the side is faster or slower.
    pub fn of(case: &JudgedCase, side: usize) -> Option<Self> {
        let comparison =
            case.comparison(side).filter(|it| matches!(it.verdict, Verdict::Faster | Verdict::Slower))?;
        let plans = case.plan_changes(side).into_iter().map(|change| change.place).collect();
        let time = case
            .time_per_operation(0)
            .zip(case.time_per_operation(side))
            .filter(|_| comparison.timed_out.is_none());
        let Some((from, to)) = time else {
            return Some(Explanation { time: None, parts: Vec::new(), measures: Vec::new(), plans });
        };
        // Clients that queue for a CPU wait for each other's work too, which multiplies every cost.
        let rest = case.breakdown(0).last().and_then(|(_, rest)| *rest).unwrap_or(0.0);
        let queueing = (from / (from - rest)).clamp(1.0, case.case.point.load.clients as f64);
        let least = (to - from).abs() * SMALLEST_SHARE / queueing;
        Some(Explanation {
            time: Some([from, to]),
            parts: parts(case, side, least),
            measures: measures(case, side, least),
            plans,
        })
    }

    pub fn is_cpu_alone(&self) -> bool {
        let has = |test: fn(Part) -> bool| self.parts.iter().any(|moved| test(moved.part));
        has(|part| part == Part::ServerCpu)
            && !has(|part| matches!(part, Part::Waiting(_)))
            && self.measures.is_empty()
            && self.plans.is_empty()
    }
}

fn parts(case: &JudgedCase, side: usize, least: f64) -> Vec<MovedPart> {
    let moved = |((part, from), (_, to)): ((Part, Option<f64>), (Part, Option<f64>))| {
        let (from, to) =
            from.zip(to).filter(|(from, to)| (to - from).abs() >= least && case.has_moved(part, side))?;
        let change =
            |event: &Event| Some((case.time_in(event, side)? - case.time_in(event, 0)?) / (to - from));
        let events =
            case.wait_events().into_iter().filter(|event| part == Part::Waiting(WaitKind::of(&event.name)));
        let event =
            events.filter_map(|event| Some((change(&event)?, event.name))).max_by(|a, b| a.0.total_cmp(&b.0));
        Some(MovedPart { part, from, to, event: event.map(|(_, name)| name) })
    };
    let mut parts = Vec::from_iter(case.breakdown(0).into_iter().zip(case.breakdown(side)).filter_map(moved));
    parts.sort_by(|a, b| (b.to - b.from).abs().total_cmp(&(a.to - a.from).abs()));
    // It is what the others leave, so their noise would be taken for its change.
    let whole = |side| case.time_per_operation(side).unwrap_or(0.0);
    let unexplained = whole(side)
        - whole(0)
        - parts.iter().filter(|it| it.part != Part::Rest).map(|it| it.to - it.from).sum::<f64>();
    let has_a_gap = unexplained.abs() >= (whole(side) - whole(0)).abs() * 2.0 * SMALLEST_SHARE;
    parts.retain(|it| {
        it.part != Part::Rest || (has_a_gap && (0.5..2.0).contains(&((it.to - it.from) / unexplained)))
    });
    parts
}

fn measures(case: &JudgedCase, side: usize, least: f64) -> Vec<(Metric, Shift)> {
    let moved = |metric: Metric| {
        let (shift, negligible) = (case.metrics.shift(metric, side)?, least / metric.most_micros_each()?);
        let size = ((shift.to + negligible) / (shift.from + negligible)).ln().abs();
        let matters = shift.change().abs() >= negligible.max(SMALLEST_CHANGE * shift.from.max(shift.to));
        (shift.is_beyond_noise() && matters).then_some((size, metric, shift))
    };
    let mut measures = Vec::from_iter(Metric::ALL.into_iter().filter_map(moved));
    measures.sort_by(|a, b| b.0.total_cmp(&a.0));
    measures.into_iter().take(MOST_MEASURES).map(|(_, metric, shift)| (metric, shift)).collect()
}
