//! From a description to its soaks and its DDL.

use super::{Description, List, WorkloadTable};
use crate::bad_input;
use crate::experiment::soak::{Ddl, Soak};
use crate::experiment::{Files, Load, Protocol, ScriptSource, Workload};
use anyhow::Result;

impl Description {
    pub(super) fn is_a_soak(&self, table: &WorkloadTable) -> bool {
        table.soak.or(self.soak) == Some(true) && table.ddl.is_none()
    }

    /// A job becomes a script, which runs once unless it has a time.
    pub(super) fn soaked(&self, mut workload: Workload) -> Result<Workload> {
        let job = workload.job.take();
        if job
            .as_ref()
            .is_some_and(|job| job.command.is_some() || job.before_each.is_some() || job.fresh || job.cold)
            || workload.in_sequence
            || self.connect == Some(true)
        {
            return Err(bad_input!(
                "a soak keeps its server and its connections from start to end, so -C, --sequence, --job-command, \
                 --before-each, --fresh and --cold do not apply\nhint: DISCARD TEMP ends a script as a logout would"
            ));
        }
        if job.is_some() && workload.points.iter().any(|point| point.load.clients > 1) {
            return Err(bad_input!(
                "a job runs on one connection\nhint: for several clients, give the file with -f"
            ));
        }
        for point in workload.points.iter_mut().filter(|_| job.is_none()) {
            point.time = point.time.or(Some(Soak::DEFAULT_TIME));
        }
        let soak = Soak {
            memory_limit: self.memory_limit.as_ref().map(|written| written.value).unwrap_or_default(),
            stall_time: self.stall_time.as_ref().map_or(Soak::DEFAULT_STALL_TIME, |written| written.value.0),
            timeout: self.timeout.as_ref().and_then(|written| written.value.0),
        };
        Ok(Workload { soak: Some(soak), ..workload })
    }

    pub(super) fn ddl(&self, table: &WorkloadTable, name: &str, files: &mut Files) -> Result<Workload> {
        let bare = WorkloadTable { name: None, ddl: None, ..table.clone() };
        if !toml::Table::try_from(bare)?.is_empty() {
            return Err(bad_input!("a workload with `ddl` takes only a `name`"));
        }
        let (script, times) = (ScriptSource::file(name, files)?, List::items(&self.times));
        let ddl = Ddl {
            times: match times {
                [] => Ddl::DEFAULT_TIMES.into(),
                times => times.iter().map(|written| written.value.0).collect(),
            },
            rows_per_page: self.rows_per_page.as_ref().map(|written| written.value.0),
        };
        Ok(Workload {
            name: table.name.clone().unwrap_or_else(|| script.file_name().to_owned()),
            scripts: vec![script],
            protocol: Protocol::Simple,
            points: vec![Load::ONE.into()],
            job: None,
            in_sequence: false,
            step: None,
            soak: None,
            ddl: Some(ddl),
        })
    }

    /// A choice that nothing heeds would mislead whoever made it.
    pub(super) fn check_beside_soaks(&self, workloads: &[Workload]) -> Result<()> {
        let method = self.method.clone().unwrap_or_default();
        let unheeded = [
            (
                (self.memory_limit.is_some() || self.stall_time.is_some())
                    && workloads.iter().all(|it| it.soak.is_none()),
                "--memory-limit and --stall-time are for soaks, and there is none",
            ),
            (
                (self.times.is_some() || self.rows_per_page.is_some())
                    && workloads.iter().all(|it| it.ddl.is_none()),
                "`times` and `rows-per-page` are for workloads with `ddl`, and there is none",
            ),
            (
                (method.budget.is_some() || method.precision.is_some() || method.profile == Some(true))
                    && workloads.iter().all(|it| it.soak.is_some() || it.ddl.is_some()),
                "--budget, --precision and --profile do not apply to a soak\nhint: -T sets its length",
            ),
        ];
        unheeded.iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, message)| Err(bad_input!("{message}")))
    }
}
