//! What one run of some DDL adds to the system catalogs, and what many runs make them grow by. Nothing is timed.

mod run;

use super::reader::{Reader, refuse_any};
use crate::bad_input;
use crate::experiment::description::{Description, List, WorkloadTable};
use crate::experiment::soak::Ddl;
use crate::experiment::{
    Case, Experiment, Files, Load, Method, Obstacles, Protocol, ScheduleReason, ScriptSource, Workload,
    WorkloadKind,
};
use crate::measure::planning::{self, Pilot, RESTART_AND_WARM_UP};
use crate::measure::{Budget, CaseRun, DataUse, Needs, Runner, Running, RunningSide, Start, StopRule};
use crate::store::{Plan, Round};
use anyhow::Result;
use rand::rngs::StdRng;
use std::time::Duration;

const USUAL_TIME: Duration = Duration::from_secs(10);

pub const READER: Reader = Reader { read, refuse_unheeded };

fn read(
    description: &Description,
    table: &WorkloadTable,
    files: &mut Files,
) -> Result<Option<Vec<Workload>>> {
    let Some(name) = &table.ddl else { return Ok(None) };
    if !toml::Table::try_from(WorkloadTable { name: None, ddl: None, ..table.clone() })?.is_empty() {
        return Err(bad_input!("a workload with `ddl` takes only a `name`"));
    }
    let script = ScriptSource::file(name, files)?;
    let ddl = Ddl {
        times: match List::items(&description.times) {
            [] => Ddl::DEFAULT_TIMES.into(),
            times => times.iter().map(|written| written.value.0).collect(),
        },
        rows_per_page: description.rows_per_page.as_ref().map(|written| written.value.0),
    };
    Ok(Some(vec![Workload {
        name: table.name.clone().unwrap_or_else(|| script.file_name().to_owned()),
        kind: WorkloadKind::Ddl(ddl),
        scripts: vec![script],
        protocol: Protocol::Simple,
        points: vec![Load::ONE.into()],
        in_sequence: false,
        suite: None,
    }]))
}

fn refuse_unheeded(description: &Description, Experiment { workloads, .. }: &Experiment) -> Result<()> {
    refuse_any([(
        (description.times.is_some() || description.rows_per_page.is_some())
            && workloads.iter().all(|it| it.ddl().is_none()),
        "`times` and `rows-per-page` are for workloads with `ddl`, and there is none",
    )])
}

impl Runner for Ddl {
    fn needs(&self, experiment: &Experiment, case: Case) -> Needs {
        Needs {
            obstacles: Obstacles::default().against_both(true, ScheduleReason::Uncompared),
            ends_by_itself: true,
            is_piloted: false,
            is_timed: false,
            is_steady: false,
            is_compared: false,
            has_clients: false,
            data: DataUse::Spends,
            warms_the_buffers: false,
            // It is counted without vacuums, and need not be durable.
            settings: &[("autovacuum", "off"), ("fsync", "off")],
            ..Needs::usual(experiment, case)
        }
    }

    fn conflicts(&self, experiment: &Experiment, _: Case) -> Vec<(bool, &'static str)> {
        vec![(
            experiment.has_existing_sides(),
            "the DDL is run hundreds of times, which would bloat an existing server's catalogs\n\
             hint: name its version, with --setup for what the DDL needs; without --ddl, `catalog URI` only reads",
        )]
    }

    fn forecast(&self, experiment: &Experiment, _: Case) -> Duration {
        (USUAL_TIME + RESTART_AND_WARM_UP) * experiment.sides.len() as u32
    }

    fn plan(&self, run: &CaseRun, pilot: &Pilot, _: &mut StdRng) -> Result<(Plan, Option<Round>)> {
        Ok((planning::plain(&run.case, pilot.obstacles, Duration::ZERO, false), None))
    }

    fn stop_rule(&self, _: &Method) -> StopRule<'static> {
        StopRule::Rounds(1)
    }

    fn announcement(&self, runs: &[CaseRun], _: &Budget) -> Option<String> {
        Some(format!("Counting what {} adds to the catalogs", runs[0].case.workload.name))
    }

    fn start(&self, side: &mut RunningSide, start: Start) -> Result<Box<dyn Running>> {
        let run = run::DdlRun::start(side, start.seed);
        Ok(Box::new(side.explained(run)?))
    }
}
