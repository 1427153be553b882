//! Why a side is faster or slower: what moved beyond its own noise, and by enough to matter.

use super::breakdown::{TimePart, WaitEvent};
use super::case::JudgedCase;
use super::waits::WaitKind;
use super::{Metric, Verdict};
use crate::experiment::Setting;
use crate::stats::LevelChange;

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
    pub measures: Vec<(Metric, LevelChange)>,
    /// The places of the statements whose plans differ.
    pub plans: Vec<String>,
    /// How many times a cost counts in the time, since clients that queue for a CPU wait for each other's work too.
    queueing: f64,
}

pub struct MovedPart {
    pub part: TimePart,
    /// In microseconds.
    pub change: f64,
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
            .filter(|_| comparison.dropped_out.is_none());
        let Some((from, to)) = time else {
            return Some(Explanation {
                time: None,
                parts: Vec::new(),
                measures: Vec::new(),
                plans,
                queueing: 1.0,
            });
        };
        let rest = case.breakdown(0).last().and_then(|(_, rest)| *rest).unwrap_or(0.0);
        let queueing = (from / (from - rest)).clamp(1.0, case.case.point.load.clients as f64);
        let least = (to - from).abs() * SMALLEST_SHARE / queueing;
        Some(Explanation {
            time: Some([from, to]),
            parts: parts(case, side, to - from, least),
            measures: measures(case, side, least),
            plans,
            queueing,
        })
    }

    /// The share of the change that the server's CPU holds, if that is the only cause that was seen.
    pub fn share_of_cpu_alone(&self) -> Option<f64> {
        let cpu = self.parts.iter().find(|moved| moved.part == TimePart::ServerCpu)?;
        let has_waits = self.parts.iter().any(|moved| matches!(moved.part, TimePart::Waiting(_)));
        let [from, to] =
            self.time.filter(|_| !has_waits && self.measures.is_empty() && self.plans.is_empty())?;
        Some(cpu.change * self.queueing / (to - from)).filter(|share| *share > 0.0)
    }
}

/// `whole` is the change in the time of one operation.
fn parts(case: &JudgedCase, side: usize, whole: f64, least: f64) -> Vec<MovedPart> {
    // On a busy machine, CPU that grew as much as the whole is a small part of it, and still its cause.
    let is_in_step = |part: TimePart| {
        let factor = |time: &dyn Fn(usize) -> Option<f64>| Some((time(side)? / time(0)?).ln());
        let both =
            factor(&|side| case.time_for(part, side)).zip(factor(&|side| case.time_per_operation(side)));
        let is_exact =
            part == TimePart::ServerCpu && [0, side].iter().all(|side| case.sides[*side].existing.is_none());
        is_exact
            && both.is_some_and(|(own, all)| own.abs() > 1.25f64.ln() && (0.5..2.0).contains(&(own / all)))
    };
    let moved = |part: TimePart| {
        let (from, to) = (case.time_for(part, 0)?, case.time_for(part, side)?);
        // Most of a sure change is as sure, even if there are too few rounds to show that of it alone.
        let is_the_bulk =
            (to - from) / whole >= 0.5 && (to - from).abs() > 2.5 * case.sampling_error(part, side, from, to);
        let share =
            |event: &WaitEvent| Some((case.time_in(event, side)? - case.time_in(event, 0)?) / (to - from));
        let events = case
            .wait_events()
            .into_iter()
            .filter(|event| part == TimePart::Waiting(WaitKind::of(&event.name)));
        let event =
            events.filter_map(|event| Some((share(&event)?, event.name))).max_by(|a, b| a.0.total_cmp(&b.0));
        (is_the_bulk || is_in_step(part) || case.has_moved(part, side)).then(|| MovedPart {
            part,
            change: to - from,
            event: event.map(|(_, name)| name),
        })
    };
    let (from, to) = (case.breakdown(0), case.breakdown(side));
    let mut parts = Vec::from_iter(
        from.iter().map(|(part, _)| *part).filter(|part| *part != TimePart::Rest).filter_map(moved),
    );
    parts.retain(|moved| moved.change.abs() >= least || is_in_step(moved.part));

    let sum = |parts: &[MovedPart]| parts.iter().map(|moved| moved.change).sum::<f64>();
    let (excess, has_waits) =
        (sum(&parts) / whole - 1.0, parts.iter().any(|moved| matches!(moved.part, TimePart::Waiting(_))));
    // What the kernel does during a wait has been counted twice.
    for cpu in
        parts.iter_mut().filter(|moved| moved.part == TimePart::ServerCpu && moved.change / whole > 0.0)
    {
        cpu.change -= if has_waits { whole * excess.clamp(0.0, cpu.change / whole) } else { 0.0 };
    }
    parts.retain(|moved| moved.change.abs() >= least || is_in_step(moved.part));

    // The rest is named only if it moved itself, and not when it merely holds the others' noise.
    let (gap, rest) = (whole - sum(&parts), |parts: &[(TimePart, Option<f64>)]| {
        parts.last().and_then(|(_, time)| *time).unwrap_or(0.0)
    });
    if (gap / whole).abs() >= 2.0 * SMALLEST_SHARE && (0.5..2.0).contains(&((rest(&to) - rest(&from)) / gap))
    {
        parts.push(MovedPart { part: TimePart::Rest, change: gap, event: None });
    }
    parts.sort_by(|a, b| b.change.abs().total_cmp(&a.change.abs()));
    parts
}

fn measures(case: &JudgedCase, side: usize, least: f64) -> Vec<(Metric, LevelChange)> {
    // A query's few runs would otherwise be blamed for the pages that its warm-up read.
    let stays_in_the_buffers = |side: usize| {
        let record = &case.sides[side];
        let buffers = record.settings.get("shared_buffers").and_then(|it| Setting::amount(&it.value));
        // Larger tables are scanned through a ring, and miss every time.
        buffers
            .is_some_and(|buffers| record.existing.is_none() && record.database_bytes as f64 <= buffers / 4.0)
    };
    let has_no_misses =
        case.case.workload.is_a_query() && stays_in_the_buffers(0) && stays_in_the_buffers(side);
    let moved = |metric: Metric| {
        (metric != Metric::BufferReads || !has_no_misses).then_some(())?;
        let (shift, negligible) = (case.metrics.shift(metric, side)?, least / metric.most_micros_each()?);
        let size = ((shift.to + negligible) / (shift.from + negligible)).ln().abs();
        let matters = shift.change().abs() >= negligible.max(SMALLEST_CHANGE * shift.from.max(shift.to));
        (shift.is_beyond_noise() && matters).then_some((size, metric, shift))
    };
    let mut measures = Vec::from_iter(Metric::ALL.into_iter().filter_map(moved));
    measures.sort_by(|a, b| b.0.total_cmp(&a.0));
    measures.into_iter().take(MOST_MEASURES).map(|(_, metric, shift)| (metric, shift)).collect()
}
