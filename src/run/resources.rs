//! Refuses a run that this machine cannot hold.

use super::{forecast, settings};
use crate::data::kept::Kept;
use crate::experiment::{Experiment, Load};
use crate::host::home::Home;
use crate::host::machine;
use crate::measure::Needs;
use crate::words;
use anyhow::Result;

/// What this machine can be known to lack without a server or a download.
pub fn require_resources(experiment: &Experiment, home: &Home) -> Result<()> {
    let together = experiment.most_running_together();
    for case in experiment.cases() {
        require_open_files(&experiment.needs(case), case.point.load, together)?;
    }
    if experiment.sides.iter().any(|side| side.server().is_none()) {
        settings::require_memory(experiment, 0)?;
    }
    let what = match (experiment.insert_benchmark(), &experiment.tables) {
        (Some(benchmark), _) => format!("with {} rows and their WAL", words::whole(benchmark.rows as f64)),
        (_, Some(tables)) => format!("at scale {}", tables.scale),
        _ if let Some(suite) = &experiment.suite => format!("at scale {}", suite.scale),
        _ if experiment.dump.is_some() => "with the dump's data".to_owned(),
        _ => "without data".to_owned(),
    };
    // Some of it may be there already. That is known, and checked, once the builds are.
    let (kept, [least, _]) = (Kept::open(home)?.bytes(), forecast::database_bytes(experiment));
    let require = |room: forecast::DiskNeed| {
        forecast::DiskNeed { bytes: room.bytes.saturating_sub(kept), ..room }.require(&what)
    };
    forecast::room(experiment, least, home)?.into_iter().try_for_each(require)
}

/// For so many sides at the same time.
pub fn require_open_files(needs: &Needs, load: Load, sides: usize) -> Result<()> {
    machine::require_open_files(Load { clients: needs.connections, ..load }.open_files() * sides)
}
