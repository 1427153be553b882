//! Load that runs on a side beside the workload, and is not measured.

use super::point::Load;
use super::script_source::ScriptSource;

#[derive(Clone, Debug)]
pub struct Background {
    pub script: ScriptSource,
    pub clients: usize,
    /// Operations a second. None is as fast as it can.
    pub rate: Option<f64>,
}

impl Background {
    pub fn of(script: ScriptSource) -> Self {
        Background { script, clients: 1, rate: None }
    }

    pub fn load(&self) -> Load {
        Load { clients: self.clients, threads: 1 }
    }
}
