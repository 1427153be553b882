//! A study's published figures, each with ours for the same point if we have one.

use super::{Analysis, JudgedCase};
use crate::experiment::{Figures, Param, Unit};
use crate::stats::Interval;

pub struct Pairing<'a> {
    pub figures: &'a Figures,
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
                    None => (None, None),
                    Some((case, side)) => measured(case, side, figures.unit),
                };
                pairings.push(Pairing { figures, at, published: *published, measured, interval });
            }
        }
        pairings
    }
}

fn measured(case: &JudgedCase, side: usize, unit: Unit) -> (Option<f64>, Option<Interval>) {
    match (unit, case.comparison(side).filter(|comparison| comparison.timed_out.is_none())) {
        (Unit::Rate, _) => (case.rate(side), None),
        (Unit::Seconds, _) => (case.rate(side).map(f64::recip), None),
        (Unit::Ratio, comparison) => {
            comparison.map_or((None, None), |comparison| (comparison.ratio, comparison.interval))
        }
    }
}
