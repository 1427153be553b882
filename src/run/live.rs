//! Surveys a live database's catalogs, once or again and again. It changes nothing there.

use super::recorder::Recorded;
use crate::existing::Existing;
use crate::experiment::{Experiment, Side};
use crate::host::interrupt::{self, PendingCleanup};
use crate::progress;
use crate::store::{BuildInfo, ExistingRecord, Header, Run, SideRecord, Store, Survey, Watch};
use anyhow::{Context, Result};
use std::time::{Duration, Instant};

pub struct Timing {
    /// None is once.
    pub every: Option<Duration>,
    /// None is until it is interrupted.
    pub length: Option<Duration>,
}

/// `show` gets the run after each survey. An error means that nothing was stored.
pub fn execute(
    side: Side,
    timing: &Timing,
    store: &mut Store,
    mut show: impl FnMut(&Run) -> Result<()>,
) -> Result<Recorded> {
    let server = Existing::reach(side.server().context("the side is no server")?)?;
    // A connection each time, so that a restart of the server costs one survey, and we hold none in between.
    let survey = || Survey::take(&mut server.target().connect_and_watch()?, server.version);
    let (began, mut latest) = (Instant::now(), survey()?);
    let record = SideRecord {
        build: BuildInfo { version: server.version_name.clone(), ..BuildInfo::default() },
        existing: Some(ExistingRecord {
            encrypted: server.target().is_encrypted(),
            ..ExistingRecord::default()
        }),
        ..SideRecord::default()
    };
    let blank = Header::new(&Experiment { sides: vec![side], ..Experiment::default() }, 0)?;
    let header = Header { started: latest.time, sides: vec![record], is_preparing: false, ..blank };
    let id = store.begin_run(&header)?;
    let mut run = Run { id, header, complete: false, cases: Vec::new(), watch: None, merged: None };

    // Ctrl-C is the usual end of it, and is to bring the report.
    let _cleanup = timing.every.map(|_| PendingCleanup::begin());
    let mut watch = || loop {
        let known = run.watch.as_ref().map(|watch| &watch.latest.catalogs);
        latest.catalogs.retain(|name, bloat| known.and_then(|known| known.get(name)) != Some(bloat));
        store.save_survey(&run.id, &latest)?;
        run.watch = Some(Watch::add(run.watch.take(), run.header.started, latest.clone()));
        show(&run)?;
        latest = loop {
            let Some(every) = timing.every else { return anyhow::Ok(()) };
            // Those that were missed are not made up for.
            let next = every.mul_f64(began.elapsed().div_duration_f64(every).floor() + 1.0);
            if timing.length.is_some_and(|length| next > length)
                || interrupt::sleep_until(began + next).is_err()
            {
                return Ok(());
            }
            match survey() {
                Ok(survey) => break survey,
                Err(_) if interrupt::check().is_err() => return Ok(()),
                Err(error) => progress::note(&format!("warning: a survey is left out: {error:#}")),
            }
        };
    };
    let cut_off_by = watch().and_then(|()| store.set_complete(&run.id, true)).err();
    Ok(Recorded { id: run.id, cut_off_by, unstored: Default::default() })
}
