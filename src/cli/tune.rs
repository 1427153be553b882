//! `pgversus tune`.

use super::command::Exit;
use super::outputs;
use super::question::Question;
use crate::bad_input;
use crate::experiment::Experiment;
use crate::experiment::Setting;
use crate::experiment::inquiry::Inquiry;
use crate::experiment::soak::MemoryLimit;
use crate::experiment::tuning::{Tuning, TuningWishes, Varied};
use crate::run::search;
use anyhow::Result;
use clap::ArgMatches;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// In place of a setting's name.
const BY_EVIDENCE: &str = "auto";

const EXAMPLES: &str = "\
Examples:
  pgversus tune 18 -b tpcc-like -c 8
  pgversus tune '18 prod.conf' --restore app.dump --queries queries/ --budget 10m --memory 16GB
  pgversus tune 18 -f report.sql --setup schema.sql --vary work_mem=4MB..1GB --vary jit

--budget is for the search and its proof together, without loading [default: 20m].";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Tune {
    /// The side to start from, as for `compare`
    side: String,
    /// The file for the lines that were proved. It is empty if none were
    #[arg(short, long, value_name = "FILE", default_value = "tuned.conf")]
    output: PathBuf,
    /// Try only the settings named: NAME, NAME=A,B,C or NAME=LOW..HIGH. `auto` adds those that the evidence points to
    #[arg(long, value_name = "SETTING")]
    vary: Vec<Varied>,
    /// Leave these settings as the side has them
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Setting::name_from)]
    keep: Vec<String>,
    /// The memory that must be enough with all clients busy: an amount, or a percentage [default: the machine's]
    #[arg(long, value_name = "AMOUNT")]
    memory: Option<MemoryLimit>,
    #[command(flatten)]
    question: Question,
}

impl Tune {
    pub(super) fn execute(self, matches: &ArgMatches, json: bool) -> Result<Exit> {
        let Tune { side, output, vary, keep, memory, question } = self;
        let prepare = |experiment: Experiment| {
            let machines = experiment.memory_bytes;
            let memory_bytes = match memory {
                None | Some(MemoryLimit::Auto) => machines,
                Some(limit) => limit.bytes(machines, 0).filter(|bytes| *bytes <= machines).ok_or_else(|| {
                    bad_input!("--memory cannot be more than this machine has, since what is proposed is measured here")
                })?,
            };
            let mut varied = BTreeMap::<_, Vec<_>>::new();
            vary.iter().for_each(|it| varied.entry(it.name.clone()).or_default().extend(it.values.clone()));
            let wishes = TuningWishes {
                budget: experiment.method.budget.unwrap_or(Tuning::DEFAULT_BUDGET),
                memory_bytes,
                follows_evidence: varied.remove(BY_EVIDENCE).is_some() || varied.is_empty(),
                varied,
                kept: keep.iter().cloned().collect(),
                output: std::path::absolute(&output)?,
            };
            let tuning = Tuning { wishes, is_searching: true, ..Tuning::default() };
            search::check_tuning(&experiment, &tuning)?;
            outputs::check_tuned_file(&tuning.wishes.output, &experiment.files_named)?;
            Ok(Experiment { inquiry: Some(Inquiry::Tuning(Box::new(tuning))), ..experiment })
        };
        let command = super::measure::SearchCommand { name: "tune", prepare: &prepare, search: None };
        question.execute(vec![side], Some(command), matches, json)
    }
}
