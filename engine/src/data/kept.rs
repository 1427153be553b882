//! Loaded data that is kept between runs. A folder is ours only if it has a label, on which its user holds a lock.

use super::load::Loaded;
use super::source::DataSource;
use crate::bad_input;
use crate::data::sharing;
use crate::experiment::{Experiment, Side};
use crate::host::home::Home;
use crate::host::{disk, machine};
use crate::server::{Build, ServerEnv};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const LABEL: &str = "pgversus-dataset.json";
const DATA: &str = "data";
pub const ID_LENGTH: usize = 12;

pub struct Kept {
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct DataLabel {
    /// What was loaded, in words.
    pub about: String,
    pub version: String,
    pub(super) loaded: Loaded,
}

/// A dataset that no other run can use or remove meanwhile.
pub(super) struct Claim {
    pub data: PathBuf,
    _lock: File,
}

impl Kept {
    pub fn open(home: &Home) -> Result<Self> {
        Ok(Kept { folder: home.datasets()? })
    }

    /// Each with its folder, whose name is its id. One whose label cannot be read has none.
    pub fn list(&self) -> Result<Vec<(PathBuf, Option<DataLabel>)>> {
        let mut folders = Vec::from_iter(fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path()));
        folders.retain(|folder| folder.file_name().is_some_and(|id| self.has(&id.to_string_lossy())));
        folders.sort();
        Ok(folders.into_iter().map(|folder| (folder.clone(), label_of(&folder))).collect())
    }

    pub fn has(&self, id: &str) -> bool {
        id.len() == ID_LENGTH
            && id.chars().all(|c| c.is_ascii_hexdigit())
            && self.folder.join(id).join(LABEL).is_file()
    }

    pub fn bytes(&self) -> u64 {
        disk::size_in_use(&self.folder)
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        let label = self.folder.join(id).join(LABEL);
        let lock = File::open(&label)?;
        if lock.try_lock().is_err() {
            return Err(bad_input!(
                "the data {id} is in use by another pgversus\nhint: wait until that run ends"
            ));
        }
        // The label is emptied first, since half of the files might still start, and goes last.
        fs::write(label, "")?;
        let data = self.folder.join(id).join(DATA);
        data.exists().then(|| fs::remove_dir_all(data)).transpose()?;
        Ok(fs::remove_dir_all(self.folder.join(id))?)
    }

    pub(super) fn claim(&self, id: &str) -> Option<(Claim, DataLabel)> {
        let folder = self.folder.join(id);
        let lock = File::open(folder.join(LABEL)).ok().filter(|lock| lock.try_lock().is_ok())?;
        let claim = Claim { data: folder.join(DATA), _lock: lock };
        claim.forget_a_dead_server();
        Some((claim, label_of(&folder)?))
    }

    /// Moves `data` here by way of `staging`, an unused path beside it. None if it stays where it was.
    pub(super) fn keep(
        &self,
        id: &str,
        data: &Path,
        label: &DataLabel,
        staging: &Path,
    ) -> Result<Option<Claim>> {
        if self.has(id) && self.remove(id).is_err() {
            return Ok(None);
        }
        fs::create_dir(staging)?;
        fs::write(staging.join(LABEL), serde_json::to_vec(label)?)?;
        let lock = File::open(staging.join(LABEL))?;
        lock.lock()?;
        fs::rename(data, staging.join(DATA))?;
        // It was loaded without fsync.
        disk::flush(staging)?;
        match fs::rename(staging, self.folder.join(id)) {
            Ok(()) => Ok(Some(Claim { data: self.folder.join(id).join(DATA), _lock: lock })),
            Err(_) => Ok(fs::rename(staging.join(DATA), data).map(|()| None)?),
        }
    }
}

impl Claim {
    /// No later run will use it.
    pub fn disown(&self) {
        let _ = fs::write(self.data.with_file_name(LABEL), "");
    }

    /// After a reboot, its process id may be someone else's, and PostgreSQL would refuse to start.
    fn forget_a_dead_server(&self) {
        let note = self.data.join("postmaster.pid");
        let Ok(text) = fs::read_to_string(&note) else { return };
        let its_folder = text.lines().next().and_then(|pid| fs::read_link(format!("/proc/{pid}/cwd")).ok());
        if its_folder.as_ref() != Some(&self.data) {
            let _ = fs::remove_file(note);
        }
    }
}

fn label_of(folder: &Path) -> Option<DataLabel> {
    serde_json::from_slice(&fs::read(folder.join(LABEL)).ok()?).ok()
}

/// The name under which the side's data is kept. None if it is not to be.
pub fn cache_id(
    experiment: &Experiment,
    side: &Side,
    build: &Build,
    env: &ServerEnv,
) -> Result<Option<String>> {
    let sources = DataSource::all_of(experiment, side).into_iter().map(|source| source.identity(experiment));
    // In the user's own folders, nothing is left behind.
    let is_wanted = !experiment.no_keep && side.storage.folders().next().is_none();
    let Some(sources) = sources.collect::<Option<Vec<_>>>().filter(|_| is_wanted) else { return Ok(None) };
    // A new C library may sort otherwise than the indexes are.
    let system = (env!("CARGO_PKG_VERSION"), format!("{:?}", env.account()), machine::c_library());
    let choices = (&side.initdb, sharing::shaping_settings(experiment, side), experiment.no_settle);
    let inputs =
        (system, build.fingerprint()?, sources, (&experiment.role, experiment.allow_network), choices);
    Ok(Some(format!("{:.ID_LENGTH$}", disk::sha256(&serde_json::to_vec(&inputs)?[..])?)))
}
