//! The sides at one point of the sweep over settings: made ready, tried, and measured.

use super::itinerary::{self, Batch};
use super::visits::Visits;
use super::{Means, options, rehearsal, settings};
use crate::builds::Build;
use crate::driver::{Options, Program};
use crate::existing::Schema;
use crate::experiment::{Case, Driver, Experiment, Method, ScriptSource, Workload};
use crate::lab::{self, Contender, Pgbench, Trial, Venue};
use crate::script::words_of;
use crate::server::{Sizes, Template};
use crate::store::{CaseRecord, Examination, SideRecord};
use anyhow::{Context, Result};
use rand::RngExt;
use rand::rngs::StdRng;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

pub struct Stage<'a> {
    /// At the point.
    experiment: &'a Experiment,
    visits: &'a Visits<'a>,
    means: &'a Means<'a>,
    contenders: Vec<Contender<'a>>,
    pub records: Vec<SideRecord>,
    sizes: Vec<Sizes>,
    /// For each side, see [`rehearsal::maintaining_names`].
    maintaining: Vec<BTreeSet<String>>,
    /// By workload. The number of clients changes no plan.
    examined: RefCell<BTreeMap<String, Vec<Examination>>>,
}

/// For each workload's name, the share of its operations that are known to write on some side.
pub type WritingShares = BTreeMap<String, f64>;

/// What one step's trial borrows.
struct Props<'a> {
    /// Queries share one, since it holds them all.
    experiment: Rc<Experiment>,
    programs: Vec<Arc<Program>>,
    preparations: Vec<Arc<Program>>,
    pgbench: Option<Pgbench<'a>>,
}

/// Running a soak's script once more would be outside its limit on memory.
pub fn awaits_examination(workload: &Workload, record: &CaseRecord) -> bool {
    workload.soak.is_none()
        && workload.ddl.is_none()
        && !record.is_invalid()
        && record.examinations.is_empty()
}

impl<'a> Stage<'a> {
    /// `grounds` has the build and the data of each side that we start.
    pub fn set(
        experiment: &'a Experiment,
        visits: &'a Visits<'a>,
        means: &'a Means<'a>,
        grounds: &[(&'a Build, &'a Template<'a>)],
        schemas: &'a [Schema<'a>],
    ) -> Result<Self> {
        let mut stage = Stage {
            experiment,
            visits,
            means,
            contenders: Vec::new(),
            records: Vec::new(),
            sizes: Vec::new(),
            maintaining: Vec::new(),
            examined: RefCell::default(),
        };
        for (index, side) in experiment.sides.iter().enumerate() {
            let among_own = experiment.sides[..index].iter().filter(|side| side.server().is_none()).count();
            let described = match visits.guest(index) {
                Some(guest) => super::visits::describe(experiment, guest, schemas),
                None => settings::describe(experiment, side, grounds[among_own].0, grounds[among_own].1),
            };
            let (venue, record) = described.with_context(|| experiment.on(index))?;
            stage.sizes.push(match &venue {
                Venue::Own(own) => own.template.loaded.sizes,
                Venue::Existing { .. } => Sizes { database_bytes: record.database_bytes, disk_bytes: None },
            });
            stage.maintaining.push(match &venue {
                Venue::Own(own) => rehearsal::maintaining_names(own).with_context(|| experiment.on(index))?,
                Venue::Existing { .. } => BTreeSet::new(),
            });
            stage.contenders.push(Contender { name: &side.name, venue });
            stage.records.push(record);
        }
        super::parameters::load(experiment, &stage.contenders)?;
        Ok(stage)
    }

    /// Tries the workloads that `shares` does not have yet.
    pub fn rehearse(&self, batches: &[Batch], shares: &mut WritingShares) -> Result<()> {
        for batch in batches {
            let steps = Vec::from_iter(batch.iter().map(|entry| entry.case.workload));
            for (step, workload) in steps.iter().enumerate() {
                if !shares.contains_key(&workload.name) {
                    let most = (0..self.contenders.len()).try_fold(0.0, |most, side| {
                        let share = self.rehearse_on(side, workload, &steps[..step]);
                        share.map(|share| share.max(most)).with_context(|| self.experiment.on(side))
                    })?;
                    shares.insert(workload.name.clone(), most);
                }
            }
        }
        Ok(())
    }

    fn rehearse_on(&self, side: usize, workload: &Workload, earlier: &[&Workload]) -> Result<f64> {
        let maintains =
            |script: &ScriptSource| words_of(&script.text).any(|word| self.maintaining[side].contains(&word));
        match &self.contenders[side].venue {
            // Its statements are our own, and each step needs all those before it.
            _ if workload.step.is_some() => Ok(1.0),
            // Its pilot tries it, and a mistake in it is a result.
            Venue::Own(_) if workload.is_a_query() => {
                Ok(f64::from(!workload.only_queries() || workload.scripts.iter().any(maintains)))
            }
            Venue::Existing { guest, .. } if workload.is_a_query() => guest.writing_share(workload),
            Venue::Own(own) => rehearsal::on_own_server(
                self.experiment,
                &self.experiment.sides[side],
                own,
                workload,
                earlier,
                maintains,
            ),
            Venue::Existing { guest, schema } => {
                self.visits.rehearse(self.experiment, side, guest, *schema, workload, earlier)
            }
        }
    }

    /// Goes on with the batch's `records`. `whole` is the experiment with all its points. `save` gets records with the
    /// place of the first in the batch.
    pub fn measure(
        &self,
        whole: &Experiment,
        batch: &Batch,
        mut records: Vec<CaseRecord>,
        shares: &WritingShares,
        random: &mut StdRng,
        mut save: impl FnMut(usize, &[CaseRecord]) -> Result<()>,
    ) -> Result<()> {
        let mut props = Vec::<Props>::new();
        for entry in batch {
            let shared = props.first().filter(|_| entry.case.workload.is_a_query());
            let experiment =
                shared.map_or_else(|| experiment_for(whole, entry.case), |it| it.experiment.clone());
            props.push(self.props(experiment, entry.case)?);
        }
        let mut trials = Vec::from_iter(
            batch.iter().zip(&props).map(|(entry, props)| self.trial(whole, entry.case, props, shares)),
        );
        records.iter_mut().for_each(|record| record.sizes.clone_from(&self.sizes));
        let (workload, mut save_one) =
            (batch[0].case.workload, |place, record: &CaseRecord| save(place, std::slice::from_ref(record)));
        if workload.is_a_query() {
            trials = lab::measure_queries(&trials, &mut records, random, save_one)?;
        } else if workload.in_sequence {
            lab::measure_sequence(&trials, &mut records, random, |all| save(0, all))?;
        } else {
            records = vec![trials[0].measure(records.remove(0), random, |record| save_one(0, record))?];
        }
        if trials.iter().zip(&records).any(|(trial, record)| awaits_examination(trial.workload, record)) {
            self.examine(&trials, &mut records, random)?;
            if whole.method.profile {
                lab::add_profiles(&trials, &mut records, random.random())?;
            }
            save(0, &records)?;
        }
        Ok(())
    }

    fn examine(&self, trials: &[Trial], records: &mut [CaseRecord], random: &mut StdRng) -> Result<()> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (step, (trial, record)) in trials.iter().zip(&mut *records).enumerate() {
            // A side that timed out gets less time for its results.
            match self.examined.borrow().get(&trial.workload.name).filter(|_| record.dropouts.is_empty()) {
                _ if !awaits_examination(trial.workload, record) => {}
                Some(known) if trial.workload.step.is_none() => record.examinations.clone_from(known),
                _ if trial.workload.is_a_query() => {
                    groups.entry((trial.only_reads(), 0)).or_default().push((trial, record))
                }
                _ => groups.entry((false, step)).or_default().push((trial, record)),
            }
        }
        for mut group in groups.into_values() {
            lab::add_examinations(&mut group, random.random())?;
            for (trial, record) in group.iter().filter(|(_, record)| record.dropouts.is_empty()) {
                self.examined.borrow_mut().insert(trial.workload.name.clone(), record.examinations.clone());
            }
        }
        Ok(())
    }

    /// Measures one case until it `is_settled`, and keeps nothing.
    pub fn probe(
        &self,
        whole: &Experiment,
        case: Case,
        shares: &WritingShares,
        random: &mut StdRng,
        is_settled: &(dyn Fn(&CaseRecord) -> bool + Sync),
    ) -> Result<CaseRecord> {
        let props = self.props(experiment_for(whole, case), case)?;
        Trial { is_settled: Some(is_settled), ..self.trial(whole, case, &props, shares) }.measure(
            CaseRecord::default(),
            random,
            |_| Ok(()),
        )
    }

    fn trial<'b>(
        &'b self,
        whole: &Experiment,
        case: Case<'b>,
        props: &'b Props,
        shares: &WritingShares,
    ) -> Trial<'b> {
        Trial {
            title: whole.title(case),
            contenders: &self.contenders,
            sizes: &self.sizes,
            programs: &props.programs,
            preparations: &props.preparations,
            workload: case.workload,
            load: case.point.load,
            needs_whole_schedule: whole.needs_whole_schedule(case),
            experiment: &props.experiment,
            pgbench: props.pgbench.as_ref(),
            known_writing_share: shares[&case.workload.name],
            layout: None,
            confirms: false,
            is_settled: None,
        }
    }

    fn props(&self, experiment: Rc<Experiment>, case: Case) -> Result<Props<'a>> {
        let programs = |workload: &Workload| {
            let compile = |(index, side)| {
                let options = options(&experiment, workload, side);
                let (scripts, preamble) = self.visits.script_for(workload, index, options.protocol);
                Program::compile(&scripts, &Options { preamble: &preamble, ..options }).map(Arc::new)
            };
            experiment
                .sides
                .iter()
                .enumerate()
                .filter(|_| !workload.scripts.is_empty())
                .map(compile)
                .collect::<Result<_>>()
        };
        let pgbench = self.means.tools.filter(|_| experiment.driver == Driver::Pgbench);
        Ok(Props {
            programs: programs(case.workload)?,
            preparations: case.workload.preparation().as_ref().map_or(Ok(Vec::new()), programs)?,
            pgbench: pgbench
                .map(|build| Pgbench::new(&experiment, case.workload, build, self.means.yard))
                .transpose()?,
            experiment,
        })
    }
}

fn experiment_for(whole: &Experiment, case: Case) -> Rc<Experiment> {
    let mut experiment = Experiment { driving: whole.driving_of(case.workload), ..whole.at(case.point) };
    experiment.method = Method { time: experiment.method.time, ..itinerary::own_method(whole) };
    Rc::new(experiment)
}
