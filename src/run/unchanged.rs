//! A resumed run must measure the same things as before.

use crate::analysis::bears_on_speed;
use crate::existing::Existing;
use crate::experiment::Experiment;
use crate::host::disk;
use crate::host::machine::Machine;
use crate::server::Build;
use crate::store::{Header, SideRecord};
use crate::{bad_input, progress};
use anyhow::Result;

pub const START_ANEW: &str =
    "hint: put it back as it was, or start a new run; `pgversus report` still shows this one";

pub fn require_same_machine(header: &mut Header) -> Result<()> {
    let (now, then) = (Machine::describe()?, &header.machine);
    if header.is_preparing {
        header.machine = now;
    } else if !now.is_like(then) {
        return Err(bad_input!("the run began on {then}, and this is {now}\n{START_ANEW}"));
    } else if now.kernel != then.kernel {
        progress::note(&format!(
            "warning: the run began on Linux {}, and goes on with {}",
            then.kernel, now.kernel
        ));
    }
    Ok(())
}

pub fn require_same_files(stored: &Experiment, now: &Experiment) -> Result<()> {
    let (before, after) = (stored.inputs(), now.inputs());
    if let Some(changed) =
        before.iter().find(|it| !after.contains(it)).or(after.iter().find(|it| !before.contains(it)))
    {
        return Err(bad_input!("{} has changed since the run began\n{START_ANEW}", changed.name));
    }
    if !stored.cases().map(|case| stored.title(case)).eq(now.cases().map(|case| now.title(case))) {
        return Err(bad_input!("the experiment no longer comes to the same cases\n{START_ANEW}"));
    }
    for (path, checksum) in &stored.files_read {
        if std::fs::File::open(path).and_then(disk::sha256).is_ok_and(|now| now != *checksum) {
            progress::note(&format!(
                "warning: {} has changed; the run goes on with the text that it began with",
                path.display()
            ));
        }
    }
    Ok(())
}

/// `builds` are those of the sides that we start.
pub fn require_same_builds(header: &Header, builds: &[Build], servers: &[Option<Existing>]) -> Result<()> {
    let mut builds = builds.iter().map(|build| &build.info);
    for (side, (then, server)) in header.sides.iter().map(|side| &side.build).zip(servers).enumerate() {
        let is_same = match server {
            Some(server) => server.version_name == then.version,
            None => builds.next().is_some_and(|now| now.sha256 == then.sha256 && now.is_from_the_same(then)),
        };
        if !is_same && !header.is_preparing {
            return Err(bad_input!(
                "the build of {} has changed since the run began\n{START_ANEW}",
                header.experiment.sides[side].name
            ));
        }
    }
    Ok(())
}

/// Whoever runs an existing server may have tuned it meanwhile.
pub fn require_same_settings(header: &Header, now: &[SideRecord]) -> Result<()> {
    for (side, (then, now)) in
        header.sides.iter().zip(now).enumerate().filter(|(_, (it, _))| it.existing.is_some())
    {
        let its_own = then.settings.iter().filter(|(name, it)| !it.chosen && bears_on_speed(header, name));
        for (name, before) in its_own {
            if let Some(after) = now.settings.get(name).filter(|it| !it.chosen && it.value != before.value) {
                return Err(bad_input!(
                    "on {}, {name} was {} when the run began, and is {} now\n{START_ANEW}",
                    header.experiment.sides[side].name,
                    before.value,
                    after.value
                ));
            }
        }
    }
    Ok(())
}
