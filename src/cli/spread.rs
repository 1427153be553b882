//! The flags that spread an experiment over machines, or share one with other runs.

use super::command::Exit;
use super::outputs::Outputs;
use crate::bad_input;
use crate::experiment::{Experiment, Shard};
use crate::host::home::Home;
use crate::run::slurm;
use crate::store::{Store, Unstored};
use anyhow::Result;

#[derive(clap::Args, Default)]
pub struct Spread {
    /// Do only this share of the experiment; --export writes it for `merge`
    #[arg(long, value_name = "I/N", help_heading = "Machines")]
    pub shard: Option<Shard>,
    /// Run N shards as an exclusive job array on Slurm, and merge them [default: one for each case]
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, conflicts_with = "shard", help_heading = "Machines",
          value_parser = clap::value_parser!(u16).range(1..=Shard::MOST as i64))]
    pub slurm: Option<Option<u16>>,
    /// More arguments for sbatch, such as '--partition=big --time=4:00:00'
    #[arg(
        long,
        value_name = "ARGUMENTS",
        requires = "slurm",
        allow_hyphen_values = true,
        help_heading = "Machines"
    )]
    sbatch: Option<String>,
    /// Give up if another run is measuring on this machine, instead of waiting for it
    #[arg(long, help_heading = "Machines")]
    pub no_wait: bool,
}

impl Spread {
    pub(super) fn check(&self, experiment: &Experiment, is_a_search: bool) -> Result<()> {
        match self.shard.is_some() || self.slurm.is_some() {
            true if is_a_search => {
                Err(bad_input!("each step of a search needs the last, so it cannot be shared out"))
            }
            true if experiment.sides.iter().any(|side| side.server().is_some()) => Err(bad_input!(
                "shards would all load the same existing server at once\nhint: run it from one machine"
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn on_slurm(
        &self,
        experiment: &Experiment,
        seed: u64,
        home: &Home,
        outputs: &Outputs,
        json: bool,
    ) -> Result<Exit> {
        let options = shlex::split(self.sbatch.as_deref().unwrap_or_default());
        let options = options.ok_or_else(|| bad_input!("--sbatch has a quote that is not closed"))?;
        let mut store = Store::open_to_write(home)?;
        let harvest =
            slurm::execute(experiment, self.slurm.flatten().map(usize::from), &options, seed, home)?;
        let merged = store.merge(&harvest.exports, false);
        if merged.is_ok() && harvest.cut_off_by.is_none() {
            std::fs::remove_dir_all(harvest.folder)?;
        }
        let exit =
            merged.and_then(|id| outputs.show(&store, &mut store.run(&id)?, &mut Unstored::default(), json));
        harvest.cut_off_by.map_or(exit, Err)
    }
}
