//! The baseline for a side with changes: the commit that those start from, built alike.

use crate::builds::SourceBuilder;
use crate::experiment::{BuildSource, Experiment};
use crate::host::home::Home;
use crate::{bad_input, progress};
use anyhow::Result;

/// Puts it before the experiment's first side. `branch` is the one that the side has left.
pub fn add(experiment: &Experiment, branch: Option<&str>, home: &Home) -> Result<Experiment> {
    let (changed, builder) = (&experiment.sides[0], SourceBuilder::open(home)?);
    if !changed.build.is_compiled() {
        return Err(bad_input!(
            "--merge-base is for a side from source\nhint: give a work tree, or git:REPO#REF"
        ));
    }
    let mut base = changed.clone();
    base.compilation.patches.clear();
    base.build = builder.merge_base(&changed.build, branch)?;
    base.name = match &base.build {
        BuildSource::Git { reference, .. } => format!("{reference:.10}"),
        release => release.to_string(),
    };
    if builder
        .order(&base.build, &base.compilation)?
        .is_like(&builder.order(&changed.build, &changed.compilation)?)
    {
        return Err(bad_input!(
            "{} has no commit, change or patch beyond its merge base\nhint: name an earlier one, as in --merge-base=HEAD~1",
            changed.name
        ));
    }
    progress::note(&format!("The baseline is {}", base.name));
    experiment.with_sides([vec![base], experiment.sides.clone()].concat())
}
