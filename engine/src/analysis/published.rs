//! A study's published figures, each with ours for the same point if we have one.

use super::case::JudgedCase;
use super::{Analysis, Footprint, Metric};
use crate::experiment::{Param, PublishedFigures, Unit};
use crate::stats::Interval;

pub struct Pairing<'a> {
    pub figures: &'a PublishedFigures,
    pub at: Option<Param>,
    pub published: f64,
    pub measured: Option<f64>,
    /// For a ratio.
    pub interval: Option<Interval>,
}

impl<'a> Analysis<'a> {
    pub fn beside_published(&self) -> Vec<Pairing<'a>> {
        let experiment = &self.run.header.experiment;
        let mut pairings = Vec::new();
        for figures in experiment.published.iter().flat_map(|published| &published.figures) {
            let ours = figures.beside.as_ref().unwrap_or(&figures.side);
            let side = experiment.sides.iter().position(|side| side.name == *ours);
            for (index, published) in figures.values.iter().enumerate() {
                let at = figures
                    .over
                    .as_ref()
                    .zip(figures.at.get(index))
                    .map(|(name, value)| Param::new(name, value));
                let fits = |case: &&JudgedCase| {
                    case.cause_of_invalidity().is_none()
                        && figures.workload.as_ref().is_none_or(|name| *name == case.case.workload.name)
                        && at.as_ref().is_none_or(|at| case.params.contains(at))
                };
                let (measured, interval) = match self.cases.iter().rfind(fits).zip(side) {
                    _ if figures.catalog.is_some() => {
                        (self.counted(figures, side, figures.at.get(index).copied()), None)
                    }
                    None => (None, None),
                    Some((case, side)) => measured(case, side, figures.unit),
                };
                pairings.push(Pairing { figures, at, published: *published, measured, interval });
            }
        }
        pairings
    }

    /// A catalog's rows for one run of some DDL, or its pages after so many `times`.
    fn counted(&self, figures: &PublishedFigures, side: Option<usize>, times: Option<f64>) -> Option<f64> {
        let fits = |it: &&Footprint| {
            Some(it.side) == side && figures.workload.as_ref().is_none_or(|name| name == it.workload)
        };
        let cost = self
            .footprints
            .iter()
            .find(fits)?
            .costs
            .iter()
            .find(|cost| Some(cost.catalog) == figures.catalog.as_deref())?;
        match figures.unit {
            Unit::Rows => Some(cost.rows as f64),
            Unit::Pages => Some(cost.after(times? as u64).pages as f64),
            _ => None,
        }
    }
}

fn measured(case: &JudgedCase, side: usize, unit: Unit) -> (Option<f64>, Option<Interval>) {
    match (unit, case.comparison(side).filter(|comparison| comparison.dropped_out.is_none())) {
        (Unit::Rate, _) => (case.rate(side), None),
        (Unit::Seconds, _) => (case.rate(side).map(f64::recip), None),
        (Unit::BytesPerOperation, _) => (case.metrics.value(Metric::MemoryGrowth, side), None),
        (Unit::Rows | Unit::Pages, _) => (None, None),
        (Unit::Ratio, comparison) => {
            comparison.map_or((None, None), |comparison| (comparison.ratio, comparison.interval))
        }
    }
}
