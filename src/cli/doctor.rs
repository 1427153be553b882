//! `pgversus doctor`.

use super::command::{open_home, print, print_json};
use crate::analysis::Analysis;
use crate::analysis::diagnosis::{self, Checkup, Noise};
use crate::experiment::description::{Description, List, MethodTable, SideEntry, Written};
use crate::experiment::values::Time;
use crate::experiment::{Experiment, Files};
use crate::host::cpus::Cpus;
use crate::host::home::Home;
use crate::host::lock::MachineLock;
use crate::host::survey::{self, MachineSurvey};
use crate::observe::machine_load::CpuTimes;
use crate::observe::perf;
use crate::store::Store;
use crate::{bad_input, builds, driver, report, run};
use anyhow::{Context, Result, bail};
use serde_json::json;
use std::time::Duration;

const WATCHING: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct DoctorArguments {
    /// The side that is compared with itself, to measure the noise
    #[arg(default_value = "18")]
    side: String,
    /// How long that takes
    #[arg(long, value_name = "TIME", default_value = "15s")]
    budget: Written<Time>,
    /// Leave that out, and with it any download
    #[arg(long, conflicts_with_all = ["side", "budget"])]
    no_noise: bool,
}

impl DoctorArguments {
    pub fn execute(self, json: bool) -> Result<()> {
        let (home, experiment) = (open_home()?, (!self.no_noise).then(|| self.experiment()).transpose()?);
        let checks = diagnosis::checks(&examine(&home)?);
        if !json {
            print(&report::doctor::checks(&checks))?;
        }
        let noise = experiment.map(|experiment| measure_noise(experiment, &home)).transpose();
        match (json, &noise) {
            (true, _) => print_json(
                &json!({ "format": report::json::FORMAT, "checks": checks, "noise": noise.as_ref().ok() }),
            )?,
            (false, Ok(Some(noise))) => print(&report::doctor::noise(noise))?,
            (false, _) => {}
        }
        noise.map(drop).context("cannot measure the noise")
    }

    fn experiment(self) -> Result<Experiment> {
        let description = Description {
            sides: List::of(vec![SideEntry::Argument(self.side); 2]),
            method: Some(MethodTable {
                budget: Some(self.budget),
                precision: "0".parse().ok(),
                ..MethodTable::default()
            }),
            ..Description::default()
        };
        let experiment = description.resolve(Files::default(), false, false)?;
        match experiment.sides[0].server() {
            Some(_) => Err(bad_input!(
                "doctor looks at this machine\nhint: for a server's noise, `compare` it with itself"
            )),
            None => Ok(experiment),
        }
    }
}

fn examine(home: &Home) -> Result<Checkup> {
    let cpus = Cpus::allowed()?;
    let (before, swapped) = (CpuTimes::take(&cpus)?, survey::pages_swapped());
    std::thread::sleep(WATCHING);
    let spent = CpuTimes::take(&cpus)?.since(&before);
    Ok(Checkup {
        busy: spent.busy.div_duration_f64(spent.capacity),
        stolen: spent.stolen.div_duration_f64(spent.capacity),
        pages_swapped: survey::pages_swapped().zip(swapped).map_or(0, |(after, before)| after - before),
        survey: MachineSurvey::take(&home.scratch()?)?,
        has_io_uring: driver::has_io_uring(),
        missing_tools: builds::missing_tools(&["cc", "make", "git", "bison", "flex", "perl"]),
        no_perf: perf::obstacle(),
    })
}

fn measure_noise(experiment: Experiment, home: &Home) -> Result<Noise> {
    let (mut store, _turn) = (Store::in_memory()?, MachineLock::take(true)?);
    let recorded = run::execute(experiment, rand::random(), home, &mut store)?;
    recorded.cut_off_by.map_or(Ok(()), Err)?;
    let run = store.run(&recorded.id)?;
    let analysis = Analysis::of(&run)?;
    if let Some(cause) = analysis.cases.iter().find_map(|case| case.cause_of_invalidity()) {
        bail!("{cause}");
    }
    Noise::of(&analysis).context("it takes two rounds\nhint: raise --budget")
}
