//! The files that an experiment reads, and that its own file does not hold.

use super::Experiment;

/// A file that an experiment's own does not hold.
#[derive(PartialEq)]
pub struct Input {
    pub name: String,
    checksum: String,
}

impl Experiment {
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
        let queries = self
            .workloads
            .iter()
            .flat_map(|workload| &workload.scripts)
            .chain(self.sides.iter().flat_map(|side| &side.rewrites))
            .filter_map(|script| {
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
