//! Where the machine cannot keep a server from connecting, refuses the data and scripts that could try.

use crate::bad_input;
use crate::experiment::Experiment;
use crate::experiment::dump::DumpContents;
use crate::script::{self, Names};
use crate::server::{Network, ServerEnv};
use anyhow::Result;

/// `dump` is what the experiment's holds.
pub fn refuse_ways_out(experiment: &Experiment, dump: Option<&DumpContents>, env: &ServerEnv) -> Result<()> {
    let Network::Unguarded(reason) = &env.network else { return Ok(()) };
    let mut found = Vec::from_iter(dump.map(|dump| ("the dump".to_owned(), dump.way_out.clone())));
    for side in &experiment.sides {
        found.extend(
            experiment.setup_of(side).map(|file| (file.path.display().to_string(), file.way_out.clone())),
        );
    }
    for source in experiment.scripted_workloads().flat_map(|workload| workload.scripts) {
        let way_out =
            source.parse(&mut Names::new())?.statements().find_map(|sql| script::way_out(sql.text()));
        found.push((source.name, way_out));
    }
    match found.into_iter().find_map(|(place, way_out)| Some((place, way_out?))) {
        Some((place, way_out)) => Err(bad_input!(
            "{place} has {way_out}, which could connect to another server, and this machine cannot prevent that: {reason}\n\
             hint: pass --allow-network if nothing in the data leads to a server that matters, or use Linux 5.5 or later \
             outside a container"
        )),
        None => Ok(()),
    }
}
