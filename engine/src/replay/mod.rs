//! Readies a captured query for the restored data: draws the values that it lacks, finds the keys that must be new, and
//! tries it. Everything happens in a transaction that is rolled back.

mod generic_plan;
mod new_keys;
mod roles;
mod sample;
mod stand_in;
mod trial;

pub use generic_plan::shape;

use crate::experiment::Query;
use crate::script::{QueryValues, Rows, Script};
use crate::store::ReplayRecord;
use crate::version::Version;
use crate::wire::Connection;
use anyhow::{Result, bail};
use generic_plan::{GenericPlan, undone};
use sample::Sampler;
use std::sync::Arc;
use trial::Trial;

/// `session` is in a transaction. The error says why the query cannot be run.
pub fn prepare(
    session: &mut Connection,
    version: Version,
    script: &Script,
    query: &Query,
) -> Result<(QueryValues, ReplayRecord)> {
    let (mut values, mut record) = (query.values(), ReplayRecord::default());
    let is_drawn = query.parameters.is_none() && !script.parameters_to_draw().is_empty();
    let inserts =
        script.statements().any(|sql| crate::script::words_of(sql.text()).any(|word| word == "insert"));
    if is_drawn && !version.can_force_generic_plans() {
        bail!("drawing its values takes a side of PostgreSQL 12 or later");
    }
    if (is_drawn || inserts) && version.can_force_generic_plans() {
        let sampler = undone(session, |session| {
            let plans = GenericPlan::of_each(session, script)?;
            values.new_keys = new_keys::find(session, &plans)?;
            is_drawn.then(|| Sampler::new(session, script, &plans, query.notes)).transpose()
        })?;
        match sampler {
            Some(sampler) => {
                values.rows = Arc::new(closest_work(session, script, query, &sampler, &values)?);
                record.stand_ins = sampler.stand_ins();
            }
            None => new_keys::add_their_copies(&mut values, script.parameters_to_draw().len()),
        }
    }
    record.new_keys = values.new_keys.iter().map(|(parameter, _)| parameter + 1).collect();
    let rows = Trial { session, script }.rows_that_work(&values)?;
    Ok((QueryValues { rows, ..values }, record))
}

/// Nothing tells how wide a range was or how long a list, but for the work that it made in production.
fn closest_work(
    session: &mut Connection,
    script: &Script,
    query: &Query,
    sampler: &Sampler,
    values: &QueryValues,
) -> Result<Rows> {
    const USUAL: usize = 1;
    let wanted = [query.notes.rows, query.notes.buffers];
    if !sampler.has_extents() || wanted == [None; 2] {
        return Ok(sampler.rows(USUAL));
    }
    let (mut trial, mut closest) = (Trial { session, script }, (f64::MAX, USUAL));
    for extent in 0..stand_in::EXTENTS {
        let candidate = QueryValues { rows: Arc::new(sampler.rows(extent)), ..values.clone() };
        let Some(work) = trial.work(&candidate)? else { break };
        let gap = |(done, wanted): (&f64, &Option<f64>)| {
            wanted.map_or(0.0, |it| ((done + 1.0) / (it + 1.0)).ln().abs())
        };
        let distance: f64 = work.iter().zip(&wanted).map(gap).sum();
        if distance < closest.0 {
            closest = (distance, extent);
        } else if distance > closest.0 + 1.0 {
            break;
        }
    }
    Ok(sampler.rows(closest.1))
}
