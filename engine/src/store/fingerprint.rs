//! What tells whether two runs are of the same experiment.

use crate::experiment::{BuildSource, Experiment, Extension, Method, Settings, SetupFile, Side, Workload};
use crate::host::disk;
use crate::version::Version;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::PathBuf;

impl Experiment {
    /// The same on any machine, for any precision, and for any releases of a series or commits of a repository.
    ///
    /// Everything that is stored counts unless it is cleared here, so a new field cannot be forgotten.
    pub fn fingerprint(&self) -> Result<String> {
        let usual = Method::default();
        let mut essence = Experiment {
            title: None,
            about: None,
            published: None,
            inquiry: None,
            shard: None,
            file: None,
            files_read: BTreeMap::new(),
            sweep_places: BTreeMap::new(),
            memory_bytes: 0,
            no_keep: false,
            allow_shell: false,
            method: Method {
                budget: None,
                rounds: None,
                precision: usual.precision,
                margin: usual.margin,
                fail_if_slower: None,
                is_sharpening: false,
                sampling: usual.sampling,
                plans: usual.plans,
                profile: false,
                keeps_rows: false,
                // These are ways to measure the same thing. `merge` looks at them apart.
                schedule: None,
                placement: None,
                layouts: None,
                ..self.method.clone()
            },
            ..self.clone()
        };
        clear_places(&mut essence.settings, &mut essence.setup);
        essence.sides.iter_mut().for_each(clear_what_varies);
        if let Some(dump) = &mut essence.dump {
            (dump.path, dump.stamp, dump.globals, dump.before_upgrade) = Default::default();
        }
        // A workload's name tells its scripts apart, wherever they lie.
        for script in essence.workloads.iter_mut().flat_map(Workload::all_scripts_mut) {
            script.name.clear();
        }
        Ok(disk::sha256(&serde_json::to_vec(&essence)?[..])?)
    }
}

fn clear_places(settings: &mut Settings, setup: &mut [SetupFile]) {
    settings.places.clear();
    for file in setup {
        (file.path, file.stamp_of_inputs, file.is_carried) = Default::default();
    }
}

/// What differs from one machine, release or commit to the next.
fn clear_what_varies(side: &mut Side) {
    clear_places(&mut side.settings, &mut side.setup);
    (side.name, side.skipped, side.compilation.patches, side.compilation.layouts) = Default::default();
    match &mut side.build {
        BuildSource::Git { .. } | BuildSource::WorkTree(_) => {
            side.build = BuildSource::WorkTree(PathBuf::new())
        }
        BuildSource::Version(release) | BuildSource::Tarball(release) => {
            *release = release.parse().map_or(release.clone(), Version::series_name)
        }
        BuildSource::Path(_) | BuildSource::Server(_) => {}
    }
    for extension in side.extensions.iter_mut().filter(|it| !matches!(it, Extension::Package(_))) {
        *extension = Extension::Folder(PathBuf::new());
    }
}
