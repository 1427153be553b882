//! Goes on with a stored run, or gives a finished one more rounds.

use super::recorder::{Recorded, Recorder};
use super::resources::require_resources;
use super::{itinerary, unchanged};
use crate::experiment::description::{Description, MethodTable};
use crate::experiment::{Access, Experiment, Files, Method};
use crate::host::home::Home;
use crate::stats::{Confidence, Standing};
use crate::store::{CaseRecord, Ending, Run, Store, Totals};
use crate::{bad_input, password, progress, words};
use anyhow::Result;
use std::time::Duration;

/// For one case, unless --budget says otherwise.
const LONGEST_SHARPENING: f64 = 3600.0;

/// Of `wishes`, the precision, budget, rounds and gate are heeded. The budget is time beyond what was spent.
pub fn execute(run: Run, wishes: MethodTable, home: &Home, store: &mut Store) -> Result<Recorded> {
    let Run { id, mut header, mut cases, merged, complete, .. } = run;
    if merged.is_some() {
        return Err(bad_input!(
            "run {id} is merged from shards\nhint: resume each where it ran, and merge it again"
        ));
    }
    let Some(file) = header.pinned_file()? else {
        return Err(bad_input!("run {id} has no experiment to go on with"));
    };
    if file.contains(password::HIDDEN) {
        return Err(bad_input!(
            "run {id} had a password in a script or variable, which was not stored\nhint: start it anew"
        ));
    }
    unchanged::require_same_machine(&mut header)?;
    // Setups and commands name their files from there.
    if let Some(folder) = header.folder.as_ref().filter(|folder| folder.is_dir()) {
        std::env::set_current_dir(folder)?;
    }

    let is_sharpened = wishes.precision.is_some() || wishes.budget.is_some() || wishes.rounds.is_some();
    if is_sharpened && header.experiment.is_searching() {
        return Err(bad_input!(
            "run {id} is still searching\nhint: resume it without flags, and sharpen its proof afterwards"
        ));
    }

    let extra = wishes.budget.as_ref().map(|written| written.value.0);
    let (is_sharpening, has_a_precision) =
        (wishes.precision.is_some() || extra.is_some(), wishes.precision.is_some());
    let mut description = Description::parse(&format!("run {id}"), file.as_bytes(), None)?;
    let method = description.method.get_or_insert_default();
    method.rounds = wishes.rounds.or(method.rounds.take().filter(|_| !is_sharpening));
    method.precision = wishes.precision.or(method.precision.take());
    method.fail_if_slower = wishes.fail_if_slower.or(method.fail_if_slower.take());
    let stored = &header.experiment;
    let files = Files { allow_shell: stored.allow_shell, ..Files::default() };
    let resolved = description.resolve(files, true, stored.access == Access::WriteInPlace)?;
    let mut experiment = Experiment {
        memory_bytes: stored.memory_bytes,
        allow_network: stored.allow_network,
        inquiry: stored.inquiry.clone(),
        shard: stored.shard,
        ..resolved
    };
    experiment.method.is_sharpening = is_sharpening || stored.method.is_sharpening;
    experiment.require_a_rival_for_the_gate()?;
    unchanged::require_same_files(stored, &experiment.without_passwords())?;
    experiment.files_read.clone_from(&stored.files_read);
    require_resources(&experiment, home)?;

    let (own, mut more) = (itinerary::own_method(&experiment), Duration::ZERO);
    for (case, record) in
        experiment.cases().zip(&mut cases).filter(|(case, _)| experiment.needs(*case).is_compared)
    {
        record.reopen_if_invalid();
        let is_short = own.rounds.is_some_and(|rounds| record.rounds.len() < rounds);
        record.ending.take_if(|ending| is_short && *ending != Ending::DroppedOut);
        if is_sharpening {
            let time = sharpen(record, &experiment, &own, has_a_precision, extra);
            let sharers = experiment.workloads.iter().filter(|it| experiment.needs_of(it).is_one_sequence);
            more += if experiment.needs(case).is_one_sequence { time / sharers.count() as u32 } else { time };
        }
    }
    if is_sharpening {
        progress::note(&match more.is_zero() {
            true => format!("What run {id} has measured is that precise already"),
            false => format!(
                "Sharpening run {id}, for at most {}; --budget sets the time for each case",
                words::span(more)
            ),
        });
    }
    if complete && !is_sharpening && !cases.iter().any(|record| record.is_open(own.gate())) {
        progress::note(&format!("Run {id} is complete; --precision, --budget or --rounds would add to it"));
    }
    (header.experiment.method, header.experiment.file) = (experiment.method.clone(), experiment.file.clone());
    Recorder { id, header, earlier: cases, store, unstored: Default::default() }.carry_out(experiment, home)
}

/// Opens the case again unless it is precise enough, and returns the time that it gets.
fn sharpen(
    record: &mut CaseRecord,
    experiment: &Experiment,
    method: &Method,
    is_asked_for: bool,
    extra: Option<Duration>,
) -> Duration {
    /// The estimate of the noise is rough.
    const SAFETY: f64 = 2.0;
    let (sides, precision) = (experiment.sides.len(), method.precision);
    let is_in_doubt = |side: usize| {
        let Some((gate, speed)) = method.gate().zip(record.speed_between(0, side)) else {
            return false;
        };
        let trips = |fresh| gate.trips(speed, fresh, experiment.cases().count() * (sides - 1));
        gate.standing(speed, record.confidence()) != Standing::Within
            && !record.fresh_speed(side).is_some_and(trips)
    };
    let widths = (usize::from(sides > 1)..sides).filter(|side| record.dropout(*side).is_none());
    let widths = widths.map(|side| {
        record.estimate(side, Totals::speed).and_then(|it| it.half_width(Confidence::AfterEarlyStop))
    });
    let widest = widths.map(|width| width.unwrap_or(f64::INFINITY)).fold(0.0, f64::max);
    let is_done = match &record.ending {
        Some(Ending::DroppedOut) => true,
        _ if (1..sides).any(is_in_doubt) => false,
        Some(Ending::Precise) if !is_asked_for => true,
        ending => ending.is_some() && widest <= precision,
    };
    let needed = if precision > 0.0 { (SAFETY * (widest / precision).powi(2) - 1.0).max(1.0) } else { 1.0 };
    let time = extra.unwrap_or(Duration::from_secs_f64((record.seconds * needed).min(LONGEST_SHARPENING)));
    let Some(plan) = &mut record.plan else { return Duration::ZERO };
    let time = if is_done { Duration::ZERO } else { time };
    plan.budget = Duration::from_secs_f64(record.seconds) + time;
    record.ending.take_if(|_| !is_done);
    time
}
