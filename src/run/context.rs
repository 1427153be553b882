//! What all of a run's cases share.

use crate::driver::Options;
use crate::existing::Existing;
use crate::experiment::{Experiment, Side, Workload};
use crate::server::{Build, ServerEnv};

/// What all of a run's cases share.
pub struct RunContext<'a> {
    /// For each side that we start.
    pub builds: &'a [Build],
    /// For each side.
    pub servers: &'a [Option<Existing>],
    pub tools: Option<&'a Build>,
    pub env: &'a ServerEnv,
}

pub fn options<'a>(experiment: &'a Experiment, workload: &Workload, side: &Side) -> Options<'a> {
    Options {
        protocol: workload.protocol_on(side),
        scale: experiment.scale_variable(workload),
        variables: &experiment.variables,
        allow_shell: experiment.allow_shell,
        driving: experiment.needs_of(workload).driving,
        preamble: "",
    }
}

/// The experiment without its existing servers.
pub fn on_own_servers(experiment: &Experiment) -> Experiment {
    let mut own = experiment.clone();
    own.sides.retain(|side| side.server().is_none());
    own
}
