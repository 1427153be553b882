//! What tells whether two runs are of the same experiment.

use super::{BuildSource, Experiment, Side};
use crate::host::disk;
use crate::version::Version;
use anyhow::Result;

/// A file that an experiment's own does not hold.
#[derive(PartialEq)]
pub struct Input {
    pub name: String,
    checksum: String,
}

impl Experiment {
    /// The same on any machine, for any precision, and for any releases of a series or commits of a repository.
    pub fn question(&self) -> Result<String> {
        let side = |side: &Side| {
            let build = match &side.build {
                BuildSource::Git { .. } | BuildSource::WorkTree(_) => "git".to_owned(),
                BuildSource::Version(release) | BuildSource::Tarball(release) => {
                    release.parse().map_or(release.clone(), Version::series_name)
                }
                other => other.to_string(),
            };
            let setups = Vec::from_iter(self.setup_of(side).map(|file| &file.sha256));
            serde_json::json!([
                build,
                side.settings.values,
                side.initdb,
                side.protocol,
                (&side.compilation.configure, &side.compilation.cflags, side.build.is_compiled()),
                (&side.storage, side.extensions.len()),
                setups
            ])
        };
        let workloads = self.workloads.iter().map(|workload| {
            let scripts = Vec::from_iter(
                workload.scripts.iter().map(|script| (&script.text, script.weight, &script.query)),
            );
            (
                scripts,
                workload.protocol,
                workload.job.as_ref().map(|job| {
                    (&job.command, job.fresh, job.cold, job.before_each.as_ref().map(|it| &it.text))
                }),
                workload.step,
            )
        });
        let all = (
            Vec::from_iter(self.sides.iter().map(side)),
            Vec::from_iter(workloads),
            Vec::from_iter(self.cases().map(|case| (self.title(case), case.point.time))),
            (&self.settings.values, &self.variables, self.driving, self.driver, self.tcp),
            (&self.tables, self.dump.as_ref().map(|dump| (&dump.fingerprint, &dump.locale)), self.no_settle),
        );
        Ok(disk::sha256(&serde_json::to_vec(&all)?[..])?)
    }

    /// Those that must still be as they were, if a run is to go on.
    pub fn inputs(&self) -> Vec<Input> {
        let input =
            |name: &dyn std::fmt::Display, checksum: String| Input { name: name.to_string(), checksum };
        let setups = self.setup.iter().chain(self.sides.iter().flat_map(|side| &side.setup));
        let setups = setups.filter(|file| !file.is_carried).map(|file| {
            input(
                &format!("{}, or a file that it reads,", file.path.file_name().unwrap_or_default().display()),
                format!("{} {:?}", file.sha256, file.stamp_of_inputs),
            )
        });
        let patches = self.sides.iter().flat_map(|side| &side.compilation.patches);
        let queries = self.workloads.iter().flat_map(|workload| &workload.scripts).filter_map(|script| {
            Some(input(
                &script.name,
                format!("{} {:?}", script.text, script.query.as_ref()?.parameters_sha256),
            ))
        });
        setups
            .chain(patches.map(|patch| input(&patch.path.display(), patch.sha256.clone())))
            .chain(self.dump.iter().map(|dump| {
                input(&format!("{}, or its modification time,", dump.path.display()), dump.stamp.clone())
            }))
            .chain(queries)
            .collect()
    }
}
