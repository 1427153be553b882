//! What a side's own setup, such as an index, costs beside what it gains.

use super::{Analysis, JudgedCase, Verdict};
use crate::experiment::SetupFile;
use crate::stats::Interval;
use crate::store::SetupCost;

pub struct Cure<'a> {
    pub side: usize,
    /// Those that the baseline does not run. An existing server's have no cost on record.
    pub setups: Vec<(&'a SetupFile, Option<&'a SetupCost>)>,
    /// The readers that are surely faster, the largest saving first.
    pub gains: Vec<TimeChange>,
    /// All writers, the largest loss first.
    pub writers: Vec<TimeChange>,
}

/// Of one operation, in microseconds.
#[derive(Clone, Copy)]
pub struct TimeChange {
    pub case: usize,
    pub added: f64,
    pub interval: Option<Interval>,
}

/// So many calls of a reader pay for one of a writer.
pub struct BreakEven {
    pub reader: usize,
    pub writer: usize,
    pub reads_per_write: f64,
    pub interval: Interval,
}

impl TimeChange {
    fn of(position: usize, case: &JudgedCase, side: usize) -> Option<Self> {
        let (comparison, before) = (case.comparison(side)?, case.time_per_operation(0)?);
        let added = |ratio: f64| before / ratio - before;
        let interval = comparison.interval.map(|it| Interval { low: added(it.high), high: added(it.low) });
        let ratio = comparison.ratio.filter(|_| comparison.dropped_out.is_none())?;
        Some(TimeChange { case: position, added: added(ratio), interval })
    }
}

impl Cure<'_> {
    /// For each writer that may have lost, against each reader that gained. Both intervals are taken at their
    /// worst, so this one is on the wide side.
    pub fn break_evens(&self) -> Vec<BreakEven> {
        let pair = |reader: &TimeChange, writer: &TimeChange| {
            let (saved, lost) = (reader.interval?, writer.interval.filter(|it| it.high > 0.0)?);
            Some(BreakEven {
                reader: reader.case,
                writer: writer.case,
                reads_per_write: writer.added.max(0.0) / -reader.added,
                interval: Interval { low: lost.low.max(0.0) / -saved.low, high: lost.high / -saved.high },
            })
        };
        self.gains
            .iter()
            .flat_map(|reader| self.writers.iter().filter_map(move |writer| pair(reader, writer)))
            .collect()
    }
}

impl<'a> Analysis<'a> {
    /// For each side that has a setup of its own, and the baseline's build.
    pub fn cures(&self) -> Vec<Cure<'a>> {
        let (header, sides) = (&self.run.header, &self.run.header.experiment.sides);
        let cure = |side: usize| {
            let own = sides[side]
                .setup
                .iter()
                .filter(|file| sides[0].setup.iter().all(|it| it.sha256 != file.sha256));
            let cost =
                |file: &SetupFile| header.sides[side].setups.iter().rfind(|it| it.sha256 == file.sha256);
            let setups = Vec::from_iter(own.map(|file| (file, cost(file))));
            let (mut gains, mut writers) = (Vec::new(), Vec::new());
            for (position, case) in
                self.cases.iter().enumerate().filter(|(_, it)| it.cause_of_invalidity().is_none())
            {
                let is_faster = case.comparison(side).is_some_and(|it| it.verdict == Verdict::Faster);
                match case.record.plan.as_ref().is_some_and(|plan| plan.writes) {
                    true => writers.extend(TimeChange::of(position, case, side)),
                    false => gains.extend(TimeChange::of(position, case, side).filter(|_| is_faster)),
                }
            }
            gains.sort_by(|a, b| a.added.total_cmp(&b.added));
            writers.sort_by(|a, b| b.added.total_cmp(&a.added));
            (!setups.is_empty() && !self.cases.is_empty()).then_some(Cure { side, setups, gains, writers })
        };
        let is_timed =
            self.cases.iter().all(|case| !case.record.is_a_soak()) && header.experiment.inquiry.is_none();
        (1..sides.len())
            .filter(|side| is_timed && sides[*side].is_built_like(&sides[0]))
            .filter_map(cure)
            .collect()
    }
}
