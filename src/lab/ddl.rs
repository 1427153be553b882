//! What one run of some DDL adds to the system catalogs, and what many runs make them grow by.

use super::site::Site;
use super::tenure::Tenure;
use super::{Trial, plan};
use crate::driver::{Program, Walk};
use crate::observe::footprint::Baseline;
use crate::observe::relations::{self, Relation};
use crate::observe::statement::Request;
use crate::progress;
use crate::store::{CaseRecord, Conditions, DdlRecord, Ending, Measurement, Round, Totals};
use crate::wire::Connection;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Enough for a catalog that gains few rows to need several new pages.
const MOST_REPEATS: u64 = 300;
const TIME_FOR_REPEATS: Duration = Duration::from_secs(15);

pub fn measure(trial: &Trial, seed: u64) -> Result<CaseRecord> {
    progress::note(&format!("Counting what {} adds to the catalogs", trial.workload.name));
    let (start, order) = (Instant::now(), Vec::from_iter(0..trial.contenders.len()));
    let measure = |side: &usize| {
        let mut site = Site::start_all(trial, &[*side], Ok)?.pop().context("the server did not start")?;
        let outcome = on_site(&mut site, seed);
        let totals = Totals { ddl: Some(site.explained(outcome)?), ..Totals::default() };
        Site::stop_all([site]).map(|()| Measurement { totals, ..Measurement::default() })
    };
    let sides = order.iter().map(measure).collect::<Result<_>>()?;
    Ok(CaseRecord {
        plan: Some(plan::for_one_run(&trial.experiment.method)),
        ending: Some(Ending::RoundsDone),
        seconds: start.elapsed().as_secs_f64(),
        rounds: vec![Round {
            conditions: Conditions { seed, start_order: order, ..Conditions::default() },
            sides,
        }],
        sizes: trial.sizes.to_vec(),
        ..CaseRecord::default()
    })
}

fn on_site(site: &mut Site, seed: u64) -> Result<DdlRecord> {
    let (program, target, version) = (&site.trial.programs[site.side], site.target()?, site.version());
    let mut walk = Walk::new(program, seed)?;
    let baseline = Baseline::take(&mut site.administer()?)?;
    let mut session = target.connect()?;
    run(program, &mut walk, &mut session)?;
    session.query("RESET ALL; RESET ROLE")?;
    let (mut additions, relations) = baseline.what_stands(&mut session)?;
    drop(session);
    site.tenure.iter_mut().try_for_each(|tenure| Tenure::take_activity(tenure).map(drop))?;

    let mut admin = site.administer()?;
    baseline.complete(&mut admin, &mut additions)?;
    // Our own schemas will go into pg_namespace.
    let names = Vec::from_iter(additions.keys().map(String::as_str).filter(|name| *name != "pg_namespace"));
    let mut growth = BTreeMap::<String, Vec<(u64, Relation)>>::new();
    let mut note_sizes = |repeats: u64| {
        for (name, now) in relations::some_catalogs(&mut admin, version, &names)? {
            let steps = growth.entry(name).or_default();
            steps.extend(
                steps
                    .last()
                    .is_none_or(|(_, last)| now.all_bytes() > last.all_bytes())
                    .then_some((repeats, now)),
            );
        }
        anyhow::Ok(())
    };
    note_sizes(0)?;
    let (began, mut repeats) = (Instant::now(), 0);
    let mut repeat = |number: u64| {
        // In a schema of its own, so that its names are free.
        let (mut session, schema) = (target.connect()?, format!("pgversus_run_{number}"));
        session.query(&format!(
            "CREATE SCHEMA {schema}; SELECT set_config('search_path', '{schema}, ' || current_setting('search_path'), false)"
        ))?;
        run(program, &mut walk, &mut session)?;
        // As its end would, but that happens behind our back.
        anyhow::Ok(session.query("DISCARD TEMP")?)
    };
    let mut no_repeats = None;
    while no_repeats.is_none() && repeats < MOST_REPEATS && began.elapsed() < TIME_FOR_REPEATS {
        no_repeats = repeat(repeats).err().map(|trouble| super::cause_of(&trouble).lines().take(1).collect());
        crate::host::interrupt::check()?;
        repeats += u64::from(no_repeats.is_none());
        note_sizes(repeats)?;
    }
    let block_bytes = admin.query_row("SHOW block_size")?.get(0)?;
    Ok(DdlRecord { block_bytes, additions, relations, repeats, growth, no_repeats })
}

fn run(program: &Program, walk: &mut Walk, session: &mut Connection) -> Result<()> {
    walk.begin(0);
    while let Some(drawn) = walk.next_statement()? {
        let (request, mut captured) = (Request { text: drawn.text, parameters: drawn.parameters }, Ok(()));
        let outcome = request.run(session, true, |frame| {
            if captured.is_ok() {
                captured = walk.take(frame);
            }
        });
        outcome
            .map_err(anyhow::Error::from)
            .and(captured)
            .with_context(|| program.place_of(drawn.command))?;
    }
    Ok(())
}
