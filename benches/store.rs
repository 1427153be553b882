//! How long a large store takes to list and report. One real case of 30 rounds is repeated 100 and 1000 times.

mod common;

use anyhow::{Result, ensure};
use common::{VERSION, compare};
use pgversus::experiment::Load;
use pgversus::host::home::Home;
use pgversus::store::Store;
use std::process::Stdio;
use std::time::Instant;

fn main() -> Result<()> {
    compare(&[VERSION, VERSION, "--rounds", "30", "--budget", "20s"])?;
    let mut run = Store::open(&Home::at(common::home_folder()))?.run("last")?;
    for cases in [100, 1000] {
        let folder = tempfile::tempdir()?;
        let points = (1..=cases).map(|clients| Load { clients, threads: 1 }.into());
        run.header.experiment.workloads[0].points = points.collect();
        let mut store = Store::open(&Home::at(folder.path()))?;
        let id = store.begin_run(&run.header)?;
        store.save_cases(&id, (0..cases).map(|position| (position, &run.cases[0])))?;
        store.set_complete(&id, true)?;

        for line in
            ["list", "report", "report --json", "report --markdown page.md", "report --html page.html"]
        {
            let (mut command, began) = (common::command(), Instant::now());
            command.args(line.split(' ')).current_dir(&folder).env("PGVERSUS_HOME", folder.path());
            ensure!(command.stdout(Stdio::null()).stderr(Stdio::null()).status()?.success(), "{line} failed");
            println!("{cases} cases, {line}: {:.3} s", began.elapsed().as_secs_f64());
        }
    }
    Ok(())
}
